package criu

import (
	"context"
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
