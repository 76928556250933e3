package capture

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/rekindle-dev/rekindle/criu/blocked"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
)

// freezeRecord tells whoever comes next how to thaw a container. runc and CRIU hold its lock while they work.
type freezeRecord struct {
	Version record.Version `json:"version"`
	runc.Container
	// Cgroup is the container's freezer.
	Cgroup kernel.Cgroup `json:"cgroup,omitempty"`
	// Verdict is a file. If that exists, the container's state has been kept, and it is ended in place of a thaw.
	Verdict string `json:"verdict,omitempty"`
}

// Dump freezes the container, and saves its memory and files. Once frozen it stays so, even after an error.
func (j *Job) Dump() error { return dumpTogether([]*Job{j}) }

// dumpTogether saves no container before all are frozen.
func dumpTogether(jobs []*Job) error {
	if err := each(jobs, (*Job).foresee); err != nil {
		return err
	}
	var tries freezes
	for {
		if err := each(jobs, (*Job).awaitCalm); err != nil {
			return asUnsupported(err)
		}
		err := freezeAndSave(jobs)
		gap, again := tries.again(err)
		if !again && !errors.Is(err, errProbed) {
			return asUnsupported(err)
		}
		if err := each(jobs, (*Job).Thaw); err != nil {
			return err
		}
		time.Sleep(gap)
	}
}

// each stops at the first error. Of several containers, it names the one that had it.
func each(jobs []*Job, step func(*Job) error) error {
	for _, j := range jobs {
		if err := step(j); err != nil && len(jobs) > 1 {
			return fmt.Errorf("container %q: %w", j.manifest.Container, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// awaitCalm waits for a moment at which a freeze is likely to succeed.
func (j *Job) awaitCalm() error {
	if err := j.awaitNoBacklog(); err != nil {
		return err
	}
	j.awaitNoProbe()
	pids := j.freezer.AllPIDs()
	// runc would take an empty cgroup that is frozen for a container that is paused, and not delete it.
	if len(pids) == 0 {
		return fmt.Errorf("freeze the container: %w", os.ErrProcessDone)
	}
	return blocked.AwaitWrites(pids)
}

func freezeAndSave(jobs []*Job) error {
	locks := map[*Job]*os.File{}
	defer func() {
		for _, lock := range locks {
			lock.Close()
		}
	}()
	began := time.Now()
	err := each(jobs, func(j *Job) error {
		lock, err := disk.WriteLocked(j.dir.FreezeRecord(), j.freezeRecord())
		if err != nil {
			return err
		}
		locks[j] = lock
		j.froze = true
		return j.pause(lock)
	})
	if err != nil {
		return err
	}
	return each(jobs, func(j *Job) error {
		if err := j.save(locks[j]); err != nil {
			return err
		}
		j.learnSpeed(time.Since(began))
		began = time.Now()
		return nil
	})
}

func (j *Job) freezeRecord() freezeRecord {
	r := freezeRecord{Container: j.request.Result.Runc, Cgroup: j.freezer}
	if j.keeps() {
		r.Verdict = j.node.store.VerdictFile(j.manifest.PodUID)
	}
	return r
}

// Froze is false if Dump has ended before the first freeze.
func (j *Job) Froze() bool { return j.froze }

// Thaw is [Thaw] by the job that froze the container, which knows whether CRIU has cleaned up after itself.
func (j *Job) Thaw() error { return tryThaw(j.dir, j.criuFailed) }

// Thaw waits for CRIU to end, and makes one try to thaw a container. One that no capture froze is left as it is.
func Thaw(dir record.Dir) error { return tryThaw(dir, true) }

func tryThaw(dir record.Dir, mayBeInfected bool) error {
	err := thaw(dir, mayBeInfected)
	if _, gone := os.Stat(dir.FreezeRecord()); errors.Is(gone, fs.ErrNotExist) {
		return nil
	}
	return err
}

func thaw(dir record.Dir, mayBeInfected bool) error {
	recordFile := dir.FreezeRecord()
	lock, err := disk.Lock(recordFile)
	if err != nil {
		return err
	}
	defer lock.Close()
	frozen, err := disk.Read[freezeRecord](recordFile)
	if err != nil {
		return err
	}
	if kept, err := frozen.kept(); err != nil {
		return err
	} else if kept {
		return errors.Join(frozen.Cgroup.End(), os.Remove(recordFile))
	}
	if err := putWatchesBack(dir, frozen.Cgroup); err != nil {
		slog.Error("an epoll may have lost a watch in the capture", "containerID", frozen.ID, "error", err)
	}
	if err := resumeWaiters(dir, frozen.Cgroup, frozen.Thaw); err != nil {
		return fmt.Errorf("thaw the container: %w", err)
	}
	if mayBeInfected {
		endIfInfected(frozen.Cgroup, frozen.ID)
	}
	return os.Remove(recordFile)
}

func (r freezeRecord) kept() (bool, error) {
	_, err := os.Stat(r.Verdict)
	if errors.Is(err, fs.ErrNotExist) { // as it is of an empty path
		return false, nil
	}
	return err == nil, err
}

// ThawAll is Thaw for every container of the node.
func ThawAll(records record.Root) error {
	ids, err := records.Containers()
	for _, id := range ids {
		err = errors.Join(err, Thaw(records.Container(id)))
	}
	return err
}
