package upgrade_test

import (
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

func TestCommandsAndFlagsAreKept(t *testing.T) {
	last := lastRelease(t)
	current := release{bundle: testenv.Bundle()}
	expectCommandKept(t, last, current, nil)
	for _, name := range []string{"rekindled", "rekindle-controller"} {
		expectListKept(t, name, flagsInHelp(t, last.program(name)), flagsInHelp(t, current.program(name)))
	}
}

// expectCommandKept compares a command of rekindle, and all below it.
func expectCommandKept(t *testing.T, last, current release, command []string) {
	name := strings.Join(append([]string{"rekindle"}, command...), " ")
	// The help has the defaults, and only the completion has kubectl's flags.
	flags := func(r release) []string {
		return append(flagsInHelp(t, r.program("rekindle"), command...), r.complete(t, command, "-")...)
	}
	expectListKept(t, name, flags(last), flags(current))

	subcommands := last.subcommands(t, command)
	if len(subcommands) == 0 {
		return
	}
	expectListKept(t, name, subcommands, current.subcommands(t, command))
	for _, subcommand := range subcommands {
		expectCommandKept(t, last, current, append(slices.Clone(command), subcommand))
	}
}

func (r release) subcommands(t *testing.T, command []string) []string {
	help := output(t, r.program("rekindle"), append(slices.Clone(command), "--help")...)
	if !strings.Contains(help, "[command]") {
		return nil
	}
	return r.complete(t, command, "")
}

// complete returns what a shell would propose after the command.
func (r release) complete(t *testing.T, command []string, prefix string) (words []string) {
	args := slices.Concat([]string{"__completeNoDesc"}, command, []string{prefix})
	proposals := strings.Fields(output(t, r.program("rekindle"), args...))
	return slices.DeleteFunc(proposals, func(word string) bool { return strings.HasPrefix(word, ":") })
}

var flagInHelp = regexp.MustCompile(`(?m)^ +((?:-\w, )?--?[\w-]+).*?( \(default [^)]*\))?$`)

// flagsInHelp lists the flags that a help text shows, each with its default.
func flagsInHelp(t *testing.T, program string, command ...string) (flags []string) {
	help, err := exec.CommandContext(t.Context(), program, append(slices.Clone(command), "-h")...).CombinedOutput()
	assert.Must(t, err)
	for _, match := range flagInHelp.FindAllStringSubmatch(string(help), -1) {
		flags = append(flags, match[1]+match[2])
	}
	return flags
}

func expectListKept(t *testing.T, what string, before, after []string) {
	t.Helper()
	if len(before) == 0 {
		t.Errorf("%s: the last release printed nothing to compare with", what)
	}
	for _, item := range before {
		if !slices.Contains(after, item) {
			t.Errorf("%s has lost %q, and has %q", what, item, after)
		}
	}
}

func TestChartValuesAreKept(t *testing.T) {
	const values = "install/chart/values.yaml"
	before := readFile(t, filepath.Join(lastRelease(t).source, values))
	expectKept(t, values, before, readFile(t, filepath.Join("../..", values)))
}

// everySetting has each setting, handler and pacing field of the last release, for containers that are not run.
const everySetting = `
- name: main
  checkpointReadinessProbe:
    httpGet: {path: /warm, port: http}
    initialDelaySeconds: 1
    periodSeconds: 2
    timeoutSeconds: 3
    successThreshold: 2
  lifecycle:
    preCheckpoint: {httpPost: {path: /pause, port: 8080}}
    postCheckpoint: {file: {path: /snapshot-control/resume}}
    postRestore: {signal: {name: usr1, process: server}}
  onRestoreFailure: Fail
  memory: Copy
  perPodEnv: [POD_NAME]
  maxAge: 1d12h
  checkpointTimeoutSeconds: 86400
  restoreTimeoutSeconds: "115"
- name: proxy
  checkpointReadinessProbe: {tcpSocket: {port: 8081}}
  lifecycle: {post_restore: {exec: {command: [renew]}}}
`

// annotations runs a pod that has each documented one, and has explain read each documented setting.
func (r release) annotations(t *testing.T, awaitUpgrade func()) {
	s := kube.NewSpace(t)
	for _, heading := range []string{"Field | Default", "Handler", "Field | In"} {
		for _, setting := range strings.Fields(r.firstColumn(t, "reference.md", heading)) {
			if !strings.Contains(everySetting, unquote(setting)+":") {
				t.Errorf("everySetting lacks %s", setting)
			}
		}
	}
	unrun := kube.Template()
	unrun.Annotations[kube.ContainersKey] = everySetting
	unrun.Spec.Containers = append(unrun.Spec.Containers, kube.Puppet("proxy", 8081))
	explain := []string{"explain", "-f", deploymentFile(t, unrun), "-o", "json"}
	before := rekindle(t, explain...)

	template := kube.Template(kube.WarmProbe)
	template.Annotations["rekindle.dev/checkpoint"] = "named"
	template.Annotations["rekindle.dev/restore-from"] = "missing/main"
	template.Annotations["rekindle.dev/lifecycle"] = "default"
	template.Annotations["rekindle.dev/revision"] = "1"
	for _, key := range strings.Fields(r.firstColumn(t, "reference.md", "Annotation")) {
		if _, ok := template.Annotations[unquote(key)]; !ok {
			t.Errorf("the pod lacks %s", key)
		}
	}

	awaitUpgrade()
	expectKept(t, "explain", before, rekindle(t, explain...))
	source := s.Run(template).Expect(kube.Restored, "False", "NoSnapshot").Captured()
	assert.Equal(t, "the snapshot's name", onlySnapshot(t, s).Name, "named")
	delete(template.Annotations, "rekindle.dev/checkpoint")
	assert.Equal(t, "the clone's token", s.Run(template).Restored().Token(), source.Token())
	template.Annotations["rekindle.dev/revision"] = "2"
	assert.Equal(t, "whether another revision is a clone", s.Run(template).Captured().Token() == source.Token(), false)
}

// metrics comes after the scenarios, because a counter with labels shows only once it has counted.
func (r release) metrics(t *testing.T) {
	response, err := http.Get("http://" + metricsAddress + "/metrics")
	assert.Must(t, err)
	defer response.Body.Close()
	served, err := io.ReadAll(response.Body)
	assert.Must(t, err)
	for _, row := range r.table(t, "reference.md", "Metric") {
		name := unquote(row[0])
		kind, label, labelled := strings.Cut(row[1], ", by ")
		lines := []string{"# TYPE " + name + " " + kind + "\n"}
		if labelled {
			lines = append(lines, name+"{"+unquote(label)+"=")
		}
		for _, line := range lines {
			if !strings.Contains(string(served), "\n"+line) {
				t.Errorf("the metrics lack %q", line)
			}
		}
	}
}
