// Package registry keeps snapshots in an OCI registry, encrypted and signed. docs/sharing.md has the format.
package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
)

// Client makes sessions, which share its connections.
type Client struct {
	Config config.Config
	// Sent and Received count the bytes of chunks.
	Sent, Received func(bytes int64)

	mu          sync.Mutex
	authorities string
	transport   *http.Transport
}

// Session is for one piece of work. It has the keys, credentials and authorities as they were at its start.
type Session struct {
	client *Client
	ring   keyring.Ring
	origin repository
	// mirror is asked for chunks first. It may be nil.
	mirror *repository
	// transport and options are the origin's.
	transport http.RoundTripper
	options   []remote.Option
}

type repository struct {
	name.Repository
	puller *remote.Puller
}

// Open makes no request yet.
func (c *Client) Open() (*Session, error) {
	ring, err := keyring.Load(c.Config.RegistryKeys())
	if err != nil {
		return nil, err
	}
	connections, err := c.connections()
	if err != nil {
		return nil, err
	}
	s := &Session{client: c, ring: ring}
	if c.Config.RegistryMirror != "" {
		if err := s.reach(c.Config.RegistryMirror, connections); err != nil {
			return nil, err
		}
		s.mirror = new(s.origin)
	}
	return s, s.reach(c.Config.Registry, connections)
}

// KeyID names the key that the session seals with.
func (s *Session) KeyID() string { return s.key().ID() }

// HasKey reports whether the session accepts a key.
func (s *Session) HasKey(id string) bool {
	return slices.ContainsFunc(s.ring, func(k keyring.Key) bool { return k.ID() == id })
}

func (s *Session) key() keyring.Key { return s.ring.Current(time.Now()) }

// reach makes address the session's origin.
func (s *Session) reach(address string, connections http.RoundTripper) (err error) {
	naming := []name.Option{name.StrictValidation}
	address, plain := strings.CutPrefix(strings.TrimPrefix(address, "https://"), "http://")
	if plain {
		naming = append(naming, name.Insecure)
	}
	if s.origin.Repository, err = name.NewRepository(address, naming...); err != nil {
		return err
	}
	s.transport = courteous{connections, plain}
	s.options = []remote.Option{
		remote.WithTransport(s.transport), remote.WithUserAgent("rekindled"),
		remote.WithAuthFromKeychain(dockerConfig(s.client.Config.RegistryDir)),
		// A pod may be waiting. Whoever can wait longer tries again.
		remote.WithRetryBackoff(remote.Backoff{Duration: 100 * time.Millisecond, Factor: 3, Jitter: 0.5, Steps: 3}),
		remote.WithRetryStatusCodes(http.StatusRequestTimeout, http.StatusBadGateway, http.StatusGatewayTimeout),
		remote.WithJobs(4 * pullsAtOnce),
	}
	s.origin.puller, err = remote.NewPuller(s.options...)
	return err
}

// authenticated is for the requests that go-containerregistry does not make.
func (s *Session) authenticated(ctx context.Context, scope string) (*http.Client, error) {
	auth, err := authn.Resolve(ctx, dockerConfig(s.client.Config.RegistryDir), s.origin)
	if err != nil {
		return nil, err
	}
	rt, err := transport.NewWithContext(ctx, s.origin.Registry, auth, s.transport, []string{s.origin.Scope(scope)})
	return &http.Client{Transport: rt}, err
}

// request asks for a path within the repository.
func (s *Session) request(ctx context.Context, client *http.Client, method, path string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.origin.Scheme()+"://"+s.origin.RegistryStr()+"/v2/"+s.origin.RepositoryStr()+"/"+path, nil)
	if err != nil {
		return nil, err
	}
	return client.Do(request)
}

func (c *Client) connections() (*http.Transport, error) {
	path := filepath.Join(c.Config.RegistryDir, "ca.crt")
	authorities, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transport != nil && c.authorities == string(authorities) {
		return c.transport, nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	} else if len(authorities) > 0 && !pool.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("%s has no certificate; put the registry's CA there in PEM", path)
	}
	t := remote.DefaultTransport.(*http.Transport).Clone()
	t.TLSClientConfig, t.ResponseHeaderTimeout = &tls.Config{RootCAs: pool}, time.Minute
	// A connection for each chunk is quicker than HTTP/2's one, and a stalled chunk takes no other with it.
	t.Protocols = &http.Protocols{}
	t.Protocols.SetHTTP1(true)
	t.ReadBufferSize, t.WriteBufferSize = 64<<10, 64<<10
	c.transport, c.authorities = t, string(authorities)
	return t, nil
}
