package restore

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

const (
	// restartPatience is well above the time that systemd takes to start a daemon again.
	restartPatience = 10 * time.Second
	// longestSilence is for a daemon that is there, and takes no request or gives no sign of life.
	longestSilence = time.Minute
)

// errRefused is the answer of a daemon whose release has another protocol.
var errRefused = errors.New("rekindled refuses the request")

// post sends a request on a connection to the daemon.
func post[T any](conn net.Conn, path string, wanted T) (*http.Response, error) {
	body, err := json.Marshal(wanted)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodPost, "http://rekindled"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	answers := bufio.NewReader(conn)
	response, err := http.ReadResponse(answers, request)
	for err == nil && response.StatusCode == http.StatusProcessing {
		_ = conn.SetDeadline(time.Now().Add(longestSilence)) // then the next read fails
		response, err = http.ReadResponse(answers, request)
	}
	switch {
	case err != nil || response.StatusCode == http.StatusOK:
		return response, err
	case response.StatusCode == http.StatusServiceUnavailable:
		return nil, errors.New(response.Status)
	}
	return nil, errRefused
}

// ask repeats a request across a restart of the daemon, or until moot says that no answer is needed.
func ask[Answer, Request any](state record.Root, path string, request Request, moot func() bool) (answer Answer, err error) {
	var watch *daemonWatch
	var failingSince time.Time
	for !moot() {
		answer, err = askOnce[Answer](state, path, request)
		if failingSince.IsZero() {
			failingSince = time.Now()
			watch = watchDaemon(state)
		}
		final := err == nil || errors.Is(err, errRefused) || errors.Is(err, os.ErrDeadlineExceeded)
		if final || watch.gone() || time.Since(failingSince) > longestSilence {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	return answer, err
}

func askOnce[Answer, Request any](state record.Root, path string, request Request) (answer Answer, _ error) {
	conn, err := net.DialTimeout("unix", state.FetchSocket(), lookUpLimit)
	if err != nil {
		return answer, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(longestSilence)) // then the request fails
	response, err := post(conn, path, request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}

// A daemonWatch tells a daemon that has gone from one that restarts.
type daemonWatch struct {
	state record.Root
	seen  time.Time
}

func watchDaemon(state record.Root) *daemonWatch { return &daemonWatch{state, time.Now()} }

func (w *daemonWatch) gone() bool {
	if w.state.Claimed() {
		w.seen = time.Now()
	}
	return time.Since(w.seen) > restartPatience
}
