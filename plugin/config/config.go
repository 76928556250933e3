// Package config reads the node's configuration file, which all of Rekindle's commands share.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2"

	"github.com/rekindle-dev/rekindle/internal/disk"
)

// Path is where the file is. It is fixed, because containerd passes no flags to the runtime.
const Path = "/etc/rekindle/config.toml"

// DefaultRegistryDir is where the chart puts the files.
const DefaultRegistryDir = "/etc/rekindle/registry"

// Config is the content of the file.
type Config struct {
	// Disabled turns capture and restore off.
	Disabled bool `toml:"disabled"`
	// Runtime is the OCI runtime to wrap, as a path or a name on PATH.
	Runtime string `toml:"runtime"`
	// CRIU is the path of a program named criu, or that name alone.
	CRIU             string `toml:"criu"`
	StoreDir         string `toml:"store_dir"`
	StateDir         string `toml:"state_dir"`
	ContainerdSocket string `toml:"containerd_socket"`
	NRISocket        string `toml:"nri_socket"`
	// Kubeconfig is the kubelet's. Without it the daemon does not talk to an API server.
	Kubeconfig string `toml:"kubeconfig"`
	// NodeName defaults to the hostname, as the kubelet's does.
	NodeName string `toml:"node_name"`
	// MetricsAddress is where Prometheus metrics are served. Empty turns them off.
	MetricsAddress string `toml:"metrics_address"`
	// StoreQuotaMiB bounds the snapshots together.
	StoreQuotaMiB int64 `toml:"store_quota_mib"`
	// MinFreePercent of the store's disk is never taken for a snapshot.
	MinFreePercent int64 `toml:"min_free_percent"`

	// Registry is the repository through which nodes share snapshots. Without it they stay local.
	Registry string `toml:"registry"`
	// RegistryMirror is asked for chunks first.
	RegistryMirror string `toml:"registry_mirror"`
	// RegistryDir holds the files keys, config.json and ca.crt.
	RegistryDir string `toml:"registry_dir"`
	// RegistryExpiryHours is how long an automatic snapshot stays in the registry.
	RegistryExpiryHours int64 `toml:"registry_expiry_hours"`
	// HTTPSProxy and NoProxy are HTTPS_PROXY and NO_PROXY, for the registry and its credential helpers alone.
	HTTPSProxy string `toml:"https_proxy"`
	NoProxy    string `toml:"no_proxy"`
	// CredentialProviderConfig and CredentialProviderBinDir are kubelet's, whose providers then serve the registry too.
	CredentialProviderConfig string `toml:"credential_provider_config"`
	CredentialProviderBinDir string `toml:"credential_provider_bin_dir"`
}

func defaults() Config {
	return Config{
		Runtime:          "runc",
		CRIU:             "criu",
		StoreDir:         "/var/lib/rekindle",
		StateDir:         "/run/rekindle",
		ContainerdSocket: "/run/containerd/containerd.sock",
		NRISocket:        "/var/run/nri/nri.sock",
		StoreQuotaMiB:    50 << 10,
		MinFreePercent:   20, // kubelet evicts pods below 15% free on the image disk

		RegistryDir:         DefaultRegistryDir,
		RegistryExpiryHours: 7 * 24,
	}
}

// Load reads the file at path; a missing file means the defaults. With an error it still returns
// what it could read, because the runtime must go on serving containers.
func Load(path string) (Config, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return defaults(), err
	}
	return Parse(path, data)
}

// Parse is Load for content that has been read.
func Parse(path string, data []byte) (cfg Config, err error) {
	cfg = defaults()
	err = cfg.decode(bytes.TrimPrefix(data, []byte("\ufeff")))
	if err == nil {
		err = cfg.check()
	}
	if cfg.checkRuntime() != nil {
		cfg.Runtime = defaults().Runtime
	}
	if err != nil {
		return cfg, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, nil
}

// Node returns the name of the Node, which kubelet too trims and puts in lower case.
func (c Config) Node() string {
	hostname, _ := os.Hostname() // it does not fail on Linux
	return strings.ToLower(cmp.Or(strings.TrimSpace(c.NodeName), hostname))
}

// RegistryKeys is the path of the cluster's keys.
func (c Config) RegistryKeys() string { return filepath.Join(c.RegistryDir, "keys") }

func (c *Config) decode(data []byte) error {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return errors.New("the file is in UTF-16; save it as UTF-8")
	}
	err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(c)
	if err != nil {
		// The decoder stops at a bad line, and the runtime may be named below it.
		for line := range bytes.Lines(data) {
			_ = toml.Unmarshal(line, c)
		}
	}
	if err == nil {
		err = checkCase(data)
	}
	err = explain(err, data)
	// The decoder's messages quote keys as they are, line breaks too.
	if err != nil && strings.ContainsFunc(err.Error(), unicode.IsControl) {
		return errors.New(strconv.Quote(err.Error()))
	}
	return err
}

// checkCase is needed because the decoder ignores a key's case, and so would let one spelling overrule another unseen.
func checkCase(data []byte) error {
	var keys map[string]any
	_ = toml.Unmarshal(data, &keys) // it has been decoded
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if lower := strings.ToLower(key); key != lower {
			return fmt.Errorf("unknown key %.64q; write %q", key, lower)
		}
	}
	return nil
}

func explain(err error, data []byte) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		first := unknown.Errors[0]
		line, _ := first.Position()
		return fmt.Errorf("line %d: unknown key %.64q; remove it or correct its spelling", line, strings.Join(first.Key(), "."))
	}
	if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := malformed.Position()
		if hasNoBreakSpace(data, line, column) {
			return fmt.Errorf("line %d has a no-break space, as text from a web page may; type a space in its place", line)
		}
		if strings.Contains(err.Error(), "cannot decode TOML") { // and goes on to name Go's types
			return fmt.Errorf("line %d: %.64s has the wrong type; "+
				"put text in quotes, and write a whole number, true or false without quotes or a unit", line,
				strings.Join(malformed.Key(), "."))
		}
		return fmt.Errorf(`line %d: %.200s; write key = "text" or key = number, in UTF-8`, line, err.Error())
	}
	return err
}

func hasNoBreakSpace(data []byte, line, column int) bool {
	lines := bytes.Split(data, []byte("\n"))
	if line < 1 || line > len(lines) || column < 1 || column > len(lines[line-1]) {
		return false
	}
	return bytes.HasPrefix(lines[line-1][column-1:], []byte("\u00a0"))
}

func (c Config) checkRuntime() error {
	name := filepath.Base(c.Runtime)
	switch {
	case name == "rekindle-runtime":
		return fmt.Errorf("runtime is %.200q, which would call itself for ever; give the runtime to wrap, such as runc", c.Runtime)
	case name != c.Runtime && !filepath.IsAbs(c.Runtime):
		return fmt.Errorf("runtime is %.200q; give an absolute path or a name on PATH", c.Runtime)
	}
	return nil
}

func (c Config) check() error {
	if err := c.checkRuntime(); err != nil {
		return err
	}
	paths := []struct{ key, value, bare string }{
		{"criu", c.CRIU, "criu"},
		{"store_dir", c.StoreDir, "/"},
		{"state_dir", c.StateDir, "/"},
		{"containerd_socket", c.ContainerdSocket, "/"},
		{"nri_socket", c.NRISocket, "/"},
		{"registry_dir", c.RegistryDir, "/"},
		{"kubeconfig", c.Kubeconfig, ""},
		{"credential_provider_config", c.CredentialProviderConfig, ""},
		{"credential_provider_bin_dir", c.CredentialProviderBinDir, ""},
	}
	for _, p := range paths {
		if !filepath.IsAbs(p.value) && p.value != p.bare {
			return fmt.Errorf("%s is %.200q; give an absolute path", p.key, p.value)
		}
		if filepath.Clean(p.value) == "/" {
			return fmt.Errorf("%s is %.200q; give a path below it", p.key, p.value)
		}
	}
	_, port, _ := net.SplitHostPort(c.MetricsAddress) // empty on any error
	_, err := strconv.ParseUint(port, 10, 16)
	if err != nil && c.MetricsAddress != "" {
		return fmt.Errorf(`metrics_address is %.200q; give a host and a port, such as "127.0.0.1:9464"`, c.MetricsAddress)
	}
	switch {
	case filepath.Base(c.CRIU) != "criu":
		return fmt.Errorf("criu is %.200q, but runc looks for a program named criu; give the path of one, or of a link to it",
			c.CRIU)
	case disk.Contains(c.StoreDir, c.StateDir) || disk.Contains(c.StateDir, c.StoreDir):
		return errors.New("store_dir and state_dir are the same, or one is in the other; " +
			"put store_dir on a disk and state_dir under /run")
	case c.NodeName != "" && strings.Trim(c.Node(), "abcdefghijklmnopqrstuvwxyz0123456789-.") != "":
		return fmt.Errorf("node_name is %.200q, which no Node can be called; give the name that `kubectl get nodes` shows",
			c.NodeName)
	case c.StoreQuotaMiB < 1 || c.StoreQuotaMiB > 1<<40:
		return fmt.Errorf("store_quota_mib is %d; give a positive number of mebibytes", c.StoreQuotaMiB)
	case c.MinFreePercent < 0 || c.MinFreePercent > 99:
		return fmt.Errorf("min_free_percent is %d; give a number from 0 to 99", c.MinFreePercent)
	}
	return c.checkRegistry()
}

// repository has a host, told from a path by a dot or a port as Docker does, and the specification's grammar for a name.
// It is compiled only where it is needed, because the runtime starts for every call of runc.
const repository = `^(https?://)?(localhost|[\w.-]+\.[\w-]+|([\w.-]+|\[[\w:.]+\]):\d+)(/[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*)+$`

func (c Config) checkRegistry() error {
	for _, r := range []struct{ key, value string }{{"registry", c.Registry}, {"registry_mirror", c.RegistryMirror}} {
		if r.value != "" && !regexp.MustCompile(repository).MatchString(r.value) {
			return fmt.Errorf(`%s is not a repository; `+
				`give a host and a path in lower case, with no tag and no password, such as "registry.example/rekindle/snapshots"`, r.key)
		}
	}
	switch {
	case c.Registry == "" && c.RegistryMirror != "":
		return errors.New("registry_mirror is set without registry; set that too")
	case c.RegistryExpiryHours < 1 || c.RegistryExpiryHours > 1<<20:
		return fmt.Errorf("registry_expiry_hours is %d; give a positive number of hours", c.RegistryExpiryHours)
	case (c.CredentialProviderConfig == "") != (c.CredentialProviderBinDir == ""):
		return errors.New("only one of credential_provider_config and credential_provider_bin_dir is set; " +
			"set both, to the values of kubelet's --image-credential-provider-config and --image-credential-provider-bin-dir")
	}
	return c.checkProxy()
}

// checkProxy never quotes the address, which may hold a password.
func (c Config) checkProxy() error {
	if c.HTTPSProxy == "" && c.NoProxy != "" {
		return errors.New("no_proxy is set without https_proxy; set that too")
	}
	if c.HTTPSProxy == "" {
		return nil
	}
	if strings.Contains(c.HTTPSProxy, "@") {
		return errors.New("https_proxy has an account, and this file is no secret; " +
			"put the account into the registry's config.json, under the proxy's host and port")
	}
	address, err := url.Parse(c.HTTPSProxy)
	if err != nil || address.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5"}, address.Scheme) {
		return errors.New(`https_proxy is not a proxy's URL; give one such as "http://proxy.example:3128"`)
	}
	if strings.ContainsFunc(c.NoProxy, unicode.IsControl) {
		return errors.New("no_proxy has a line break or another control character; put commas between its hosts")
	}
	return nil
}
