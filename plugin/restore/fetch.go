package restore

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

const lookUpLimit = 2 * time.Second

var errDaemonAway = reason.RegistryUnavailable.Because(
	"rekindled, which fetches from the registry, does not answer; check that it runs, and is of the runtime's release")

// awaitFetch asks the daemon for a snapshot. It returns nil once the store has all that the registry could give it.
func awaitFetch(c container) error {
	// A quarter is left for the restore, so that running out of time is not held against the snapshot.
	latest := c.began.Add(c.plan.Settings.RestoreTimeout() * 3 / 4)
	conn, err := net.DialTimeout("unix", c.state.FetchSocket(), lookUpLimit)
	if err != nil {
		return errDaemonAway
	}
	defer conn.Close()
	allow := func(wait time.Duration) time.Duration {
		wait = min(wait, time.Until(latest))
		_ = conn.SetDeadline(time.Now().Add(wait)) // then the next read fails
		return wait.Round(100 * time.Millisecond)
	}
	late := reason.RegistryUnavailable.Because("the registry did not answer within %v; `rekindle doctor` on the node checks it",
		allow(lookUpLimit))
	failed := func(err error) error {
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return late
		}
		return errDaemonAway
	}
	response, err := post(conn, record.FetchPath, record.FetchRequest{ContainerID: c.plan.ContainerID, Found: c.result})
	if err != nil {
		return failed(err)
	}
	defer response.Body.Close()
	if warmUp, err := time.ParseDuration(response.Header.Get(record.FetchWarmUpHeader)); err == nil {
		limit := "the cold start that it recorded, or than restoreTimeoutSeconds allows"
		if c.plan.Insists() {
			warmUp = time.Until(latest) // there is no cold start to prefer
			limit = "restoreTimeoutSeconds allows"
		}
		late = reason.FetchTooSlow.Because("the snapshot's download takes longer than %s (%v), and goes on for the next pod; "+
			"`rekindle prefetch` spares the wait", limit, allow(warmUp))
	}
	var result record.FetchResult
	if err := json.NewDecoder(response.Body).Decode(&result); err != nil {
		return failed(err)
	}
	switch {
	case result.Failure == nil:
		return nil
	case result.Problem != "":
		return result.Problem.Because("%s", result.Failure.Message)
	}
	return *result.Failure
}
