package criu

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// Version asks the CRIU at path for its version, such as "4.2.1".
func Version(ctx context.Context, path string) (string, error) {
	out, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("run %s --version: %w", path, err)
	}
	first, _, _ := strings.Cut(string(out), "\n")
	return strings.TrimPrefix(first, "Version: "), nil
}

// VersionReply returns the variable that lets the launcher of Rekindle's own CRIU answer a request for its version, without
// starting it. That is the encoded criu_resp, as a format for printf. For a version that it cannot read, the value is empty.
func VersionReply(version string) string {
	const name, typeVersion = "REKINDLE_CRIU_REPLY=", 10
	var major, minor, sublevel int8
	if read, _ := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &sublevel); read < 2 {
		return name
	}
	// Each number takes two bytes, so that none is a line break, at which bash would end the message.
	field := func(number int, value int8) string { return fmt.Sprintf(`\%03o\%03o\000`, number<<3, byte(value)|0x80) }
	const beginVersion = `\122\011` // field 10, of 9 bytes
	return name + field(1, typeVersion) + field(2, 1) + beginVersion + field(1, major) + field(2, minor) + field(4, sublevel)
}

// CheckTools looks for the programs that CRIU runs for each tmpfs.
func CheckTools(ctx context.Context) error {
	tar, err := exec.CommandContext(ctx, "tar", "--version").Output()
	_, gzipErr := exec.LookPath("gzip")
	if err != nil || gzipErr != nil || !strings.Contains(string(tar), "GNU tar") {
		return errors.New("CRIU needs GNU tar and gzip")
	}
	return nil
}

// CheckKernel asks the CRIU at path whether the kernel has what it cannot do without.
func CheckKernel(ctx context.Context, path string) error {
	out, err := exec.CommandContext(ctx, path, "check", "--no-default-config").CombinedOutput()
	if err != nil {
		oneLine := strings.Join(strings.Fields(string(out)), " ")
		return fmt.Errorf("this kernel cannot checkpoint: criu check: %w: %.500s", err, oneLine)
	}
	return nil
}
