package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/exchange"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/podspec"
)

const (
	// leaseMargin is for the starts that were planned under the last lease.
	leaseMargin = time.Second
	// longestRemoval is how long a node gets to remove its copies, before it is taken to be away.
	longestRemoval = 10 * time.Second
)

// Revocation is what has become of one snapshot. Its fields are part of the commands' JSON.
type Revocation struct {
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	// Nodes still have a copy, which they do not restore.
	Nodes []string `json:"nodes"`
	// Clones are the pods that were restored from it, and run on.
	Clones []string `json:"clones"`
}

// Resolve finds each ID, or start of one, in a namespace or in all (""). One that is revoked already counts.
func Resolve(ctx context.Context, c *kube.Cluster, namespace string, ids []string) (found []client.ObjectKey, _ error) {
	all, err := Read(ctx, c, namespace)
	if err != nil {
		return nil, err
	}
	var revoked v1alpha1.SnapshotRevocationList
	if err := c.List(ctx, &revoked, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	var known []client.ObjectKey
	for _, s := range all {
		if s.State != Revoked {
			known = append(known, client.ObjectKey{Namespace: s.Namespace, Name: s.ID})
		}
	}
	for i := range revoked.Items {
		known = append(known, client.ObjectKeyFromObject(&revoked.Items[i]))
	}
	for _, id := range ids {
		key, err := pick(known, id)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(found, key) {
			found = append(found, key)
		}
	}
	return found, nil
}

// pick wants several digits, because a slip cannot be undone.
func pick(known []client.ObjectKey, typed string) (client.ObjectKey, error) {
	const fewestDigits, allDigits = 4, 16
	id := strings.ToLower(strings.TrimSpace(typed))
	if len(id) < fewestDigits || len(id) > allDigits || strings.Trim(id, "0123456789abcdef") != "" {
		return client.ObjectKey{}, fmt.Errorf("%.64q is not a snapshot's ID; give %d to %d hex digits from `kubectl rekindle list`",
			typed, fewestDigits, allDigits)
	}
	matches := slices.DeleteFunc(slices.Clone(known), func(key client.ObjectKey) bool { return !strings.HasPrefix(key.Name, id) })
	switch len(matches) {
	case 0:
		return client.ObjectKey{}, fmt.Errorf("there is no snapshot %s here; check -n, and the ID in `kubectl rekindle list -A`", id)
	case 1:
		return matches[0], nil
	}
	return client.ObjectKey{}, fmt.Errorf("%s may be %s or %s; give more of the ID, or -n", id, matches[0], matches[1])
}

// Revoke returns once no node restores the snapshots. It does not wait for a node that is away,
// because that restores nothing until the API server has told it what is revoked.
func Revoke(ctx context.Context, c *kube.Cluster, keys []client.ObjectKey) (done []Revocation, _ error) {
	for _, key := range keys {
		revocation := &v1alpha1.SnapshotRevocation{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		if err := client.IgnoreAlreadyExists(c.Create(ctx, revocation)); err != nil {
			return done, fmt.Errorf("revoke %s: %w", key.Name, err)
		}
	}
	made := time.Now()
	for _, key := range keys {
		r := Revocation{ID: key.Name, Namespace: key.Namespace}
		err := c.Await(ctx, "snapshot "+r.ID, func() (awaited string, err error) {
			r.Nodes, err = holders(ctx, c, key)
			waited := time.Since(made)
			if waited < v1alpha1.RevocationLease+leaseMargin || len(r.Nodes) > 0 && waited < longestRemoval {
				awaited = "waiting for the nodes"
			}
			return awaited, err
		})
		if err != nil {
			return done, err
		}
		r.Clones = clonesOf(ctx, c, key)
		done = append(done, r)
	}
	if old := OldNodes(ctx, c); len(old) > 0 {
		return done, fmt.Errorf("the release on %.300s knows no revocations, and may still restore a copy; "+
			"upgrade it, or run `rekindle rm` there", strings.Join(old, ", "))
	}
	return done, nil
}

func holders(ctx context.Context, c *kube.Cluster, key client.ObjectKey) ([]string, error) {
	all, err := Read(ctx, c, key.Namespace)
	if at := slices.IndexFunc(all, func(s Snapshot) bool { return s.ID == key.Name }); at >= 0 {
		return all[at].Nodes, nil
	}
	return []string{}, err
}

func clonesOf(ctx context.Context, c *kube.Cluster, key client.ObjectKey) []string {
	var pods corev1.PodList
	if err := c.List(ctx, &pods, client.InNamespace(key.Namespace)); err != nil {
		c.Say("snapshot "+key.Name, "its clones are not known: %v", err)
	}
	names := []string{}
	for i := range pods.Items {
		pod := &pods.Items[i]
		restored := podspec.Condition(pod, reason.ConditionRestored).Status == corev1.ConditionTrue
		if restored && !podspec.Ended(pod) && exchange.Report(string(pod.UID), pod.Annotations).Mentions(key.Name) {
			names = append(names, pod.Name)
		}
	}
	return names
}
