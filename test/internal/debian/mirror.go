package debian

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/test/internal/command"
)

// findMirror returns the Debian archive that this machine already uses.
func findMirror(ctx context.Context) (string, error) {
	if mirror := os.Getenv("REKINDLE_DEBIAN_MIRROR"); mirror != "" {
		return mirror, nil
	}
	// Without --no-release-info, apt lists only sources that it has updated.
	list := command.New(ctx, "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(COMPONENT)")
	sources, err := command.Output(list)
	if err != nil {
		return "", fmt.Errorf("reading apt's sources: %w", err)
	}
	return pickMirror(sources)
}

// pickMirror tells Debian's archive from vendors' by its folder and component.
func pickMirror(sources string) (string, error) {
	for line := range strings.Lines(sources) {
		uri, component, _ := strings.Cut(strings.TrimSpace(line), " ")
		// Cloud images name a file that lists mirrors.
		if component == "main" && slices.Contains([]string{"debian", "debian.list"}, path.Base(uri)) {
			return strings.TrimSuffix(uri, "/"), nil
		}
	}
	return "", errors.New("apt's sources name no Debian mirror: set REKINDLE_DEBIAN_MIRROR to the URL of one")
}
