// Package cmd_test keeps the rules on what may import what.
package cmd_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/rekindle-dev/rekindle/"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = "..", &stderr
	out, err := cmd.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list %q: %v\n%s", args, err, &stderr)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// folderOf returns the top-level folder of one of this module's packages.
func folderOf(pkg string) (folder string, ours bool) {
	path, ours := strings.CutPrefix(pkg, module)
	folder, _, _ = strings.Cut(path, "/")
	return folder, ours
}

func TestLayout(t *testing.T) {
	all := []string{"hooks", "criu", "plugin", "nri", "install", "cmd", "test", "internal"}
	mayImport := map[string][]string{
		"hooks": nil, "criu": nil, "internal": nil, "plugin": {"hooks", "criu", "internal"},
		"nri": {"plugin", "hooks"}, "install": {"plugin", "criu", "nri", "internal"}, "cmd": all, "test": all,
	}
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		packages := strings.Fields(line)
		from, _ := folderOf(packages[0])
		allowed, known := mayImport[from]
		if !known {
			t.Errorf("%s is in none of the top-level folders %q", packages[0], all)
		}
		for _, imported := range packages[1:] {
			if to, ours := folderOf(imported); ours && to != from && !slices.Contains(allowed, to) {
				t.Errorf("%s imports %s; %s/ may import only %q", packages[0], imported, from, allowed)
			}
		}
	}
}

// The runtime starts for every call to runc, and would pay for each client's initialisation.
func TestRuntimeLinksNoClient(t *testing.T) {
	clients := []string{"k8s.io/", "sigs.k8s.io/controller-runtime", "github.com/containerd/", "github.com/google/go-containerregistry", "google.golang.org/grpc"}
	for _, pkg := range goList(t, "-deps", "./cmd/rekindle-runtime") {
		if slices.ContainsFunc(clients, func(prefix string) bool { return strings.HasPrefix(pkg, prefix) }) {
			t.Errorf("rekindle-runtime links %s", pkg)
		}
	}
}
