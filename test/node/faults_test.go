package node_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
	"github.com/rekindle-dev/rekindle/test/testenv/stage"
)

var (
	seed       = flag.Uint64("seed", 1, "seed of the order of faults")
	faultCount = flag.Int("faults", 12, "number of faults to inject")
)

// A fault strikes while a step is held. It returns what makes the node whole again afterwards.
type fault struct {
	name   string
	inject func(s *scene) (heal func())
}

var faults = []fault{
	{"kill the daemon", func(s *scene) func() {
		assert.Must(s.t, testenv.Rekindled.Kill(s.t.Context()))
		start := func() { assert.Must(s.t, testenv.Rekindled.Start(context.Background())) }
		s.t.Cleanup(start)
		if s.random.IntN(2) == 0 {
			start() // while the step is still held
		}
		s.stage.Release(s.t)
		start()
		return func() {}
	}},
	{"kill the runtime", func(s *scene) func() {
		for _, pid := range stage.ProcessesWith(s.runtimeProgram(), s.victim.ID) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended by itself
		}
		return func() {}
	}},
	{"restart containerd", func(s *scene) func() {
		assert.Must(s.t, testenv.Containerd.Kill(s.t.Context()))
		assert.Must(s.t, testenv.Containerd.Start(s.t.Context()))
		return func() {}
	}},
	{"delete the pod", func(s *scene) func() {
		pod := s.victim.Pod
		first := make(chan error, 1)
		go func() { first <- pod.Remove(context.Background()) }()
		return func() {
			<-first
			// As kubelet does, because containerd removes no container that is starting.
			eventually(s.t, "the pod's removal", func() error { return pod.Remove(s.t.Context()) })
		}
	}},
	{"fill the disk", func(s *scene) func() {
		return s.stage.FillDisk(s.t)
	}},
	{"damage the snapshot", func(s *scene) func() {
		s.damaged = true
		if s.step.Restore {
			s.damage()
			return func() {}
		}
		return s.damage
	}},
	{"hit the memory limit", func(s *scene) func() {
		group := memoryCgroupOf(s.t, s.victim.Pod.UID)
		usage, err := os.ReadFile(group.usage)
		assert.Must(s.t, err)
		_ = os.WriteFile(group.limit, usage, 0) // refused if more is in use by now
		return func() { assert.Must(s.t, os.WriteFile(group.limit, []byte("1G"), 0)) }
	}},
}

// A scene is one fault at one step.
type scene struct {
	t       *testing.T
	stage   *stage.Stage
	random  *rand.Rand
	step    stage.Step
	w       *workload
	victim  *replica
	damaged bool
}

func TestFaults(t *testing.T) {
	node := stage.New(t)
	steps := stage.Steps()
	random := rand.New(rand.NewPCG(*seed, 0))
	order := random.Perm(len(steps) * len(faults))
	for i := range *faultCount {
		pick := order[i%len(order)]
		step := steps[pick%len(steps)]
		fault := faults[pick/len(steps)]
		passed := t.Run(fault.name+" at "+step.Name, func(t *testing.T) {
			(&scene{t: t, stage: node, random: random, step: step}).play(fault)
		})
		if stage.ExpectNoLeaks(t); !passed {
			t.Fatalf("with -seed=%d", *seed)
		}
	}
}

func (s *scene) play(f fault) {
	s.w = newWorkload(s.t, warmProbe, stage.Lifecycle, "restoreTimeoutSeconds: 20").
		mount("empty-dir", "/data", nil).setup(stage.Hooks, "big = bytearray(b'x' * (8 << 20)); log = open('/data/log', 'a')")
	s.w.container.Mounts = []*runtimeapi.Mount{{HostPath: s.stage.Holds, ContainerPath: "/holds"}}
	if s.step.Restore {
		s.w.source().awaitEvents("checkpointing", "captured")
	}
	s.victim = s.w.create()
	started := make(chan error, 1)
	s.stage.Hold(s.t, s.step, func() {
		go func() { started <- s.victim.Start(s.t.Context()) }()
	})

	heal := f.inject(s)
	s.stage.Release(s.t)
	<-started // a start may fail, and kubelet then makes another container
	s.awaitQuiet()
	heal()

	s.expectServed(s.victim)
	s.expectServed(s.w.start())
	for _, snapshot := range s.w.snapshots() {
		if !s.damaged {
			output(s.t, "sh", "-c", `rekindle export "$0" - > /dev/null`, snapshot.ID)
		}
	}
}

// runtimeProgram is the runtime that is at work: Rekindle's in a restore, and runc in a capture.
func (s *scene) runtimeProgram() string {
	if s.step.Restore {
		return "rekindle-runtime\x00"
	}
	return "/runc\x00"
}

// awaitQuiet waits until the capture that was held has ended, so that the fault lasts through it.
func (s *scene) awaitQuiet() {
	eventually(s.t, "the end of the capture", func() error {
		concluded, err := observe.Logged(s.victim.ID, observe.Capture)
		if len(concluded) == 0 && !s.step.Restore && s.victim.running() {
			return fmt.Errorf("the daemon has not logged it (%w)", err)
		}
		return nil
	})
}

func (s *scene) damage() {
	for _, snapshot := range s.w.snapshots() {
		files, err := filepath.Glob(filepath.Join(snapshot.Path, "*", "*.img"))
		assert.Must(s.t, err)
		if file := files[s.random.IntN(len(files))]; s.random.IntN(2) == 0 {
			assert.Must(s.t, os.Remove(file))
		} else {
			assert.Must(s.t, os.Truncate(file, 1))
		}
	}
}

func (r *replica) running() bool {
	status, _ := r.Status(r.t.Context())
	return status.GetState() == runtimeapi.ContainerState_CONTAINER_RUNNING
}

// sandboxLives asks the kernel too, because CRI learns a moment later that a memory limit has killed one.
func (s *scene) sandboxLives(r *replica) bool {
	request := &runtimeapi.PodSandboxStatusRequest{PodSandboxId: r.Pod.ID, Verbose: true}
	sandbox, err := s.w.client.Runtime.PodSandboxStatus(r.t.Context(), request)
	var info struct{ PID int }
	ready := err == nil && sandbox.GetStatus().GetState() == runtimeapi.PodSandboxState_SANDBOX_READY
	if !ready || json.Unmarshal([]byte(sandbox.GetInfo()["info"]), &info) != nil {
		return false
	}
	command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", info.PID))
	return len(command) > 0
}

// expectServed plays kubelet: a container that has ended is restarted, and a pod that is gone is
// replaced. One that runs must answer, with its memory whole, and must have been released.
func (s *scene) expectServed(r *replica) {
	s.t.Helper()
	restarts := 0
	eventually(s.t, "an answer", func() error {
		if !r.running() {
			if restarts++; restarts > 2 {
				s.t.Fatal("the container keeps ending")
			}
			if s.sandboxLives(r) {
				r = r.restart()
			} else {
				r = s.w.start()
			}
		}
		ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Second)
		defer cancel()
		released, err := observe.Eval[bool](ctx, r.server, "big == b'x' * (8 << 20) and events[-1:] not in ([], ['checkpointing'])")
		if !released {
			return fmt.Errorf("%s still waits (%w)", r.Pod.Name, err)
		}
		return nil
	})
}

type memoryCgroup struct{ usage, limit string }

func memoryCgroupOf(t *testing.T, podUID string) memoryCgroup {
	dir := filepath.Dir(output(t, "find", "/sys/fs/cgroup", "-path", "*/pod"+podUID+"/memory.stat", "-print", "-quit"))
	if _, err := os.Stat(filepath.Join(dir, "memory.max")); err == nil {
		return memoryCgroup{filepath.Join(dir, "memory.current"), filepath.Join(dir, "memory.max")}
	}
	return memoryCgroup{filepath.Join(dir, "memory.usage_in_bytes"), filepath.Join(dir, "memory.limit_in_bytes")}
}
