package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

// listing is a snapshot in `-o json`. Its fields are public: none is ever renamed or removed.
type listing struct {
	ID          string        `json:"id"`
	Namespace   string        `json:"namespace"`
	Name        string        `json:"name"`
	Pod         string        `json:"pod"`
	Container   string        `json:"container"`
	Automatic   bool          `json:"automatic"`
	Image       string        `json:"image"`
	Created     time.Time     `json:"created"`
	Bytes       int64         `json:"bytes"`
	MappedBytes uint64        `json:"mappedBytes"`
	State       string        `json:"state"`
	Message     string        `json:"message,omitempty"`
	Path        string        `json:"path"`
	Registry    reason.Reason `json:"registry,omitempty"`
}

func listingOf(s store.Snapshot) listing {
	l := listing{
		ID: s.ID, Namespace: s.Namespace, Name: s.Name, Pod: s.Pod, Container: s.Container,
		Image: s.Image.Name, Created: s.Created.UTC(), Path: string(s.Dir),
		Bytes: s.DiskUsage(), MappedBytes: s.MappedBytes,
		// A retired snapshot keeps its kind, as an expired one does. The state tells that it is not restored.
		Automatic: s.Picked() || s.Retired(),
	}
	l.State, l.Message = s.State()
	return l
}

func (n node) snapshotsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "snapshots", Short: "List the node's snapshots", Args: needs(0, 0)}
	addOutputFlag(cmd)
	cmd.RunE = n.withStore(func(cmd *cobra.Command, _ []string, cfg config.Config, snapshots store.Store) error {
		all, err := snapshots.All()
		if err != nil {
			return err
		}
		listings := make([]listing, len(all))
		for i, s := range all {
			listings[i] = listingOf(s)
			listings[i].Registry = s.Sharing(cfg.Registry).Outcome().Reason
		}
		return write(cmd, listings, listingTable)
	})
	return cmd
}

func listingTable(w io.Writer, listings []listing) {
	row(w, "ID", "NAMESPACE", "NAME", "POD", "CONTAINER", "SIZE", "MAPPED", "AGE", "STATE", "REGISTRY")
	for _, l := range listings {
		age := "-"
		if !l.Created.IsZero() {
			age = duration.HumanDuration(time.Since(l.Created))
		}
		row(w, l.ID, l.Namespace, cmp.Or(l.Name, "-"), cmp.Or(l.Pod, "-"), cmp.Or(l.Container, "-"),
			mebibytes(l.Bytes), mebibytes(int64(l.MappedBytes)), age, l.State, cmp.Or(string(l.Registry), "-"))
	}
}

func (n node) removeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rm ID...",
		Short: "Remove snapshots",
		Long: `Remove snapshots. Containers that were restored from them run on, and keep the pages that they map until they exit.
Without --from-registry a copy in the registry stays, and is fetched again. Other nodes keep their copies either way,
and go on restoring them. To end a snapshot on every node, use "kubectl rekindle revoke".`,
		Args: needs(1, math.MaxInt),
	}
	fromRegistry := cmd.Flags().Bool("from-registry", false, "delete the registry's copies too")
	cmd.RunE = n.withStore(forEachID(func(cfg config.Config, s store.Snapshot) error {
		if *fromRegistry {
			if err := withdraw(cmd.Context(), cfg, s); registry.Untagged(err) {
				fmt.Fprintln(cmd.ErrOrStderr(), kube.Plain(err.Error()))
			} else if err != nil {
				return err
			}
			cmd.PrintErrf("other nodes go on restoring their copies; `kubectl rekindle revoke -n %s %s` ends those\n",
				kube.Plain(s.Namespace), s.ID)
		}
		return store.Store(cfg.StoreDir).Remove(s)
	}))
	return cmd
}

// forEachID finds every snapshot before it acts on any, so that one wrong ID changes nothing. It prints each ID that is done.
func forEachID(act func(config.Config, store.Snapshot) error) storeCommand {
	return func(cmd *cobra.Command, ids []string, cfg config.Config, snapshots store.Store) (err error) {
		found := make([]store.Snapshot, len(ids))
		for i, id := range ids {
			if found[i], err = snapshots.Get(id); err != nil {
				return err
			}
		}
		for _, s := range found {
			if err := act(cfg, s); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), s.ID)
		}
		return nil
	}
}

func withdraw(ctx context.Context, cfg config.Config, snapshot store.Snapshot) error {
	if cfg.Registry == "" {
		return errors.New("this node has no registry; leave --from-registry out")
	}
	session, err := (&registry.Client{Config: cfg}).Open()
	if err != nil {
		return err
	}
	return session.Withdraw(ctx, snapshot)
}

func (n node) unquarantineCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unquarantine ID...",
		Short: "Let pods restore quarantined snapshots again",
		Long: `Forget the failures of snapshots on this node, so that every pod tries them again.
A snapshot that was found damaged is checked first, and stays quarantined if it still is.`,
		Args: needs(1, math.MaxInt),
		RunE: n.withStore(forEachID(func(_ config.Config, s store.Snapshot) error { return s.Unquarantine() })),
	}
}
