package record

import (
	"path/filepath"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// FetchSocket is where a runtime asks the daemon for a snapshot from the registry. It sends one
// FetchRequest, and gets FetchNews until one is Final. Hanging up does not stop the download.
func (s Root) FetchSocket() string { return filepath.Join(string(s), "fetch.sock") }

// FetchRequest is for the snapshot that fits a container with a plan.
type FetchRequest struct {
	ContainerID string `json:"containerID"`
	// Found is the result so far, which describes the container.
	Found Result `json:"found"`
}

// FetchNews says that a download is under way, or else how the matter has ended.
type FetchNews struct {
	// WarmUp is the cold start that the snapshot has recorded.
	WarmUp  time.Duration   `json:"warmUp,omitempty"`
	Final   bool            `json:"final,omitempty"`
	Failure *reason.Outcome `json:"failure,omitempty"`
}
