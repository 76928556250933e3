package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/rekindle-dev/rekindle/plugin/reason"
	"github.com/rekindle-dev/rekindle/plugin/store"
)

// listing is a snapshot in `-o json`. Its fields are public: none is ever renamed or removed.
type listing struct {
	ID          string    `json:"id"`
	Namespace   string    `json:"namespace"`
	Name        string    `json:"name"`
	Pod         string    `json:"pod"`
	Container   string    `json:"container"`
	Automatic   bool      `json:"automatic"`
	Image       string    `json:"image"`
	Created     time.Time `json:"created"`
	Bytes       int64     `json:"bytes"`
	MappedBytes uint64    `json:"mappedBytes"`
	State       string    `json:"state"`
	Message     string    `json:"message,omitempty"`
	Path        string    `json:"path"`
}

func listingOf(s store.Snapshot) listing {
	l := listing{
		ID: s.ID, Namespace: s.Namespace, Name: s.Name, Pod: s.Pod, Container: s.Container, Automatic: s.Automatic,
		Image: s.Image.Name, Created: s.Created.UTC(), Bytes: store.Usage([]store.Snapshot{s}), MappedBytes: s.MappedBytes,
		State: "Ready", Path: string(s.Dir),
	}
	if trouble := cmp.Or(s.Unreadable, s.Health.Quarantine); trouble != nil {
		states := map[reason.Reason]string{reason.SnapshotDamaged: "Damaged", reason.SnapshotTooNew: "TooNew"}
		l.State, l.Message = cmp.Or(states[trouble.Reason], "Quarantined"), trouble.Message
	} else if s.Name == "" && s.Expired(time.Now()) {
		l.State = "Expired"
	}
	return l
}

func (n node) snapshotsCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "snapshots",
		Short: "List the node's snapshots",
		Args:  needs(0, 0),
		RunE: n.withStore(func(cmd *cobra.Command, _ []string, snapshots store.Store) error {
			write, ok := map[string]func(io.Writer, []listing) error{"table": writeTable, "json": writeJSON}[output]
			if !ok {
				return fmt.Errorf("unknown output format %q; use table or json", output)
			}
			all, err := snapshots.All()
			if err != nil {
				return err
			}
			listings := make([]listing, len(all))
			for i, s := range all {
				listings[i] = listingOf(s)
			}
			return write(cmd.OutOrStdout(), listings)
		}),
	}
	cmd.Flags().StringVarP(&output, "output", "o", "table", "output format: table or json")
	return cmd
}

func writeJSON(w io.Writer, listings []listing) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(listings)
}

func writeTable(w io.Writer, listings []listing) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "ID\tNAMESPACE\tNAME\tPOD\tCONTAINER\tSIZE\tMAPPED\tAGE\tSTATE")
	for _, l := range listings {
		age := "-"
		if !l.Created.IsZero() {
			age = duration.HumanDuration(time.Since(l.Created))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%d MiB\t%d MiB\t%s\t%s\n",
			l.ID, l.Namespace, cmp.Or(l.Name, "-"), cmp.Or(l.Pod, "-"), cmp.Or(l.Container, "-"), l.Bytes>>20, l.MappedBytes>>20, age, l.State)
	}
	return table.Flush()
}
