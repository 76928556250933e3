package record

import (
	"path/filepath"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// FetchPath takes a POST of a FetchRequest. The answer's headers come when the registry has been asked, and its body, a
// FetchResult, when the download has ended. Hanging up does not stop the download.
const FetchPath = "/v1/fetch"

// FetchWarmUpHeader is set if a download is under way. It has the length of the cold start that the snapshot has recorded.
const FetchWarmUpHeader = "Rekindle-Warm-Up"

// FetchSocket is where a runtime asks the daemon for a snapshot from the registry, or about kept state, in HTTP.
func (r Root) FetchSocket() string { return filepath.Join(string(r), "fetch.sock") }

// FetchRequest is for the snapshot that fits a container with a plan.
type FetchRequest struct {
	ContainerID string `json:"containerID"`
	// Found is the result so far, which describes the container.
	Found Result `json:"found"`
}

// FetchResult has no failure if the store has all that the registry could give it.
type FetchResult struct {
	Failure *reason.Outcome `json:"failure,omitempty"`
	// Problem is set if the failure lies with the snapshots, and not with the registry.
	Problem snapshot.Problem `json:"problem,omitempty"`
}
