package install

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-dev/rekindle/install/internal/change"
	"github.com/rekindle-dev/rekindle/install/internal/containerd"
	"github.com/rekindle-dev/rekindle/install/internal/host"
	"github.com/rekindle-dev/rekindle/install/internal/tomledit"
	"github.com/rekindle-dev/rekindle/plugin/config"
)

const settingsHeading = "# Rekindle's settings for this node. Yours are kept by `rekindle install`. Restart rekindled after a change.\n"

// On whose behalf a key of the daemon's config was set. The installer's own are worked out anew each time.
const (
	byInstaller = "installer"
	byFlag      = "flag"
	byChart     = "chart"
)

// settings is the daemon's config in a set of changes.
type settings struct{ change.Editor }

func (s *settings) takeBack(by string) error {
	return s.Revert(func(e change.Edit) bool { return e.By == by })
}

// give sets a key, whatever it was before.
func (s *settings) give(setting, by string) error {
	name, value, _ := strings.Cut(setting, "=")
	key := tomledit.Key{strings.TrimSpace(name)}
	raw, err := typed(key[0], strings.TrimSpace(value))
	if err != nil || !strings.Contains(setting, "=") {
		return fmt.Errorf("--set %q: %w", setting, cmp.Or(err, errors.New("write key=value")))
	}
	if err := s.Revert(func(e change.Edit) bool { return slices.Equal(e.Key, key) && e.By == by }); err != nil {
		return err
	}
	s.Create(config.Path, settingsHeading)
	return s.Make(change.Edit{File: config.Path, Key: key, Now: raw, By: by})
}

// typed writes a value in TOML, as the key's type asks.
func typed(key, value string) (string, error) {
	var known []string
	for field := range reflect.TypeFor[config.Config]().Fields() {
		if known = append(known, field.Tag.Get("toml")); field.Tag.Get("toml") != key {
			continue
		}
		switch field.Type.Kind() {
		case reflect.String:
			if unquoted, err := strconv.Unquote(value); err == nil && strings.HasPrefix(value, `"`) {
				value = unquoted
			}
			return tomledit.Quote(value), nil
		case reflect.Bool:
			on, err := strconv.ParseBool(value)
			if err != nil {
				return "", errors.New("give true or false")
			}
			return strconv.FormatBool(on), nil
		default:
			number, err := strconv.ParseInt(value, 10, 64)
			if err != nil {
				return "", errors.New("give a whole number, without a unit")
			}
			return strconv.FormatInt(number, 10), nil
		}
	}
	return "", fmt.Errorf("there is no such key; use one of %s", strings.Join(known, ", "))
}

// has reports false too for a file that cannot be read, which load reports.
func (s *settings) has(key string) bool {
	doc, err := s.Open(config.Path)
	return err == nil && doc.Values[key] != nil
}

// suggest sets a key that nobody else has. An empty value is none.
func (s *settings) suggest(key, value string) error {
	if value == "" || s.has(key) {
		return nil
	}
	return s.give(key+"="+value, byInstaller)
}

func (s *settings) load() (config.Config, error) {
	doc, err := s.Open(config.Path)
	if err != nil {
		return config.Config{}, err
	}
	return config.Parse(config.Path, doc.Bytes())
}

// suggestSettings fills in what the node itself tells.
func (j *job) suggestSettings(r release, facts containerd.Facts) error {
	socket := cmp.Or(facts.Socket, j.layout.Socket)
	kubeconfig, nodeName := j.kubeletIdentity()
	criu := j.prefix().current(bundledCRIU)
	if j.containerd != nil {
		socket = j.containerd.Socket
	}
	if r.criu == "" && !j.settings.has("criu") {
		if criu = j.findCRIU(); criu == "" {
			return errors.New("no CRIU was found; install from the bundle, which has its own, or name CRIU 4.2 or later with --criu")
		}
	}
	return errors.Join(
		j.settings.suggest("runtime", cmp.Or(facts.Runtime, "runc")),
		j.settings.suggest("criu", criu),
		j.settings.suggest("containerd_socket", socket),
		j.settings.suggest("nri_socket", facts.NRISocket),
		j.settings.suggest("kubeconfig", kubeconfig),
		j.settings.suggest("node_name", nodeName),
	)
}

var programDirs = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/opt/bin"}

func (j *job) findProgram(name string) string {
	for _, dir := range programDirs {
		if path := filepath.Join(dir, name); j.files.Exists(path) {
			return path
		}
	}
	return ""
}

func (j *job) findCRIU() string {
	if path, err := exec.LookPath("criu"); err == nil && j.Root == "" {
		return path
	}
	return j.findProgram("criu")
}

// kubeletIdentity asks a running kubelet, and else goes by the usual places. Both may be empty.
func (j *job) kubeletIdentity() (kubeconfig, nodeName string) {
	if j.Root == "" {
		if kubelet, runs := host.Kubelet(); runs && filepath.IsAbs(kubelet.Flag("kubeconfig")) {
			return kubelet.Flag("kubeconfig"), strings.ToLower(strings.TrimSpace(kubelet.Flag("hostname-override")))
		}
	}
	const kubeadm, others = "/etc/kubernetes/kubelet.conf", "/var/lib/kubelet/kubeconfig"
	switch {
	case j.layout.Kubeconfig != "":
		return j.layout.Kubeconfig, ""
	case j.files.Exists(kubeadm):
		return kubeadm, ""
	case j.files.Exists(others):
		return others, ""
	case j.findProgram("kubeadm") != "":
		return kubeadm, "" // which appears when the node joins
	}
	return "", ""
}
