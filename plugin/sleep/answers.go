package sleep

import (
	"bufio"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// answers stand in for the pod towards kubelet. Each probe passed just before the sleep, and goes on passing.
type answers struct {
	probes []Probe
	// wake is for a request that is no probe, such as a preStop hook. That is then passed on to the pod.
	wake func()
	// done is called after each connection.
	done func()
	open sync.WaitGroup
}

func (a *answers) serve(conn net.Conn) {
	a.open.Go(func() {
		const handshake, patience = 0x16, 30 * time.Second
		defer a.done()
		defer conn.Close()
		_ = conn.SetReadDeadline(time.Now().Add(patience)) // then the read fails
		peeked := peekedConn{conn, bufio.NewReaderSize(conn, longestHello)}
		first, err := peeked.Peek(1)
		if err != nil {
			return // it was a TCP probe
		}
		conn = peeked
		if first[0] == handshake && peeked.namesServer() {
			a.wake()
			splice(peeked)
			return
		}
		if first[0] == handshake {
			conn = tls.Server(conn, ownTLS())
		}
		only := &oneConn{conn: conn, closed: make(chan struct{})}
		server := http.Server{
			Handler: a, Protocols: allProtocols(), ConnState: only.follow, ReadHeaderTimeout: patience, IdleTimeout: time.Second,
			ErrorLog: log.New(io.Discard, "", 0),
		}
		_ = server.Serve(only) // it ends with the connection
	})
}

func allProtocols() *http.Protocols {
	var all http.Protocols
	all.SetHTTP1(true)
	all.SetHTTP2(true)
	all.SetUnencryptedHTTP2(true)
	return &all
}

// ownTLS has a certificate that proves nothing, and kubelet checks none.
func ownTLS() *tls.Config {
	private, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // the kernel's generator does not fail
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	certificate, _ := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private) // then the handshake fails
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		NextProtos:   []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
	}
}

const healthCheck = "/grpc.health.v1.Health/Check"

func (a *answers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	local := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	var body []byte
	if r.RequestURI == healthCheck {
		body, _ = io.ReadAll(io.LimitReader(r.Body, 64<<10)) // a part of it is no probe's
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
	}
	at := slices.IndexFunc(a.probes, func(p Probe) bool { return int(p.Port) == local.Port && p.sends(r, body) })
	switch {
	case at < 0:
		a.wake()
		passOn(w, r, local)
	case a.probes[at].Service != nil:
		const serving = "\x08\x01"
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		_, _ = w.Write(grpcMessage([]byte(serving))) // kubelet may have given up
	}
}

func (p Probe) sends(r *http.Request, body []byte) bool {
	if p.Service != nil {
		var request []byte
		if *p.Service != "" {
			request = append(binary.AppendUvarint([]byte{0x0a}, uint64(len(*p.Service))), *p.Service...)
		}
		return r.RequestURI == healthCheck && bytes.Equal(body, grpcMessage(request))
	}
	isProbe := strings.HasPrefix(r.UserAgent(), "kube-probe/") || p.UserAgent != nil && r.UserAgent() == *p.UserAgent
	return r.Method == http.MethodGet && r.RequestURI == p.URI && isProbe
}

func grpcMessage(content []byte) []byte {
	const uncompressed = 0
	return append(binary.BigEndian.AppendUint32([]byte{uncompressed}, uint32(len(content))), content...)
}

// oneConn is a listener that has one connection, and ends with it.
type oneConn struct {
	conn     net.Conn
	accepted bool
	closed   chan struct{}
	once     sync.Once
}

func (l *oneConn) Accept() (net.Conn, error) {
	if !l.accepted {
		l.accepted = true
		return l.conn, nil
	}
	<-l.closed
	return nil, net.ErrClosed
}

func (l *oneConn) follow(_ net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked {
		l.once.Do(func() { close(l.closed) })
	}
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }
