package hooks

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

const (
	eventHeader        = "Rekindle-Event"
	maxHTTPPathBytes   = 4096
	maxHTTPHeaderBytes = 64 << 10
)

// HTTP is a request to the container: a GET as a probe, an empty POST as an action. It succeeds on
// a 2xx status. Redirects are not followed and the body is not read.
type HTTP struct {
	// Path may carry a query. It defaults to "/".
	Path string `json:"path,omitempty"`
	Port Port   `json:"port"`
}

func (h *HTTP) normalize(field string) error {
	pathField := field + ".path"
	beforeQuery, _, _ := strings.Cut(h.Path, "?")
	switch {
	case strings.HasPrefix(h.Path, "//"), !strings.HasPrefix(h.Path, "/") && strings.Contains(beforeQuery, ":"):
		return invalid(pathField, "names a host, but requests only go to the pod; give the path alone, such as /ready")
	case !isPlainText(h.Path), strings.ContainsAny(h.Path, " #"):
		return invalid(pathField, "%.128q holds a space, # or control character; percent-encode it", h.Path)
	}
	target, err := url.ParseRequestURI("/" + strings.TrimPrefix(h.Path, "/"))
	if err != nil {
		return invalid(pathField, "%.128q does not parse; follow each %% with two hex digits, or write it as %%25", h.Path)
	}
	h.Path = target.RequestURI()
	if len(h.Path) > maxHTTPPathBytes {
		return invalid(pathField, "is %d bytes long; use at most %d", len(h.Path), maxHTTPPathBytes)
	}
	return h.Port.normalize(field + ".port")
}

func (h *HTTP) probe(ctx context.Context, c *container) error {
	return h.send(ctx, c, http.MethodGet, http.Header{})
}

func (h *HTTP) notify(ctx context.Context, c *container, e Event) error {
	return h.send(ctx, c, http.MethodPost, http.Header{eventHeader: {string(e)}})
}

// send uses the bare connection, not an http.Client: there is then no proxy, redirect or pool to
// turn off, and no socket of ours is left in the pod's network when a checkpoint follows.
func (h *HTTP) send(ctx context.Context, c *container, method string, header http.Header) error {
	target, err := url.ParseRequestURI(h.Path)
	if err != nil {
		return err
	}
	conn, err := c.dial(ctx, h.Port)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	header.Set("User-Agent", "rekindle")
	header.Set("Accept", "*/*")
	request := &http.Request{Method: method, URL: target, Host: conn.RemoteAddr().String(), Header: header, Close: true}
	status, err := exchange(conn, request)
	switch {
	case err != nil && ctx.Err() != nil:
		err = errNoAnswer
	case status/100 == 2:
		return nil
	case status/100 == 3:
		err = fmt.Errorf("status %d; redirects are not followed, so name the final path", status)
	case err == nil:
		err = fmt.Errorf("status %d, not 2xx", status)
	}
	return fmt.Errorf("%s %.128q on port %s: %w", method, h.Path, h.Port, err)
}

// exchange returns the final status. Its errors are its own, since those of net/http quote the answer.
func exchange(conn net.Conn, request *http.Request) (int, error) {
	if request.Write(conn) != nil {
		return 0, errors.New("the connection closed before the request was sent")
	}
	limited := &io.LimitedReader{R: conn, N: maxHTTPHeaderBytes}
	answer := bufio.NewReader(limited)
	for {
		response, err := http.ReadResponse(answer, request) //nolint:bodyclose // Close would read the body to its end.
		switch {
		case err != nil && limited.N == 0:
			return 0, fmt.Errorf("the answer's headers exceed %d bytes", maxHTTPHeaderBytes)
		case err != nil && limited.N == maxHTTPHeaderBytes:
			return 0, errors.New("the connection closed without an answer")
		case err != nil:
			return 0, errors.New("the answer is cut short or is not plain HTTP/1")
		case response.StatusCode/100 != 1 || response.StatusCode == http.StatusSwitchingProtocols:
			return response.StatusCode, nil
		}
	}
}
