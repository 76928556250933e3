package handoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

const (
	// AnswerPatience is how long a pod waits for the controller, at its start and at its stop.
	AnswerPatience = 10 * time.Second
	// leavingMargin is for the nodes' clocks. After it, a pod that has not begun to be saved never is.
	leavingMargin = 5 * time.Second
)

// A Start is a container that is being created.
type Start struct {
	Pod                    *corev1.Pod
	Container, ContainerID string
	// Claim is as in [record.OfferRequest].
	Claim string
	// Since is when it began to wait.
	Since time.Time
}

// Offer looks once at what there is for a container. It may have to download that. After an offer to wait, look again.
func (k *Keeper) Offer(ctx context.Context, start Start) record.Offer {
	key, refusal := KeyOf(start.Pod)
	if refusal != nil {
		return record.Offer{Cold: refusal}
	}
	offer, missing, err := k.offer(ctx, key, start)
	if missing != nil {
		if err = k.Registry.FetchKept(ctx, key.Namespace, *missing); err != nil {
			return waits(start.Pod, "its state is being fetched from the registry: %v", err)
		}
		offer, _, err = k.offer(ctx, key, start)
	}
	switch {
	case apierrors.IsNotFound(err):
		return record.Offer{Waits: new(reason.AwaitingState.Because("the cluster does not serve the resource KeptState; "+
			"upgrade the Helm chart or apply install/crds, or remove %s", settings.AnnotationKeepState))}
	case err != nil:
		return record.Offer{Waits: new(reason.AwaitingState.Because(
			"the API server must tell whether there is state for it: %.400v; check that rekindled may get and update keptstates", err))}
	}
	return offer
}

// offer also returns what has to be fetched first, if anything.
func (k *Keeper) offer(ctx context.Context, key cache.ObjectName, start Start) (record.Offer, *v1alpha1.KeptContainer, error) {
	defer k.lock(key)()
	pod := start.Pod
	state, err := k.read(ctx, key)
	if err != nil {
		return record.Offer{}, nil, err
	}
	if state == nil || state.Phase == v1alpha1.Running {
		offer, err := k.startAfresh(ctx, key, state, start)
		return offer, nil, err
	}
	holder := state.Holder
	switch {
	case state.Phase == v1alpha1.Saving:
		return waits(pod, "pod %s is being saved on node %s, and only that node can tell how that ends",
			holder.Pod, holder.Node), nil, nil
	case state.Phase == v1alpha1.Claimed && holder.PodUID != string(pod.UID):
		return waits(pod, "another pod, %s, has claimed the state, and only its node %s can tell whether it has run",
			holder.Pod, holder.Node), nil, nil
	case state.Phase == v1alpha1.Claimed && !k.hasTickets(state):
		return waits(pod, "this node has lost its store since it claimed the state, and cannot tell whether that has run"), nil, nil
	}
	for _, c := range state.Containers {
		if !c.Spent && !slices.Contains(podspec.Names(pod), c.Name) {
			return waits(pod, "its state has a container %.63q, and the pod does not", c.Name), nil, nil
		}
	}
	c := find(state.Containers, start.Container)
	if c == nil || c.Spent {
		return k.offerNothing(start, state, c != nil && c.Lost), nil, nil
	}
	if offer, fetch := k.locate(pod, state, *c); fetch {
		return offer, c, nil
	} else if offer.Waits != nil {
		return offer, nil, nil
	}
	if start.Claim == c.SnapshotID {
		err = k.claim(ctx, key, state, start)
	} else if start.Claim != "" {
		err = errors.New("the state has changed meanwhile")
	}
	return record.Offer{Snapshot: c.SnapshotID, Resumed: resumedVolumes(pod, state)}, nil, err
}

// offerNothing is for a container without state, in a pod whose others have some. It must not change their volumes first.
func (k *Keeper) offerNothing(start Start, state *v1alpha1.KeptState, lost bool) record.Offer {
	// kubelet goes on to the next container when one fails to start, unless that is a sidecar.
	if spec, _ := podspec.Find(start.Pod, start.Container); !spec.IsSidecar() {
		offer := waits(start.Pod, "it has no state of its own, and starts once the pod's other containers have theirs")
		offer.Yields = true
		return offer
	}
	for _, other := range state.Containers {
		if offer, fetch := k.locate(start.Pod, state, other); !other.Spent && offer.Waits != nil && !fetch {
			return offer
		}
	}
	return record.Offer{Cold: new(nothingFor(lost))}
}

func nothingFor(lost bool) reason.Outcome {
	if lost {
		return reason.StateLost.Because("an earlier pod has restored this container, and has gone without leaving its state")
	}
	return reason.NoSnapshot.Because("the kept state has nothing more for this container")
}

// locate returns an offer to wait unless the node has a container's snapshot, and whether a download would help.
func (k *Keeper) locate(pod *corev1.Pod, state *v1alpha1.KeptState, c v1alpha1.KeptContainer) (_ record.Offer, fetch bool) {
	local, found := k.Store.Lookup(state.Namespace, c.SnapshotID)
	node := state.Holder.Node
	switch {
	case k.Cluster.Revoked(state.Namespace, c.SnapshotID):
		return waits(pod, "its snapshot %s has been revoked", c.SnapshotID), false
	// A claim moves the duty to push, so the rest of the state must be within reach too.
	case node != k.Name && lacksPush(state) && k.Registry == nil:
		return waits(pod, "its state is on node %s alone, and this node has no registry; run the pod there", node), false
	case node != k.Name && lacksPush(state):
		return waits(pod, "its state is on node %s alone until that has pushed it (%s); check that node and its registry, "+
			"or run the pod there", node, cmp.Or(state.Message, "it has told of no failure")), false
	case found && !local.Damaged():
		return record.Offer{}, false
	case c.Pushed && k.Registry != nil:
		return waits(pod, "its state is being fetched from the registry"), true
	case c.Pushed:
		return waits(pod, "its state is in the registry, and this node has none; set registry in its config"), false
	case found:
		return waits(pod, "%v", local.Trouble()), false
	}
	return waits(pod, "the only copy of its snapshot %s has been removed from this node", c.SnapshotID), false
}

// claim issues no ticket before the API server has the claim.
func (k *Keeper) claim(ctx context.Context, key cache.ObjectName, state *v1alpha1.KeptState, start Start) error {
	if state.Phase != v1alpha1.Claimed {
		id, err := k.Store.ID()
		if err != nil {
			return err
		}
		k.take(key, state, start.Pod, v1alpha1.Claimed).Holder.Store = id
		if err := k.Cluster.WriteKeptState(ctx, state); err != nil {
			return err
		}
	}
	return k.Store.Tickets(string(state.UID)).Issue(start.Claim, start.ContainerID)
}

// resumedVolumes is nil unless another container has been restored.
func resumedVolumes(pod *corev1.Pod, state *v1alpha1.KeptState) (volumes []snapshot.PodVolume) {
	for _, c := range state.Containers {
		if other, found := podspec.Find(pod, c.Name); found && c.Spent && !c.Lost {
			volumes = append(append([]snapshot.PodVolume{}, volumes...), other.Facts(settings.Container{}).Volumes...)
		}
	}
	return volumes
}

// startAfresh takes the KeptState, so that no earlier pod can still leave a state that would come back later. state may be nil.
func (k *Keeper) startAfresh(
	ctx context.Context, key cache.ObjectName, state *v1alpha1.KeptState, start Start,
) (record.Offer, error) {
	pod := start.Pod
	cold := reason.NoSnapshot.Because("no earlier pod has left its state")
	if state != nil && state.Holder.PodUID == string(pod.UID) {
		if len(state.Containers) > 0 {
			c := find(state.Containers, start.Container)
			cold = nothingFor(c != nil && c.Lost)
		}
		return record.Offer{Cold: &cold}, nil
	}
	// Only a Deployment makes a pod's successor while that still runs.
	future, answered := exchange.FutureOf(string(pod.UID), pod.Annotations)
	overlaps := strings.HasPrefix(podspec.Workload(pod), "deployment/")
	if overlaps && !answered && time.Since(start.Since) < AnswerPatience {
		return record.Offer{Waits: new(reason.Pending.Because("waiting for the controller to tell of an earlier pod"))}, nil
	}
	if leaving := future.Leaving; leaving != nil && time.Since(leaving.Until) < leavingMargin {
		return record.Offer{Waits: new(reason.Pending.Because("waiting for pod %s to be saved", leaving.Pod))}, nil
	}
	if state != nil && !future.Beside {
		cold = reason.StateLost.Because("pod %s on node %s has left no state: %s", state.Holder.Pod, state.Holder.Node,
			cmp.Or(state.Message, "it had exited, or was deleted by force, or was evicted by kubelet, or its node was away"))
	}
	return record.Offer{Cold: &cold}, k.Cluster.WriteKeptState(ctx, k.take(key, state, pod, v1alpha1.Running))
}

func waits(pod *corev1.Pod, format string, args ...any) record.Offer {
	const message = "%.700s. `kubectl rekindle discard -n %s pod/%s` gives the state up"
	return record.Offer{Waits: new(reason.AwaitingState.Because(message, fmt.Sprintf(format, args...), pod.Namespace, pod.Name))}
}

// Awaits reports whether there is state that a container of the pod should have gone on from.
func (k *Keeper) Awaits(ctx context.Context, pod *corev1.Pod, container string) (bool, error) {
	key, refusal := KeyOf(pod)
	if refusal != nil {
		return false, nil
	}
	defer k.lock(key)()
	state, err := k.read(ctx, key)
	c := findIn(state, container)
	return c != nil && !c.Spent || state != nil && state.Phase == v1alpha1.Saving && state.Holder.PodUID != string(pod.UID), err
}
