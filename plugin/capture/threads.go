package capture

import (
	"os"
	"slices"

	"github.com/rekindle-dev/rekindle/criu/attributes"
	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/survey"
	"github.com/rekindle-dev/rekindle/criu/task"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
)

// checkMainThread comes before all else, since no preCheckpoint can help.
func (j *Job) checkMainThread() error {
	return asUnsupported(survey.Foresee(func() error { return survey.MainThread(j.request.Target.PID) }))
}

// foresee spares the application a pause that would end in a refusal. It follows preCheckpoint, which may remove the cause.
func (j *Job) foresee() error {
	return asUnsupported(survey.Foresee(func() error {
		_, err := j.surveyProcesses(j.freezer.AllPIDs())
		return err
	}))
}

func (j *Job) surveyProcesses(pids []int) (survey.Holdings, error) {
	if err := survey.Keyring(j.request.Result.Runc.Keyring()); err != nil {
		return survey.Holdings{}, err
	}
	if j.request.Plan.Node.CgroupVersion == 1 {
		if err := survey.Stopped(pids); err != nil {
			return survey.Holdings{}, err
		}
	}
	return survey.Tree(j.request.Target.PID, pids)
}

// readAttributes reads the settings of threads that CRIU drops. It ends their calls as a dump does, so it follows all surveys.
func (j *Job) readAttributes(lock *os.File) (err error) {
	cpuset, err := kernel.ProcessOf(j.request.Target.PID).Cpuset()
	if err != nil {
		return err
	}
	threads, err := task.Tree(j.request.Target.PID)
	if err != nil {
		return err
	}
	j.attributes, err = attributes.Read(threads, cpuset)
	if err != nil {
		return err
	}
	asked := question{Frozen: j.freezeRecord(), PIDs: j.pids, Init: j.request.Target.PID, Attributes: j.attributes}
	if j.keeps() {
		j.attributes, err = asked.askApart(lock)
		return err
	}
	j.attributes, err = asked.ask(threads, lock)
	return err
}

func (j *Job) aimTimers() error { return edit.AimTimers(j.draft.Images(), j.timers) }

// dumpEnv is for a timer that signals a main thread. CRIU takes that thread's ID from memory that it has
// not set, and gives up if it finds zero. So its malloc is told to fill all memory with something else.
func (j *Job) dumpEnv() []string {
	if !slices.ContainsFunc(j.timers, func(aim task.Aim) bool { return aim.Target == aim.PID }) {
		return nil
	}
	return []string{"GLIBC_TUNABLES=glibc.malloc.tcache_count=0:glibc.malloc.perturb=254"}
}
