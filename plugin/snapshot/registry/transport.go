package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// maxDocumentBytes is what the distribution specification lets a client refuse of a manifest. It bounds a page of tags too.
const maxDocumentBytes = 4 << 20

// roundTripper waits as long as a busy registry asks, and sends nothing without TLS unless it may.
// go-containerregistry would fall back on plain HTTP for a private address.
type roundTripper struct {
	http.RoundTripper
	plainAllowed bool
}

func (c roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !c.plainAllowed {
		return nil, errors.New("plain HTTP is used only for a registry that is written with http://")
	}
	pace := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 7}
	repeatable := request.Body == nil || request.Body == http.NoBody || request.GetBody != nil
	for {
		response, err := c.send(request)
		if err != nil {
			return nil, err
		}
		busy := response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable
		if !busy || !repeatable || pace.Steps == 0 {
			response.Body = markedBody{response.Body}
			if request.Context().Value(isBlob{}) == nil {
				response.Body = http.MaxBytesReader(nil, response.Body, maxDocumentBytes)
			}
			return response, nil
		}
		response.Body.Close()
		// The jitter keeps nodes that were turned away together from coming back together.
		select {
		case <-time.After(wait.Jitter(max(retryAfter(response), pace.Step()), 0.25)):
		case <-request.Context().Done():
			return nil, fmt.Errorf("the registry is busy: %s: %w", response.Status, context.Cause(request.Context()))
		}
	}
}

// send starts the body afresh. go-containerregistry does not when it repeats a request with a new token.
func (c roundTripper) send(request *http.Request) (_ *http.Response, err error) {
	if request.GetBody != nil {
		defer request.Body.Close()
		request = request.Clone(request.Context())
		request.Body, err = request.GetBody()
		if err != nil {
			return nil, err
		}
	}
	return c.RoundTripper.RoundTrip(request)
}

// isBlob marks the context of a request whose reader has a limit of its own.
type isBlob struct{}

func retryAfter(response *http.Response) time.Duration {
	const longest = 15 * time.Second
	value := response.Header.Get("Retry-After")
	if at, err := http.ParseTime(value); err == nil {
		return min(time.Until(at), longest)
	}
	seconds, _ := strconv.ParseUint(value, 10, 16) // what is not a number asks for nothing
	return min(time.Duration(seconds)*time.Second, longest)
}

// markedBody tells the connection's errors from go-containerregistry's for a wrong digest, which has no public type.
type markedBody struct{ io.ReadCloser }

func (b markedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", errCutOff, err)
	}
	return n, err
}

// metered tells of each read, and keeps the error that ended them.
type metered struct {
	io.Reader
	progress func()
	count    func(bytes int64)
	err      error
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if m.err == nil {
		m.err = err
	}
	m.progress()
	m.count(int64(n))
	return n, err
}
