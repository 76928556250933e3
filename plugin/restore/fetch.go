package restore

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
)

const lookUpLimit = 2 * time.Second

// findAnywhere looks in the store, and has the daemon fill that from the registry if it may help.
func (c *creation) findAnywhere(request settings.Pod) (store.Snapshot, error) {
	inStore := func() (store.Snapshot, error) {
		return c.store.Find(request, c.plan.Query(c.result))
	}
	snap, miss := inStore()
	// Another node may have used an annotation's name again. A PodSnapshot's UID rules that out.
	settled := miss == nil && (request.RestoreFrom == nil || snap.Owned())
	if asksNothing := len(c.plan.Query(c.result).Attempts(request)) == 0; !c.plan.Shared || settled || asksNothing {
		return snap, miss
	}
	began := time.Now()
	remoteMiss := c.awaitFetch()
	c.result.Waited = time.Since(began)
	snap, miss = inStore()
	if miss == nil && snap.MayBeOverwritten() && remoteMiss != nil {
		return store.Snapshot{}, remoteMiss.Reason.Because("the node's copy of %q is not used, because the name may have been used again: %s", snap.Name, remoteMiss.Message)
	} else if miss == nil || remoteMiss == nil {
		return snap, miss
	}
	if remoteMiss.Reason == reason.NoSnapshot {
		return snap, fmt.Errorf("%w. The registry has none that fits", miss)
	}
	return snap, *remoteMiss
}

// awaitFetch returns nil once the store has all that the registry could give it.
func (c *creation) awaitFetch() *reason.Outcome {
	// A quarter is left for the restore, so that running out of time is not held against the snapshot.
	latest := c.began.Add(c.plan.Settings.RestoreTimeout() * 3 / 4)
	conn, err := net.DialTimeout("unix", c.state.FetchSocket(), lookUpLimit)
	if err != nil {
		return new(daemonAway())
	}
	defer conn.Close()
	allow := func(wait time.Duration) time.Duration {
		wait = min(wait, time.Until(latest))
		_ = conn.SetDeadline(time.Now().Add(wait)) // then the next read fails
		return wait.Round(100 * time.Millisecond)
	}
	late := reason.RegistryUnavailable.Because("the registry did not answer within %v; `rekindle doctor` on the node checks it",
		allow(lookUpLimit))
	failed := func(err error) *reason.Outcome {
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return &late
		}
		return new(daemonAway())
	}
	response, err := postFetch(conn, record.FetchRequest{ContainerID: c.plan.ContainerID, Found: c.result})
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
	return result.Failure
}

// postFetch fails at once against a daemon of a release that has another protocol.
func postFetch(conn net.Conn, wanted record.FetchRequest) (*http.Response, error) {
	body, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodPost, "http://rekindled"+record.FetchPath, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err == nil && response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return response, err
}

func daemonAway() reason.Outcome {
	return reason.RegistryUnavailable.Because("rekindled, which fetches from the registry, does not answer; " +
		"check that it runs, and is of the runtime's release")
}
