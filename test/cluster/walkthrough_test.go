package cluster_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

// A step is a command of the page, with the output that the page shows.
type step struct {
	command string
	shown   []string
}

func readSteps(t *testing.T, page string) (steps []step) {
	text, err := os.ReadFile(page)
	assert.Must(t, err)
	for _, block := range regexp.MustCompile("(?ms)^```(sh|console)\n(.*?)^```$").FindAllStringSubmatch(string(text), -1) {
		if block[1] == "sh" {
			steps = append(steps, step{command: block[2]})
			continue
		}
		for line := range strings.Lines(block[2]) {
			if command, isCommand := strings.CutPrefix(line, "$ "); isCommand {
				steps = append(steps, step{command: command})
			} else if line != "...\n" {
				steps[len(steps)-1].shown = append(steps[len(steps)-1].shown, line)
			}
		}
	}
	return steps
}

// varying matches what differs from run to run: a pod's name, an ID, a time, and a size.
var varying = regexp.MustCompile(`model-\w+-\w{5}|\b[0-9a-f]{16}\b|20\d\d-\S+Z|-?[\d.]+m?s\b|\d+ MiB|\d+\.\d+/\d+`)

func shapeOf(line string) string {
	return strings.Join(strings.Fields(varying.ReplaceAllString(line, "*")), " ")
}

func (s step) check(output string) error {
	var shapes []string
	for line := range strings.Lines(output) {
		shapes = append(shapes, shapeOf(line))
	}
	for _, line := range s.shown {
		if !slices.Contains(shapes, shapeOf(line)) {
			return fmt.Errorf("%slacks %q:\n%s", s.command, line, output)
		}
	}
	return nil
}

// The node has Rekindle already, so the chart finds nothing to change there. The VM lane installs it on a bare node.
func TestWalkThrough(t *testing.T) {
	s := kube.NewSpace(t)
	chart, err := testenv.Chart(t.Context(), testenv.Version)
	assert.Must(t, err)
	run := func(ctx context.Context, script string) (string, error) {
		cmd := exec.CommandContext(ctx, "bash", "-eo", "pipefail", "-c", script)
		cmd.Env = append(cmd.Environ(), "CHART="+chart, "REGISTRY="+path.Dir(testenv.ImageRepository),
			"MODEL_IMAGE="+testenv.WorkloadsImage, "HELM_CACHE_HOME="+t.TempDir())
		cmd.Dir = t.TempDir()
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	t.Cleanup(func() {
		const undo = "kubectl delete namespace shop --ignore-not-found; helm uninstall rekindle -n rekindle-system --no-hooks --wait"
		if output, err := run(context.Background(), undo); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
		assert.Must(t, testenv.ApplyManifests(context.Background()))
	})
	onlyReads := regexp.MustCompile(`^kubectl (get|logs|rekindle (explain|status|list)) `)
	for _, step := range readSteps(t, "../../docs/walkthrough.md") {
		try := func() error {
			output, err := run(t.Context(), step.command)
			if err != nil {
				return fmt.Errorf("%s%w\n%s", step.command, err, output)
			}
			t.Logf("$ %s%s", step.command, output)
			return step.check(output)
		}
		if onlyReads.MatchString(step.command) {
			s.Eventually("the page's output", try)
		} else {
			assert.Must(t, try())
		}
	}
}
