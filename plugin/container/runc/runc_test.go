package runc

import (
	"os"
	"path/filepath"
	"testing"
)

func TestThawGoesByTheContainersState(t *testing.T) {
	for name, tc := range map[string]struct {
		// state is what `runc state` does, after a resume that has failed.
		state      string
		gone, want bool
	}{
		"running":    {state: `echo '{"status":"running"}'`, want: true},
		"stopped":    {state: `echo '{"status":"stopped"}'`, want: true},
		"gone":       {state: "exit 1", gone: true, want: true},
		"paused":     {state: `echo '{"status":"paused"}'`},
		"unreadable": {state: "exit 1"},
	} {
		root := t.TempDir()
		c := Container{Runtime: filepath.Join(root, "runc"), Globals: []string{"--root", root, "--rootless=false"}, ID: "c1"}
		script := `#!/bin/sh
case "$*" in *" state c1") ` + tc.state + `;; *) echo '{"level":"error","msg":"freezer.state does not exist"}' >&2; exit 1;; esac`
		if err := os.WriteFile(c.Runtime, []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
		if !tc.gone {
			if err := os.Mkdir(filepath.Join(root, c.ID), 0o700); err != nil {
				t.Fatal(err)
			}
		}
		if err := c.Thaw(); (err == nil) != tc.want {
			t.Errorf("%s: Thaw() = %v", name, err)
		}
	}
}
