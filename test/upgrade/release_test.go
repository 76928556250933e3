package upgrade_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/stage"
)

const metricsAddress = "127.0.0.1:9464"

// A release is what an upgrade starts from. Its own programs and docs say what has to go on working.
type release struct {
	bundle string
	// source has its docs and its manifests.
	source string
}

func lastRelease(t *testing.T) release {
	if *releaseDir == "" {
		t.Skip("run make test-upgrade")
	}
	r := release{bundle: t.TempDir(), source: t.TempDir()}
	assert.Must(t, testenv.BundleWith(t.Context(), r.bundle, *releaseDir))

	// build-release.sh puts the commit at the version's end.
	version := strings.TrimSpace(output(t, r.program("rekindle"), "--version"))
	commit := version[strings.LastIndex(version, "-")+1:]
	archive := filepath.Join(t.TempDir(), "source.tar")
	output(t, "git", "-C", "../..", "archive", "--output", archive, commit, "docs", "install")
	output(t, "tar", "-xf", archive, "-C", r.source)
	return r
}

func (r release) program(name string) string { return filepath.Join(r.bundle, "bin", name) }

// install puts the release's manifests, controller and node programs in place of the checkout's.
// From then on, rekindle on PATH is that of whichever release the node has.
func (r release) install(t *testing.T) *stage.Stage {
	node := stage.New(t)
	// The checkout's daemon must also clean up after containers that the last one began.
	t.Cleanup(func() { stage.ExpectNoLeaks(t) })
	assert.Must(t, testenv.Registry.Start(t.Context()))
	assert.Must(t, testenv.ApplyManifestsOf(t.Context(), r.source, r.bundle))
	flags := append(r.setEveryKey(t), "--registry-files="+testenv.RegistryDir)
	assert.Must(t, testenv.Install(t.Context(), r.bundle, flags...))
	t.Setenv("PATH", "/opt/rekindle/current/bin:"+os.Getenv("PATH"))
	return node
}

// setEveryKey returns the installer's flags that spell out each documented key of the node's config.
// A daemon does not start with a key that it does not know.
func (r release) setEveryKey(t *testing.T) (flags []string) {
	var present map[string]any
	assert.Must(t, toml.Unmarshal([]byte(readFile(t, config.Path)), &present))
	chosen := map[string]string{
		"node_name":       testenv.NodeName,
		"metrics_address": metricsAddress,
		"registry":        testenv.RegistryRepository,
		"registry_mirror": testenv.RegistryRepository,
	}
	for _, row := range r.table(t, "reference.md", "Key") {
		key := unquote(row[0])
		value := unquote(row[1])
		if choice, ok := chosen[key]; ok {
			value = choice
		} else if kept, ok := present[key]; ok {
			value = fmt.Sprint(kept)
		}
		flags = append(flags, "--set="+key+"="+value)
	}
	return flags
}

// table returns the rows of a page's table, which is named by its first heading.
func (r release) table(t *testing.T, page, heading string) (rows [][]string) {
	t.Helper()
	_, rest, found := strings.Cut(readFile(t, filepath.Join(r.source, "docs", page)), "\n| "+heading+" |")
	if !found {
		t.Fatalf("the last release's %s has no table %q", page, heading)
	}
	table, _, _ := strings.Cut(rest, "\n\n")
	for _, line := range strings.Split(strings.TrimSpace(table), "\n")[2:] {
		rows = append(rows, strings.Split(strings.Trim(line, "| "), " | "))
	}
	return rows
}

// firstColumn returns that of a table, as one text.
func (r release) firstColumn(t *testing.T, page, heading string) (column string) {
	t.Helper()
	for _, row := range r.table(t, page, heading) {
		column += row[0] + "\n"
	}
	return column
}

func unquote(code string) string { return strings.Trim(code, "`") }

func rekindle(t *testing.T, args ...string) string {
	t.Helper()
	return output(t, "rekindle", args...)
}

// output returns the standard output of a command that must succeed.
func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	var progress strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &progress
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", program, args, err, out, &progress)
	}
	return string(out)
}
