package handoff

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// A life takes a pod through the protocol one step at a time, so that anything can come between two steps.
type life struct {
	pod
	step string
	// id is the snapshot that it restores or leaves.
	id    string
	state snapshot.StateRef
	// saver is the daemon that has begun to save it.
	saver *Keeper
}

// A history checks the promises against what has happened.
type history struct {
	*world
	lives []*life
	// waiting is the snapshot that a pod has left, and none has restored.
	waiting  string
	restores int
	log      []string
}

func (h *history) fail(format string, args ...any) {
	h.t.Helper()
	h.t.Fatalf("%s, after:\n%s", fmt.Sprintf(format, args...), strings.Join(h.log, "\n"))
}

func (h *history) begin(n *node) *life {
	l := &life{pod: n.newPod(), step: "ask"}
	h.lives = append(h.lives, l)
	return l
}

func (h *history) end(l *life) {
	l.remove()
	h.lives = slices.DeleteFunc(h.lives, func(other *life) bool { return other == l })
}

func (h *history) advance(l *life) {
	h.log = append(h.log, fmt.Sprintf("%s on %s: %s, with %+v", l.UID, l.Keeper.Name, l.step, h.state))
	if l.saver != nil && l.saver != l.Keeper && l.step != "finish" {
		l.step, l.saver = "reserve", nil // it was thawed, and the runtime has asked again
	}
	switch l.step {
	case "ask", "claim":
		h.ask(l)
	case "spend":
		h.spend(l)
	case "run":
		l.DeletionTimestamp = new(h.now())
		l.step = "reserve"
	case "reserve":
		h.reserve(l)
	case "commit":
		l.id, l.step = l.commit(l.state), "decide"
	case "decide":
		l.decide(l.id)
		if h.waiting != "" {
			h.fail("%s was left beside %s", l.id, h.waiting)
		}
		h.waiting, l.step = l.id, "finish"
	case "finish":
		_ = l.Finish(h.t.Context(), l.Pod, reason.Kept.Because("it was kept")) // the queue tries again
		h.end(l)
	}
}

func (h *history) ask(l *life) {
	offer := l.ask(l.id)
	switch {
	case offer.Cold != nil && h.waiting != "":
		h.fail("%s started cold past %s", l.UID, h.waiting)
	case offer.Cold != nil:
		l.step = "run"
	case offer.Waits != nil:
		l.id, l.step = "", "ask"
	case l.step == "ask":
		l.id, l.step = offer.Snapshot, "claim"
	default:
		l.step = "spend"
	}
}

func (h *history) spend(l *life) {
	if l.spend(l.id) != nil {
		l.id, l.step = "", "ask"
		return
	}
	if l.id != h.waiting {
		h.fail("%s was restored, and %q was waiting", l.id, h.waiting)
	}
	h.waiting, l.step = "", "run"
	h.restores++
}

func (h *history) reserve(l *life) {
	var err error
	if l.state, err = l.Reserve(h.t.Context(), l.Pod); err == nil {
		l.saver, l.step = l.Keeper, "commit"
	} else if IsFinal(err) {
		l.step = "finish"
	}
}

// recover ends the faults, after which whatever was left must reach a new pod on any node.
func (h *history) recover(n *node) {
	h.fails = func(*node) bool { return false }
	for len(h.lives) > 0 {
		if l := h.lives[0]; l.step == "ask" || l.step == "claim" || l.step == "spend" {
			h.end(l)
		} else {
			h.advance(l)
		}
	}
	for _, n := range h.nodes {
		n.work()
	}
	last := h.begin(n)
	for range 3 {
		if last.step != "run" {
			h.advance(last)
		}
	}
	if last.step != "run" || h.waiting != "" {
		h.fail("the last pod is at %q, and %q is waiting", last.step, h.waiting)
	}
	for _, n := range h.nodes {
		n.work()
	}
	for _, n := range h.nodes {
		n.work()
		snapshots, _ := n.Store.All()
		verdicts, _ := n.Store.Verdicts()
		if len(snapshots)+len(verdicts) > 0 {
			h.fail("node %s is left with %d snapshots and %d verdicts", n.Name, len(snapshots), len(verdicts))
		}
	}
}

// move runs a pod on one node, and then its successor on the other. between is called after each step.
func (h *history) move(between func()) {
	for i, until := range []string{"finish", "run"} {
		l := h.begin(h.nodes[i])
		for tries := 0; l.step != until; tries++ {
			if tries == 50 {
				h.fail("pod %d does not get past %q", i, l.step)
			}
			h.advance(l)
			between()
			for _, n := range h.nodes {
				n.work()
			}
		}
		if until == "finish" {
			h.advance(l)
		}
	}
}

func TestAMoveSurvivesAFaultAtEachStep(t *testing.T) {
	for _, kind := range []string{"a lost request or answer", "the source's crash", "the destination's crash"} {
		for at, came := 0, true; came; at++ {
			h := &history{world: newWorld(t), log: []string{fmt.Sprint(kind, " at ", at)}}
			count := -1
			due := func() bool {
				count++
				return count == at
			}
			between := func() {}
			switch kind {
			case "a lost request or answer":
				h.fails = func(*node) bool { return due() }
			default:
				victim := h.nodes[strings.Count(kind, "destination")]
				between = func() {
					if due() {
						victim.crash()
					}
				}
			}
			h.move(between)
			if h.restores != 1 {
				h.fail("the state was restored %d times", h.restores)
			}
			came = count >= at
		}
	}
}

func TestStateHasOneOwnerWhateverHappens(t *testing.T) {
	var restores int
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		h := &history{world: newWorld(t), log: []string{fmt.Sprint("seed ", seed)}}
		var cutOff *node
		h.fails = func(n *node) bool { return n == cutOff || random.IntN(12) == 0 }
		for range 300 {
			n := h.nodes[random.IntN(2)]
			switch roll := random.IntN(100); {
			case roll < 3:
				h.log = append(h.log, n.Name+" crashes")
				n.crash()
			case roll < 6:
				cutOff = []*node{n, nil, nil}[random.IntN(3)]
			case roll < 30:
				n.work()
			case len(h.lives) == 0 || roll < 36 && len(h.lives) < 3:
				h.begin(n)
			case roll < 40:
				// The pod goes by force. Its runtime may still be at work, and its node may not have heard.
				if l := h.lives[random.IntN(len(h.lives))]; l.step == "spend" {
					l.remove()
				} else if l.saver == nil {
					h.end(l)
				}
			default:
				h.advance(h.lives[random.IntN(len(h.lives))])
			}
		}
		h.recover(h.nodes[random.IntN(2)])
		restores += h.restores
	}
	if restores < 100 {
		t.Errorf("there were only %d restores", restores)
	}
}

func TestAWaitingPodSaysWhy(t *testing.T) {
	h := &history{world: newWorld(t)}
	a, b := h.nodes[0], h.nodes[1]
	expect := func(n *node, fragment string) {
		t.Helper()
		p := n.newPod()
		defer p.remove()
		offer := p.ask("")
		if offer.Waits == nil || !strings.Contains(offer.Waits.Message, fragment) ||
			!strings.Contains(offer.Waits.Message, "discard") {
			t.Errorf("the offer is %+v, with %v, want %q", offer, offer.Waits, fragment)
		}
	}
	source := h.begin(a)
	for source.step != "decide" {
		h.advance(source)
	}
	expect(b, "is being saved on node a")
	h.advance(source)
	h.advance(source)
	expect(b, "on node a alone until that has pushed it")
	b.Registry = nil
	expect(b, "this node has no registry; run the pod there")
	a.work()
	expect(b, "in the registry, and this node has none")
	successor := h.begin(a)
	for successor.step != "spend" {
		h.advance(successor)
	}
	expect(b, "only its node a can tell whether it has run")

	h.state = nil
	a.work()
	if err := successor.spend(successor.id); err == nil || len(h.registry) > 0 {
		t.Errorf("discarded state can be restored, or is left in the registry (%v)", err)
	}
	if offer := b.newPod().ask(""); offer.Cold == nil || h.state.Phase != v1alpha1.Running {
		t.Errorf("after the discard, the offer is %+v", offer)
	}
}

func TestAPodWhoseSuccessorHasStartedIsNotKept(t *testing.T) {
	w := newWorld(t)
	old, beside := w.nodes[0].newPod(), w.nodes[1].newPod()
	old.ask("")
	if cold := beside.ask("").Cold; cold == nil || cold.Reason != reason.StateLost {
		t.Errorf("the second pod starts with %v", cold)
	}
	old.DeletionTimestamp = new(w.now())
	w.nodes[1].newPod().ask("")
	if _, err := old.Reserve(t.Context(), old.Pod); !IsFinal(err) {
		t.Errorf("it may be saved: %v", err)
	}
	beside.DeletionTimestamp = new(w.now())
	_, err := beside.Reserve(t.Context(), beside.Pod)
	check(t, err)
}

// claimed returns a successor on node b that has its ticket.
func (h *history) claimed() *life {
	source := h.begin(h.nodes[0])
	for len(h.lives) > 0 {
		h.advance(source)
	}
	h.nodes[0].work()
	successor := h.begin(h.nodes[1])
	for successor.step != "spend" {
		h.advance(successor)
	}
	return successor
}

func TestANodeThatIsMadeAnewDoesNotFreeItsClaim(t *testing.T) {
	h := &history{world: newWorld(t)}
	successor := h.claimed()
	h.advance(successor)
	b := h.nodes[1]
	b.Store = store.Store(t.TempDir())
	b.crash()
	if offer := successor.ask(""); offer.Waits == nil {
		t.Errorf("its pod is offered %+v", offer)
	}
	h.end(successor)
	b.work()
	if offer := h.nodes[0].newPod().ask(""); offer.Waits == nil {
		t.Errorf("the next pod is offered %+v", offer)
	}
}

func TestTheLossOfOneContainerIsTold(t *testing.T) {
	h := &history{world: newWorld(t)}
	successor := h.claimed()
	h.state.Containers = append(h.state.Containers, v1alpha1.KeptContainer{Name: "other", SnapshotID: "other", Pushed: true})
	h.advance(successor)
	h.end(successor)
	h.nodes[1].work()
	next := h.nodes[1].newPod()
	next.Spec.Containers = append(next.Spec.Containers, corev1.Container{Name: "other"})
	if offer := next.ask(""); !offer.Yields || resumedVolumes(next.Pod, h.state) != nil {
		t.Errorf("before the other container, it is offered %+v", offer)
	}
	next.Spec.InitContainers, next.Spec.Containers = next.Spec.Containers[:1], next.Spec.Containers[1:]
	next.Spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	if cold := next.ask("").Cold; cold == nil || cold.Reason != reason.StateLost {
		t.Errorf("as a sidecar it starts with %v", cold)
	}
}
