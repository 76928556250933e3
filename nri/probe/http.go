package probe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/hooks"
)

const (
	// userAgent begins as kubelet's does, since servers and their logs tell probes by that.
	userAgent      = "kube-probe/rekindle"
	maxRedirects   = 10
	maxBodyBytes   = 10 << 10
	maxHeaderBytes = 64 << 10
)

// dialError is a failure whose text holds nothing that the container has said.
type dialError struct{ error }

// getHTTP passes on a status from 200 to 399.
func getHTTP(ctx context.Context, pod hooks.Pod, addr netip.AddrPort, action *corev1.HTTPGetAction) error {
	request := newRequest(addr, action).WithContext(ctx)
	transport := newTransport(ctx, pod, addr.Addr(), action)
	defer transport.CloseIdleConnections()
	client := http.Client{Transport: transport, CheckRedirect: followOnSameHost}
	response, err := client.Do(request)
	if err == nil {
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, io.LimitReader(response.Body, maxBodyBytes))
	}
	if failure, undialled := errors.AsType[dialError](err); undialled {
		return failure
	}
	switch {
	case err != nil:
		return fmt.Errorf("GET on port %d: no complete answer", addr.Port())
	case response.StatusCode < http.StatusOK, response.StatusCode >= http.StatusBadRequest:
		return fmt.Errorf("GET on port %d: status %d", addr.Port(), response.StatusCode)
	}
	return nil
}

// RequestOf returns the URI that kubelet asks for, and the user agent if the probe has its own.
func RequestOf(action *corev1.HTTPGetAction) (uri string, agent *string) {
	request := newRequest(netip.AddrPort{}, action)
	if request.UserAgent() != userAgent {
		agent = new(request.UserAgent())
	}
	return request.URL.RequestURI(), agent
}

func newRequest(addr netip.AddrPort, action *corev1.HTTPGetAction) *http.Request {
	target, err := url.Parse(action.Path)
	if err != nil {
		target = &url.URL{Path: action.Path}
	}
	target.Scheme, target.Host = "http", addr.String()
	if action.Scheme == corev1.URISchemeHTTPS {
		target.Scheme = "https"
	}
	if action.Host != "" {
		target.Host = net.JoinHostPort(action.Host, strconv.Itoa(int(addr.Port())))
	}
	if !strings.HasPrefix(target.Path, "/") {
		target.Path = "/" + target.Path
	}

	header := http.Header{}
	for _, field := range action.HTTPHeaders {
		header.Add(field.Name, field.Value)
	}
	if header.Values("User-Agent") == nil {
		header.Set("User-Agent", userAgent)
	}
	if header.Values("Accept") == nil {
		header.Set("Accept", "*/*")
	} else if header.Get("Accept") == "" {
		header.Del("Accept")
	}
	return &http.Request{Method: http.MethodGet, URL: target, Header: header, Host: header.Get("Host")}
}

// newTransport connects to the one address, whatever a URL says. Its connections end with ctx.
func newTransport(ctx context.Context, pod hooks.Pod, host netip.Addr, action *corev1.HTTPGetAction) *http.Transport {
	dial := func(_ context.Context, _, hostPort string) (net.Conn, error) {
		_, portText, _ := net.SplitHostPort(hostPort)
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil {
			return nil, err
		}
		conn, err := pod.Dial(ctx, netip.AddrPortFrom(host, uint16(port)))
		if err != nil {
			return nil, dialError{err}
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		return conn, nil
	}
	cleartext2 := action.Protocol != nil && *action.Protocol == corev1.HTTPProtocolHTTP2
	var protocols http.Protocols
	protocols.SetHTTP1(!cleartext2)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(cleartext2)
	return &http.Transport{
		DialContext: dial, Protocols: &protocols, TLSClientConfig: unverifiedTLS(),
		DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// unverifiedTLS is kubelet's too. It is the address that shows the server to be the pod's.
func unverifiedTLS() *tls.Config { return &tls.Config{InsecureSkipVerify: true} }

// followOnSameHost lets a redirect to another host stand as the answer, which passes.
func followOnSameHost(next *http.Request, earlier []*http.Request) error {
	switch {
	case next.URL.Hostname() != earlier[0].URL.Hostname():
		return http.ErrUseLastResponse
	case len(earlier) >= maxRedirects:
		return errors.New("too many redirects")
	}
	return nil
}
