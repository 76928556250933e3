package record

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// These paths are on [Root.FetchSocket], for the containers of a pod that keeps its state. Each takes a POST, and is
// safe to repeat. A daemon that cannot answer yet, or is stopping, says 503. One that is at work says 102 every few seconds.
const (
	// StopPath takes a StopRequest, and answers once the pod has been saved or is not going to be.
	StopPath = "/v1/stop"
	// OfferPath takes an OfferRequest, and answers with an Offer.
	OfferPath = "/v1/offer"
)

// StopRequest is for a container that kubelet wants to have its stop signal.
type StopRequest struct {
	ContainerID string `json:"containerID"`
	// Call is the shim's command line. The daemon runs it if nothing was saved, and the runtime has gone.
	Call []string `json:"call"`
}

// OfferRequest asks whether there is state for a container that is being created.
type OfferRequest struct {
	ContainerID string `json:"containerID"`
	// Until is when to stop waiting for state that is on its way.
	Until time.Time `json:"until"`
	// Claim is the ID of the snapshot that was offered, once the runtime has found that it fits.
	Claim string `json:"claim,omitempty"`
}

// Offer has one of Snapshot, Cold and Waits.
type Offer struct {
	// Snapshot is in the store. After a claim, the container has a ticket for it.
	Snapshot string `json:"snapshot,omitempty"`
	// Resumed is as in the rules' description of a container.
	Resumed []snapshot.PodVolume `json:"resumed"`
	// Cold says why there is no state, and Waits why the container must not start although it cannot have it.
	Cold  *reason.Outcome `json:"cold,omitempty"`
	Waits *reason.Outcome `json:"waits,omitempty"`
	// Yields is set if the wait is for a container that kubelet starts later. This start then fails at once.
	Yields bool `json:"-"`
}

func (r Root) begunFile(p Plan) string {
	return filepath.Join(r.podDir(p.Pod.UID), filepath.Base(p.Container)+".begun")
}

// MarkBegun records that the container has had its one offer in this pod. A restart then needs no API server.
func (r Root) MarkBegun(p Plan) {
	_ = os.MkdirAll(r.podDir(p.Pod.UID), 0o700) // without the record, the daemon is asked again
	_ = os.WriteFile(r.begunFile(p), nil, 0o600)
}

// Begun reports whether MarkBegun has been called.
func (r Root) Begun(p Plan) bool {
	_, err := os.Stat(r.begunFile(p))
	return err == nil
}

// A Delay keeps a sandbox from ending, and so its pod from going, while the pod's state is on this node alone.
type Delay struct {
	Version   Version `json:"version"`
	SandboxID string  `json:"sandboxID"`
	Namespace string  `json:"namespace"`
	Pod       string  `json:"pod"`
	PodUID    string  `json:"podUID"`
	// State names the KeptState.
	State string `json:"state"`
	// Until is zero in a drain.
	Until time.Time `json:"until,omitzero"`
}

func (r Root) delayDir() string { return filepath.Join(string(r), "delays") }

func (r Root) delayFile(sandboxID string) string {
	return filepath.Join(r.delayDir(), filepath.Base(sandboxID)+".json")
}

// WriteDelay records a delay.
func (r Root) WriteDelay(d Delay) error {
	if err := os.MkdirAll(r.delayDir(), 0o700); err != nil {
		return err
	}
	return disk.Write(r.delayFile(d.SandboxID), d)
}

// Delayed reports whether a sandbox must not end yet.
func (r Root) Delayed(sandboxID string) bool {
	d, err := disk.Read[Delay](r.delayFile(sandboxID))
	return err == nil && (d.Until.IsZero() || time.Now().Before(d.Until))
}

// Delays lists those that can be read.
func (r Root) Delays() (all []Delay) {
	names, _ := disk.Names(r.delayDir()) // the runtime could not read them either
	for _, name := range names {
		if d, err := disk.Read[Delay](filepath.Join(r.delayDir(), name)); err == nil {
			all = append(all, d)
		}
	}
	return all
}

// EndDelay lets the sandbox end.
func (r Root) EndDelay(d Delay) error {
	if err := os.Remove(r.delayFile(d.SandboxID)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
