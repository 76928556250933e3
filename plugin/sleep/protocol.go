package sleep

import (
	"bytes"
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/rekindle-dev/rekindle/criu/memory/pageout"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// A sleeper outlives an upgrade, so the types here only ever gain fields. A request that it does not understand wakes the pod.

// An Order is what a sleeper is started with.
type Order struct {
	Pod Pod `json:"pod"`
	// IdleSince is the time of the pod's last activity. A later one calls the sleep off.
	IdleSince time.Time `json:"idleSince"`
	// Dir is for the pod's memory, and MinFreePercent of its disk must stay free.
	Dir            string `json:"dir"`
	MinFreePercent int64  `json:"minFreePercent"`
	// LongestSilence is how long a probe that can kill the pod may go unanswered. Zero is no limit.
	LongestSilence time.Duration `json:"longestSilence,omitempty"`
}

type request struct {
	// Watch asks for each Status.
	Watch bool `json:"watch,omitempty"`
	// Command is about to be run in the container with that ID. If it is a probe's, the answer is a Command.
	ContainerID string   `json:"containerID,omitempty"`
	Command     []string `json:"command,omitempty"`
	// Cause completes "it was woken by". The connection ends once the pod is as if it had never slept.
	Cause string `json:"cause,omitempty"`
}

// Status is how far a sleep has come.
type Status struct {
	// Since is set once the pod has given its memory back.
	Since time.Time     `json:"since,omitzero"`
	Sizes pageout.Sizes `json:"sizes"`
	// Woken is set once it runs again. Latency is the time from the cause until then.
	Woken   record.Use    `json:"woken,omitzero"`
	Latency time.Duration `json:"latency,omitempty"`
	// Ignored is set if the cause does not count as activity.
	Ignored bool `json:"ignored,omitempty"`

	// Ended is set in the last. Lost says why the pod was killed.
	// Refusal says why it did not sleep, and Passing that this may soon change.
	Ended   bool   `json:"ended,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	Passing bool   `json:"passing,omitempty"`
	Lost    string `json:"lost,omitempty"`
}

// A Watch is a connection to a sleeper.
type Watch struct {
	net.Conn
	statuses *json.Decoder
}

// Next waits for a change. An error before a Status that has Ended means that the sleeper has died.
func (w *Watch) Next() (status Status, err error) {
	err = w.statuses.Decode(&status)
	return status, err
}

func send(socket string, r request) (net.Conn, error) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return nil, err
	}
	_ = json.NewEncoder(conn).Encode(r) // then the answer is missing too
	return conn, nil
}

// Attach fails if the pod has no sleeper.
func Attach(socket string) (*Watch, error) {
	conn, err := send(socket, request{Watch: true})
	if err != nil {
		return nil, err
	}
	return &Watch{conn, json.NewDecoder(conn)}, nil
}

// Start starts a sleeper, which is the runtime's program. From its return on, [Wake] reaches that.
func Start(program, socket string, order Order) (*Watch, error) {
	encoded, err := json.Marshal(order)
	if err != nil {
		return nil, err
	}
	_ = os.Remove(socket) // it is an earlier sleeper's
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	watch, err := Attach(socket)
	if err != nil {
		return nil, err
	}
	sleeper := exec.Cmd{
		Path: program, Args: []string{SleeperName}, Dir: "/", Env: []string{"GOMAXPROCS=2"},
		Stdin: bytes.NewReader(encoded), Stderr: os.Stderr, ExtraFiles: []*os.File{file},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := sleeper.Start(); err != nil {
		return nil, errors.Join(err, watch.Close())
	}
	go sleeper.Wait() //nolint:errcheck // the watch tells how it ends
	return watch, nil
}

// Wake returns once the pod runs, has all its memory and is traced no more. It does nothing to a pod that is awake.
func Wake(socket, cause string) { ask(socket, request{Cause: cause}) }

func ask(socket string, r request) (answer Command, answered bool) {
	conn, err := send(socket, r)
	if err != nil {
		return answer, false
	}
	defer conn.Close()
	err = json.NewDecoder(conn).Decode(&answer)
	return answer, err == nil
}
