package criu

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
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

// Usable is Version with an error for a CRIU that is too old.
func Usable(ctx context.Context, path string) (string, error) {
	version, err := Version(ctx, path)
	if err != nil {
		return "", err
	}
	numbers := make([]int, 2)
	_, _ = fmt.Sscanf(version, "%d.%d", &numbers[0], &numbers[1]) // what is missing counts as 0
	if slices.Compare(numbers, []int{4, 2}) < 0 {
		return version, fmt.Errorf("%s is CRIU %.40s, and Rekindle needs 4.2 or later", path, version)
	}
	return version, nil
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
