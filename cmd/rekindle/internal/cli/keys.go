package cli

import (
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
		Args:  needs(0, 0), RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var delay *time.Duration
	rotate := keysSubcommand("rotate", "Add a key, which nodes begin to use after a delay", func(ring keyring.Ring) (keyring.Ring, error) {
		if *delay < 0 {
			return nil, errors.New("--after is negative; give 0s or more")
		}
		return append(ring, keyring.NewKey(time.Now().Add(*delay))), nil
	})
	delay = rotate.Flags().Duration("after", 10*time.Minute, "how long every node has to get the key")
	cmd.AddCommand(
		keysSubcommand(createKeys, "Make the first key", func(ring keyring.Ring) (keyring.Ring, error) {
			if ring != nil {
				return nil, errors.New("there are keys already; use `rekindle keys rotate`")
			}
			return keyring.Ring{keyring.NewKey(time.Time{})}, nil
		}),
		keysSubcommand("list", "List the keys, without their secrets", func(ring keyring.Ring) (keyring.Ring, error) { return ring, nil }),
		rotate,
		keysSubcommand("retire", "Remove the keys that are no longer used", func(ring keyring.Ring) (keyring.Ring, error) {
			return ring[slices.Index(ring, ring.Current(time.Now())):], nil
		}))
	return cmd
}

const createKeys = "create"

// keyListing is a key in `-o json`.
type keyListing struct {
	ID    string    `json:"id"`
	State string    `json:"state"`
	From  time.Time `json:"from,omitzero"`
}

func keysSubcommand(name, short string, change func(keyring.Ring) (keyring.Ring, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: needs(0, 0),
		Example: fmt.Sprintf("  kubectl rekindle keys %s -n rekindle-system\n  rekindle keys %[1]s --file /etc/rekindle/registry/keys", name),
	}
	a, output := accessFlags(cmd), outputFlag(cmd)
	file := cmd.Flags().String("file", "", "keep the keys in this `file`, instead of a Secret")
	secret := cmd.Flags().String("secret", "rekindle-keys", "the Secret's `name`, by default in the namespace rekindle-system")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var place keys.Place = keys.File(*file)
		if *file == "" {
			if place, err = a.keysSecret(cmd, *secret); err != nil {
				return err
			}
		}
		ring, err := keys.Change(cmd.Context(), place, func(ring keyring.Ring) (keyring.Ring, error) {
			if ring == nil && name != createKeys {
				return nil, errors.New("there are no keys; make them with `rekindle keys create`")
			}
			return change(ring)
		})
		if err != nil {
			return err
		}
		return write(cmd, output, listKeys(ring), keysTable)
	}
	return cmd
}

func (a *access) keysSecret(cmd *cobra.Command, name string) (keys.Place, error) {
	c, err := a.connect(cmd)
	namespace := "rekindle-system"
	if a.overrides.Context.Namespace != "" {
		namespace = a.overrides.Context.Namespace
	}
	return keys.Secret(c, namespace, name), err
}

func listKeys(ring keyring.Ring) (listings []keyListing) {
	state := "Accepted"
	for _, k := range ring {
		listing := keyListing{k.ID(), state, k.From}
		if k == ring.Current(time.Now()) {
			listing.State, state = "Current", "Coming"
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
