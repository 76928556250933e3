package registry

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
)

// maxDocumentBytes is what the distribution specification lets a client refuse of a manifest. It bounds a page of tags too.
const maxDocumentBytes = 4 << 20

// courteous waits as long as a busy registry asks, and sends nothing without TLS unless it may.
// go-containerregistry would fall back on plain HTTP for a private address.
type courteous struct {
	http.RoundTripper
	plainAllowed bool
}

func (c courteous) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !c.plainAllowed {
		return nil, errors.New("plain HTTP is used only for a registry that is written with http://")
	}
	const tries = 5
	for try := 1; ; try++ {
		response, err := c.send(request)
		if err != nil {
			return nil, err
		}
		busy := response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable
		if !busy || try == tries || request.Body != nil && request.Body != http.NoBody && request.GetBody == nil {
			if request.Context().Value(isBlob{}) == nil {
				response.Body = http.MaxBytesReader(nil, response.Body, maxDocumentBytes)
			}
			return response, nil
		}
		response.Body.Close()
		if err := sleep(request.Context(), max(retryAfter(response), 50*time.Millisecond<<try)); err != nil {
			return nil, errors.Join(errors.New("the registry is busy: "+response.Status), err)
		}
	}
}

// send starts the body afresh. go-containerregistry does not when it repeats a request with a new token.
func (c courteous) send(request *http.Request) (_ *http.Response, err error) {
	if request.GetBody != nil {
		defer request.Body.Close()
		request = request.Clone(request.Context())
		if request.Body, err = request.GetBody(); err != nil {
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

// sleep adds jitter, so that nodes which were turned away together do not come back together.
func sleep(ctx context.Context, least time.Duration) error {
	select {
	case <-time.After(least + rand.N(least/4+1)):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// persistently runs work a few times, unless its error is an outcome, which trying again would not change.
func persistently(ctx context.Context, work func() error) error {
	const tries = 4
	for try := 0; ; try++ {
		err := work()
		if _, final := errors.AsType[reason.Outcome](err); err == nil || final || try == tries-1 || sleep(ctx, 200*time.Millisecond<<(2*try)) != nil {
			return err
		}
	}
}

// stallLimit is how long a transfer may go without a byte.
const stallLimit = 30 * time.Second

// watched returns a context that ends once progress has not been called for stallLimit.
func watched(ctx context.Context) (_ context.Context, progress, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(stallLimit, func() { cancel(errors.New("the transfer has stalled")) })
	return ctx, func() { timer.Reset(stallLimit) }, func() {
		timer.Stop()
		cancel(nil)
	}
}

// metered tells of each read, and keeps the error that ended them.
type metered struct {
	io.Reader
	count func(bytes int64)
	err   error
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if m.count(int64(n)); err != nil && !errors.Is(err, io.EOF) {
		m.err = err
	}
	return n, err
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		return answer.StatusCode
	}
	return 0
}

func notFound(err error) bool { return statusOf(err) == http.StatusNotFound }
