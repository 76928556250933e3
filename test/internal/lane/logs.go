package lane

import (
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/test/internal/cache"
	"github.com/rekindle-dev/rekindle/test/internal/machine"
)

// keepLogs saves a failed run's logs in place of the lane's last, and says where.
func keepLogs(m machine.Machine, lane Lane) string {
	dir, err := copyLogs(m, lane)
	if err != nil {
		return "the services' logs could not be kept: " + err.Error()
	}
	return "the services' logs are in " + dir
}

func copyLogs(m machine.Machine, lane Lane) (string, error) {
	parent, err := cache.Dir("logs")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(parent, string(lane))
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	return dir, os.CopyFS(dir, os.DirFS(m.Logs()))
}
