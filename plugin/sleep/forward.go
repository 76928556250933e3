package sleep

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"time"
)

// A connection that has been accepted cannot be put back. So what kubelet's process sends besides probes is passed on.

// passOn makes the request again from the node, as kubelet has made it.
func passOn(w http.ResponseWriter, r *http.Request, pod *net.TCPAddr) {
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // as kubelet has it
		Protocols:       new(http.Protocols), DisableKeepAlives: true, DisableCompression: true,
	}
	cleartext2 := r.ProtoMajor == 2 && r.TLS == nil
	transport.Protocols.SetHTTP1(!cleartext2)
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(cleartext2)
	proxy := httputil.ReverseProxy{Transport: transport, FlushInterval: -1, Rewrite: func(next *httputil.ProxyRequest) {
		next.Out.URL.Scheme, next.Out.URL.Host = "http", pod.String()
		if r.TLS != nil {
			next.Out.URL.Scheme = "https"
		}
	}}
	proxy.ServeHTTP(w, r)
}

type peekedConn struct {
	net.Conn
	*bufio.Reader
}

func (c peekedConn) Read(buffer []byte) (int, error) { return c.Reader.Read(buffer) }

// longestHello is a TLS record with its header.
const longestHello = 5 + 16<<10

// namesServer reports whether a TLS client asks for a name. A probe goes to an address, and so does not. The API server does,
// which in k3s is the same process, and it checks the certificate.
func (c peekedConn) namesServer() (names bool) {
	header, err := c.Peek(5)
	if err != nil {
		return false
	}
	hello, _ := c.Peek(len(header) + int(binary.BigEndian.Uint16(header[3:]))) // a part of it names none
	note := func(info *tls.ClientHelloInfo) (*tls.Config, error) {
		names = info.ServerName != ""
		return nil, io.EOF
	}
	replay := mutedConn{peekedConn{c.Conn, bufio.NewReader(bytes.NewReader(hello))}}
	_ = tls.Server(replay, &tls.Config{GetConfigForClient: note}).Handshake() // it always fails
	return names
}

type mutedConn struct{ peekedConn }

func (mutedConn) Write([]byte) (int, error) { return 0, io.EOF }

// splice ends when the pod does, and so leaves the client to see any failure.
func splice(client peekedConn) {
	pod, err := net.Dial("tcp", client.LocalAddr().String())
	if err != nil {
		return
	}
	defer pod.Close()
	_ = client.SetReadDeadline(time.Time{})
	go func() {
		_, _ = io.Copy(pod, client)
		_ = pod.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, pod)
}
