// Package debian unpacks Debian packages into a folder, and leaves the host's
// own packages and apt state as they are.
package debian

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rekindle-dev/rekindle/test/internal/command"
)

const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// A Selection is a set of packages, with all that they depend on.
type Selection struct {
	Suite string
	// Arch is empty for the machine's own.
	Arch string
	// Packages are written as in a Depends field: "criu (>= 4.2)".
	Packages []string
	// Backports are those of Packages that come from whichever of Suite and
	// BackportSuites has the newest version.
	Backports      []string
	BackportSuites []string
}

// String lists every field, for use in a cache key.
func (s Selection) String() string {
	return fmt.Sprint(s.Suite+s.Arch, s.Packages, s.Backports, s.BackportSuites)
}

// Unpack downloads the packages by way of scratch, with their signatures
// checked, and extracts them under root. No install script runs.
func (s Selection) Unpack(ctx context.Context, root, scratch string) error {
	config, err := s.configureApt(ctx, scratch)
	if err != nil {
		return err
	}
	for _, args := range [][]string{
		{"update", "--error-on=any"},
		append([]string{"satisfy", "--download-only", "--yes"}, s.Packages...),
	} {
		if err := command.Run(command.New(ctx, "apt-get", append([]string{"-qq", "-c", config}, args...)...)); err != nil {
			return err
		}
	}
	for _, archive := range Archives(scratch) {
		if err := command.Run(command.New(ctx, "dpkg-deb", "--extract", archive, root)); err != nil {
			return err
		}
	}
	return nil
}

// Archives lists the packages that Unpack has downloaded.
func Archives(scratch string) []string {
	archives, _ := filepath.Glob(filepath.Join(scratch, "archives", "*.deb")) // the pattern is valid
	return archives
}

// aptConfig is read after the host's own, so that proxy settings still hold
// while hooks that would write to the host are dropped.
const aptConfig = `
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Default-Release;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear APT::Architectures;
Acquire::Languages "none";
Acquire::Retries "3";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Debug::NoLocking "true";
Dir::Cache "{dir}";
Dir::Cache::archives "{dir}/archives";
Dir::Log "{dir}";
Dir::State "{dir}";
Dir::State::lists "{dir}/lists";
Dir::State::status "/dev/null";
Dir::Etc::sourcelist "{dir}/sources.list";
Dir::Etc::sourceparts "{dir}/none";
Dir::Etc::preferences "{dir}/preferences";
Dir::Etc::preferencesparts "{dir}/none";
`

func (s Selection) configureApt(ctx context.Context, dir string) (config string, err error) {
	mirror, err := findMirror(ctx)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(keyring); err != nil {
		return "", fmt.Errorf("install the package debian-archive-keyring: %w", err)
	}
	for _, sub := range []string{"lists/partial", "archives/partial", "none"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o755); err != nil {
			return "", err
		}
	}

	var sources, preferences strings.Builder
	for _, suite := range append([]string{s.Suite}, s.BackportSuites...) {
		fmt.Fprintf(&sources, "deb [signed-by=%s] %s %s main\n", keyring, mirror, suite)
	}
	fmt.Fprintf(&preferences, "Package: *\nPin: release n=%s\nPin-Priority: 900\n\n", s.Suite)
	for _, name := range s.Backports {
		fmt.Fprintf(&preferences, "Package: %s\nPin: version *\nPin-Priority: 900\n\n", name)
	}
	settings := strings.ReplaceAll(aptConfig, "{dir}", dir)
	if s.Arch != "" {
		settings += fmt.Sprintf("APT::Architecture %q;\nAPT::Architectures { %[1]q; };\n", s.Arch)
	}
	for name, content := range map[string]string{
		"sources.list": sources.String(),
		"preferences":  preferences.String(),
		"apt.conf":     settings,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, "apt.conf"), nil
}
