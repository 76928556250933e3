// Package cmd_test keeps the rules on what may import what.
package cmd_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/rekindle-dev/rekindle/"

// floors lists the folders from the top. A package imports only from its own floor and those below.
// It belongs to the longest entry that it lies in. An entry that ends in a slash covers its subfolders.
var floors = [][]string{
	{"test/"},
	{"cmd/"},
	{"nri/daemon", "install/"},
	{"nri", "nri/worker"},
	{"nri/phase", "nri/kube", "nri/cri", "nri/share", "nri/handoff", "nri/idle", "nri/probe", "nri/metrics", "nri/relay"},
	{"plugin/capture", "plugin/restore", "plugin/sleep"},
	{
		"plugin/container/record",
		"plugin/snapshot/match", "plugin/snapshot/store", "plugin/snapshot/registry", "plugin/snapshot/archive",
	},
	{"plugin/snapshot", "plugin/snapshot/fingerprint", "plugin/snapshot/keyring", "plugin/podspec", "plugin/container/"},
	{"plugin/api/", "plugin/config"},
	{"hooks/", "criu/"},
	{"internal/"},
}

// floorOf returns -1 for a package that has no floor.
func floorOf(pkg string) int {
	floor, longest := -1, 0
	for number, folders := range floors {
		for _, folder := range folders {
			within := pkg == folder || strings.HasSuffix(folder, "/") && strings.HasPrefix(pkg+"/", folder)
			if within && len(folder) > longest {
				floor, longest = number, len(folder)
			}
		}
	}
	return floor
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = ".."
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list %q: %v\n%s", args, err, &stderr)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestImportsGoDown(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		packages := strings.Fields(line)
		from := strings.TrimPrefix(packages[0], module)
		if floorOf(from) < 0 {
			t.Errorf("%s has no floor; give it one here and in docs/architecture.md", from)
			continue
		}
		for _, imported := range packages[1:] {
			to, ours := strings.CutPrefix(imported, module)
			if ours && floorOf(to) >= 0 && floorOf(to) < floorOf(from) {
				t.Errorf("%s imports %s, which is on a higher floor", from, to)
			}
			if ours && strings.HasSuffix(to, "test") {
				t.Errorf("%s imports %s, which is for tests", from, to)
			}
		}
	}
}

// The runtime starts for every call to runc, and would pay for the initialisation of each of these.
func TestRuntimeLinksNoClient(t *testing.T) {
	clients := []string{
		"k8s.io/", "sigs.k8s.io/controller-runtime", "github.com/containerd/", "github.com/google/go-containerregistry",
		"google.golang.org/grpc", "github.com/prometheus/",
	}
	for _, pkg := range goList(t, "-deps", "./cmd/rekindle-runtime") {
		if slices.ContainsFunc(clients, func(prefix string) bool { return strings.HasPrefix(pkg, prefix) }) {
			t.Errorf("rekindle-runtime links %s", pkg)
		}
	}
}

// The scheme of client-go's typed clients has every group of Kubernetes, and the daemon runs on every node.
func TestDaemonLinksNoTypedClient(t *testing.T) {
	if slices.Contains(goList(t, "-deps", "./cmd/rekindled"), "k8s.io/client-go/kubernetes/scheme") {
		t.Error("rekindled links client-go's scheme; use newClient in nri/kube")
	}
}

// The state machine is pure, so it has no use for a package that waits or does I/O.
func TestPhaseImportsOnlyTypes(t *testing.T) {
	allowed := []string{"maps", "reflect", "slices", "time", module + "hooks"}
	for _, pkg := range goList(t, "-f", `{{join .Imports "\n"}}`, "./nri/phase") {
		if !slices.Contains(allowed, pkg) && !strings.HasPrefix(pkg, module+"plugin/api/") {
			t.Errorf("nri/phase imports %s", pkg)
		}
	}
}
