package sleep_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

func TestItSaysWhyItIsAwake(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, `
import threading
def work():
    while busy: pass`)
	p := tr.run()
	kube.Eval[struct{}](p, "busy = True; threading.Thread(target=work).start()")
	awake(p, "Active", "work on the CPU")
	says(t, tr.rekindle("explain", "pod/"+p.Name), "is awake. Active: it last had work on the CPU")
	kube.Eval[struct{}](p, "busy = False")

	// The answer is due to a timer, long after the pod would have gone to sleep.
	waiting := dial(t, "tcp", string(p.Asleep().Server(8080)))
	const slow = "import time; time.sleep(4)"
	fmt.Fprintf(waiting, "POST /eval HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s", len(slow), slow)
	assert.Must(t, errors.Join(waiting.(*net.TCPConn).CloseWrite(), waiting.SetDeadline(time.Now().Add(observe.Patience))))
	awake(p, "Active", "has spoken last")
	answer, err := io.ReadAll(waiting)
	assert.Must(t, err)
	says(t, string(answer), "200 OK")

	tr.Kubectl("exec", p.Name, "--", "sh", "-c", "exec sleep 4")
	awake(p, "Active", "a command running in container main")
	says(t, tr.rekindle("explain", "pod/"+p.Asleep().Name), "it sleeps, and has given back")

	tr.Kubectl("annotate", "pod", p.Name, "--overwrite", afterKey+"=5")
	awake(p, "InvalidSettings", `"5" is not a duration`)
	tr.Kubectl("annotate", "pod", p.Name, afterKey+"-")
	awake(p, "NotRequested")
}

func TestWhatCannotSleepSafelyIsNamed(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, "import ctypes; ctypes.CDLL(None).syscall({'x86_64': 206, 'aarch64': 0}[os.uname().machine], 1, bytes(8))")
	withAIO := tr.run()
	tr.template.Spec.RuntimeClassName = nil
	awake(tr.run(), "CannotSleep", "Rekindle did not start")
	awake(withAIO, "CannotSleep", "process 1 uses AIO").Token()
}

func TestAnIgnoredCallerIsAnsweredAndDoesNotKeepItAwake(t *testing.T) {
	t.Parallel()
	tr := newTrial(t, "import threading; threading.Thread(target=Server(('', 9090), Handler).serve_forever).start()")
	tr.template.Annotations[ignoreKey] = "9090, 192.0.2.0/24"
	tr.template.Annotations[afterKey] = "5s"
	p := tr.run()
	token := p.Token()
	scrape := func() {
		got, err := observe.Eval[string](t.Context(), p.Server(9090), "token")
		assert.Must(t, err)
		assert.Equal(t, "token", got, token)
	}
	// It falls asleep twice, with never 5 seconds between two scrapes.
	for round := 0; len(entries(t, p)) < 4; round++ {
		if round == 30 {
			t.Fatalf("its conditions are %+v", current(p).Status.Conditions)
		}
		scrape()
		probeRounds(t, p, 2)
	}
}
