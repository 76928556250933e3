package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/keys"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
)

func keysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "Make and rotate the keys that encrypt and sign shared snapshots",
		Args:  needs(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var delay time.Duration
	create := keysSubcommand(createKeys, "Make the first key", func(ring keyring.Ring) (keyring.Ring, error) {
		if ring != nil {
			return nil, errors.New("there are keys already; use `rekindle keys rotate`")
		}
		return keyring.Ring{keyring.NewKey(time.Time{})}, nil
	})
	list := keysSubcommand("list", "List the keys, without their secrets", func(ring keyring.Ring) (keyring.Ring, error) {
		return ring, nil
	})
	rotate := keysSubcommand("rotate", "Add a key, which nodes begin to use after a delay",
		func(ring keyring.Ring) (keyring.Ring, error) {
			if delay < 0 {
				return nil, errors.New("--after is negative; give 0s or more")
			}
			return append(ring, keyring.NewKey(time.Now().Add(delay))), nil
		})
	rotate.Flags().DurationVar(&delay, "after", 10*time.Minute, "how long every node has to get the key")
	retire := keysSubcommand("retire", "Remove the keys that are no longer used", func(ring keyring.Ring) (keyring.Ring, error) {
		return ring[slices.Index(ring, ring.Current(time.Now())):], nil
	})
	cmd.AddCommand(create, list, rotate, retire)
	return cmd
}

const createKeys = "create"

// keyListing is a key in `-o json`.
type keyListing struct {
	ID    string    `json:"id"`
	State string    `json:"state"`
	From  time.Time `json:"from,omitzero"`
}

func keysSubcommand(name, short string, change keys.Change) *cobra.Command {
	cmd := newClusterCommand(&cobra.Command{
		Use: name, Short: short, Args: needs(0, 0),
		Example: fmt.Sprintf("  kubectl rekindle keys %s -n rekindle-system\n"+
			"  rekindle keys %[1]s --file /etc/rekindle/registry/keys", name),
	})
	file := cmd.Flags().String("file", "", "keep the keys in this `file`, instead of a Secret")
	secret := cmd.Flags().String("secret", "rekindle-keys", "the Secret's `name`, by default in the namespace rekindle-system")
	checked := func(ring keyring.Ring) (keyring.Ring, error) {
		if ring == nil && name != createKeys {
			return nil, errors.New("there are no keys; make them with `rekindle keys create`")
		}
		return change(ring)
	}
	run := func() (keyring.Ring, error) {
		if *file != "" {
			return keys.InFile(*file, checked)
		}
		c, err := cmd.connect()
		if err != nil {
			return nil, err
		}
		return keys.InSecret(cmd.Context(), c, cmp.Or(cmd.overrides.Context.Namespace, "rekindle-system"), *secret, checked)
	}
	cmd.RunE = func(*cobra.Command, []string) error {
		ring, err := run()
		if err != nil {
			return err
		}
		return write(cmd.Command, listKeys(ring), keysTable)
	}
	return cmd.Command
}

func listKeys(ring keyring.Ring) (listings []keyListing) {
	state := "Accepted"
	for _, k := range ring {
		listing := keyListing{k.ID(), state, k.From}
		if k == ring.Current(time.Now()) {
			listing.State = "Current"
			state = "Coming"
		}
		listings = append(listings, listing)
	}
	return listings
}

func keysTable(w io.Writer, listings []keyListing) {
	row(w, "KEY", "STATE", "USED FROM")
	for _, l := range listings {
		from := "-"
		if !l.From.IsZero() {
			from = l.From.Format(time.RFC3339)
		}
		row(w, l.ID, l.State, from)
	}
}
