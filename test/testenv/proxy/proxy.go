// Package proxy stands in front of the environment's registry, to make it misbehave.
package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/test/testenv"
)

// A Fault answers a request in the registry's place. next is the registry.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Proxy leads to a repository of its own.
type Proxy struct {
	*httptest.Server
	// Config has registry and registry_dir, with files that the test may change.
	Config config.Config
	// Password is the registry's.
	Password string
	fault    atomic.Pointer[Fault]
}

var serial atomic.Int64

// New starts the registry if need be, and a proxy that lasts as long as the test.
func New(t *testing.T) *Proxy {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	read := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(testenv.RegistryDir, name))
		must(err)
		return content
	}
	must(testenv.Registry.Start(t.Context()))
	pool := x509.NewCertPool()
	quiet := log.New(io.Discard, "", 0)
	pool.AppendCertsFromPEM(read("ca.crt"))
	registry := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: testenv.RegistryAddress})
	registry.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}}
	registry.ErrorLog = quiet

	p := &Proxy{Password: string(read(testenv.RegistryUser))}
	p.Set(nil)
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fault := *p.fault.Load()
		fault(w, r, registry)
	}))
	p.Server.Config.ErrorLog = quiet
	p.StartTLS()
	t.Cleanup(func() {
		p.CloseClientConnections()
		p.Close()
	})

	host := strings.TrimPrefix(p.URL, "https://")
	p.Config = config.Config{Registry: fmt.Sprint(host, "/test/repository-", serial.Add(1)), RegistryDir: t.TempDir()}
	for name, content := range map[string][]byte{
		"keys":        read("keys"),
		"ca.crt":      pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Certificate().Raw}),
		"config.json": []byte(strings.ReplaceAll(string(read("config.json")), testenv.RegistryAddress, host)),
	} {
		must(os.WriteFile(filepath.Join(p.Config.RegistryDir, name), content, 0o600))
	}
	return p
}

// Set replaces the fault. nil is none.
func (p *Proxy) Set(fault Fault) {
	if fault == nil {
		fault = func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }
	}
	p.fault.Store(&fault)
}

// Answer returns what the registry would say.
func Answer(r *http.Request, next http.Handler) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	next.ServeHTTP(answer, r)
	return answer
}

// Begin sends an answer's status and headers.
func Begin(w http.ResponseWriter, answer *httptest.ResponseRecorder) {
	for name, values := range answer.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(answer.Code)
}

// OnChunks has send write the body of each chunk that is fetched. Headers and manifests are far smaller.
func OnChunks(send func(w http.ResponseWriter, r *http.Request, body []byte)) Fault {
	const smallestChunk = 200 << 10
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := Answer(r, next)
		if Begin(w, answer); r.Method == http.MethodGet && answer.Body.Len() > smallestChunk {
			send(w, r, answer.Body.Bytes())
		} else {
			_, _ = answer.Body.WriteTo(w)
		}
	}
}

// Refusing answers one method with a status.
func Refusing(method string, status int, body string) Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == method {
			http.Error(w, body, status)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}
