package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// claimItem takes the first item of a queue that nobody has taken. The queue is a volume that the settings ignore.
const claimItem = `
def claim():
    for item in range(100):
        try:
            os.mkdir(f'/queue/{item}')
            return item
        except FileExistsError:
            pass
`

const waitsForItsHooks = "checkpointReadinessProbe: {file: {path: /snapshot-control/warm}}, " +
	"lifecycle: {postCheckpoint: {file: {path: /snapshot-control/go}}, postRestore: {file: {path: /snapshot-control/go}}}"

// job describes a Job whose pods run Python, one after another.
func (tr *trial) job(completions int32, source string) batchv1.JobSpec {
	tr.main.Command = []string{"python3", "-uc", "import os, socket, time\n" + claimItem + source}
	tr.main.ReadinessProbe.ProbeHandler = corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}
	tr.template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return batchv1.JobSpec{Completions: &completions, BackoffLimit: new(int32(0)), Template: *tr.template}
}

// createJob creates the Job work.
func (tr *trial) createJob(spec batchv1.JobSpec) {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: tr.Name, Name: "work"}, Spec: spec}
	assert.Must(tr.t, tr.Objects.Create(tr.t.Context(), job))
}

// output waits for a Job, and returns its pods' logs in order.
func (tr *trial) output(job string) string {
	tr.Kubectl("wait", "--for=condition=Complete", "--timeout=2m", "job/"+job)
	lines := strings.Fields(ownLog(tr.Kubectl("logs", "--tail=-1", "-l", "job-name="+job)))
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func TestJobDoesEachItemOnce(t *testing.T) {
	bothWays(t, "0 1 2 3", func(tr *trial) string {
		tr.mount("queue", hostPath(tr.t.TempDir()))
		tr.set("ignoreVolumes: [queue]")
		tr.createJob(tr.job(4, "item = claim(); time.sleep(2); print(item)"))
		output := tr.output("work")
		if tr.rekindle {
			tr.NewPods(4)[0].Expect(kube.Restored, "False", "JobDoesNotWait", "postCheckpoint")
		}
		return output
	})
}

func TestEachRunOfACronJobIsWhole(t *testing.T) {
	bothWays(t, true, func(tr *trial) bool {
		spec := tr.job(1, "began = time.time_ns()\nfor step in range(8): print(f'{began}:{step}'); time.sleep(0.3)")
		assert.Must(tr.t, tr.Objects.Create(tr.t.Context(), &batchv1.CronJob{
			ObjectMeta: metav1.ObjectMeta{Namespace: tr.Name, Name: "report"},
			Spec:       batchv1.CronJobSpec{Schedule: "@daily", Suspend: new(true), JobTemplate: batchv1.JobTemplateSpec{Spec: spec}},
		}))
		var runs [2][]string
		for i := range runs {
			tr.Kubectl("create", "job", fmt.Sprint("run-", i), "--from=cronjob/report")
			runs[i] = strings.Fields(tr.output(fmt.Sprint("run-", i)))
		}
		return len(runs[0]) == 8 && len(runs[1]) == 8 && runs[0][7] != runs[1][7]
	})
}

// waitForRelease is what makes a Job's pod fit for a capture. On plain runc there is nobody to wait for.
const waitForRelease = `
if os.path.isdir('/snapshot-control'):
    open('/snapshot-control/warm', 'w').close()
    while not os.path.exists('/snapshot-control/go'): time.sleep(0.02)
`

func TestJobThatWaitsForItsHooksStartsWarm(t *testing.T) {
	bothWays(t, "0 1 2", func(tr *trial) string {
		tr.mount("queue", hostPath(tr.t.TempDir()))
		tr.set(waitsForItsHooks, "ignoreVolumes: [queue]")
		tr.createJob(tr.job(3, waitForRelease+"print(claim()); time.sleep(1)"))
		output := tr.output("work")
		if tr.rekindle {
			restored := tr.Kubectl("get", "pods", "-o",
				`jsonpath={.items[*].status.conditions[?(@.type=="rekindle.dev/Restored")].status}`)
			assert.Equal(tr.t, "pods that were restored", strings.Count(restored, "True"), 2)
		}
		return output
	})
}

func TestEachIndexOfAJobKeepsItsName(t *testing.T) {
	bothWays(t, "work-0 work-1", func(tr *trial) string {
		// The variable would tell the pods apart by itself.
		tr.set(waitsForItsHooks, "perPodEnv: [JOB_COMPLETION_INDEX]")
		spec := tr.job(2, "name = socket.gethostname()"+waitForRelease+"print(name); time.sleep(1)")
		spec.CompletionMode = new(batchv1.IndexedCompletion)
		tr.createJob(spec)
		return tr.output("work")
	})
}
