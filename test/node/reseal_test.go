package node_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/snapshot/registry"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/store"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/proxy"
)

func (d depot) rotateKey() {
	rekindle(d.t, "keys", "--file", d.Config.RegistryKeys(), "rotate", "--after=0s")
}

func (d depot) sweepAll(obsolete bool) (registry.Swept, error) {
	return d.open().Sweep(d.t.Context(), registry.Stamp{}, func(*registry.Entry) bool { return obsolete })
}

func (d depot) replaceWith(s store.Snapshot) {
	if _, err := d.open().Push(d.t.Context(), s, d.t.TempDir(), func(*registry.Entry) bool { return false }); err != nil {
		d.t.Error(err)
	}
}

func (d depot) expectOnly(s store.Snapshot) {
	d.t.Helper()
	d.Set(nil)
	entries := d.find(s, machineWith())
	assert.Equal(d.t, "snapshots in the registry", len(entries), 1)
	assert.Equal(d.t, "the snapshot that has the tag", entries[0].ID, s.ID)
	d.expectPull(entries[0])
}

func setsTag(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/auto-")
}

// A sweep reads the old snapshot, a push replaces it, and the sweep then goes on to reseal what it has read.
func TestResealDoesNotUndoAPush(t *testing.T) {
	prepare := func(t *testing.T) (depot, store.Snapshot) {
		d := newDepot(t)
		d.push(d.snapshot(machineWith(), 1<<10))
		d.rotateKey()
		return d, d.snapshot(machineWith(), 1<<10)
	}
	t.Run("the push ends before the sweep writes, and nothing may be deleted", func(t *testing.T) {
		d, newer := prepare(t)
		d.Set(proxy.Refusing(http.MethodDelete, http.StatusMethodNotAllowed, "deletion is off"))
		_, err := d.open().Sweep(t.Context(), registry.Stamp{}, func(*registry.Entry) bool {
			d.replaceWith(newer)
			return false
		})
		assert.Must(t, err)
		d.expectOnly(newer)
	})
	t.Run("the sweep's write comes just after the push's", func(t *testing.T) {
		d, newer := prepare(t)
		var writes atomic.Int64
		sweepWaits, pushWrote, sweepWrote := make(chan struct{}), make(chan struct{}), make(chan struct{})
		d.Set(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if !setsTag(r) {
				next.ServeHTTP(w, r)
				return
			}
			var answer *httptest.ResponseRecorder
			switch writes.Add(1) {
			case 1:
				close(sweepWaits)
				<-pushWrote
				answer = proxy.Answer(r, next)
				close(sweepWrote)
			case 2:
				answer = proxy.Answer(r, next)
				close(pushWrote)
				<-sweepWrote
			default:
				answer = proxy.Answer(r, next)
			}
			proxy.Begin(w, answer)
			_, _ = io.Copy(w, answer.Body)
		})
		var pushing sync.WaitGroup
		pushing.Go(func() {
			<-sweepWaits
			d.replaceWith(newer)
		})
		_, err := d.sweepAll(false)
		assert.Must(t, err)
		pushing.Wait()
		d.expectOnly(newer)
	})
}

// The pusher's clock is behind, so it seals with the old key. It then finds its own snapshot with another digest.
func TestPushKeepsTheChunksOfItsResealedSnapshot(t *testing.T) {
	d := newDepot(t)
	own := d.snapshot(machineWith(), 1<<10)
	rekindle(t, "keys", "--file", d.Config.RegistryKeys(), "rotate")
	behind := d.open()
	times := regexp.MustCompile(`\d{4}-\d\d-\d\dT\S+`)
	keys := readFile(t, d.Config.RegistryKeys())
	coming := slices.Max(times.FindAllString(keys, -1))
	keys = strings.Replace(keys, coming, time.Now().UTC().Format(time.RFC3339Nano), 1)
	assert.Must(t, os.WriteFile(d.Config.RegistryKeys(), []byte(keys), 0o600))
	var written atomic.Bool
	d.Set(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := proxy.Answer(r, next)
		if setsTag(r) && !written.Swap(true) {
			if done, err := d.sweepAll(false); err != nil || done.Resealed != 1 {
				t.Errorf("the sweep did %+v, %v", done, err)
			}
		}
		proxy.Begin(w, answer)
		_, _ = io.Copy(w, answer.Body)
	})
	_, err := behind.Push(t.Context(), own, t.TempDir(), func(*registry.Entry) bool { return false })
	assert.Must(t, err)
	d.expectOnly(own)
}

func TestEachFailureOfTheRegistryHasOneOwner(t *testing.T) {
	d := newDepot(t)
	s := d.snapshot(machineWith(), 1)
	d.push(s)
	for _, tc := range []struct{ status, failures, requests int }{
		{http.StatusTooManyRequests, 2, 3},
		{http.StatusBadGateway, 2, 3},
		{http.StatusBadGateway, 100, 3},
		{http.StatusForbidden, 100, 1},
	} {
		var requests atomic.Int64
		d.Set(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.Contains(r.URL.Path, "/manifests/") && int(requests.Add(1)) <= tc.failures {
				w.WriteHeader(tc.status)
				return
			}
			next.ServeHTTP(w, r)
		})
		entries, err := d.open().Find(t.Context(), registry.ByKey(s.Namespace, s.Key()), []string{"main"}, machineWith())
		if found := err == nil && len(entries) == 1; found != (tc.failures < tc.requests) || int(requests.Load()) != tc.requests {
			t.Errorf("%+v: %d requests give %d snapshots, %v", tc, requests.Load(), len(entries), err)
		}
	}
}
