package registry

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
)

// The config has a grammar of its own, and go-containerregistry takes what it does not know for Docker Hub's.
func TestOpenReadsWhatTheConfigAccepts(t *testing.T) {
	dir := t.TempDir()
	for address, want := range map[string]string{
		"registry.example/a/snapshots":    "registry.example a/snapshots",
		"https://registry.example/a__b-c": "registry.example a__b-c",
		"http://registry:5000/s":          "registry:5000 s",
		"localhost/a/snapshots":           "localhost a/snapshots",
		"[fd00::1]:5000/snapshots":        "[fd00::1]:5000 snapshots",
	} {
		cfg, err := config.Parse("config.toml", fmt.Appendf(nil, "registry = %q\nregistry_dir = %q", address, dir))
		check(t, err)
		check(t, os.WriteFile(cfg.RegistryKeys(), keyring.Ring{keyring.NewKey(time.Time{})}.Text(), 0o600))
		if s, err := (&Client{Config: cfg}).Open(); err != nil {
			t.Errorf("%s: %v", address, err)
		} else if got := s.origin.RegistryStr() + " " + s.origin.RepositoryStr(); got != want {
			t.Errorf("%s is read as %s", address, got)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	const longest = 15 * time.Second
	for value, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-3": 0, "3": 3 * time.Second, "3600": longest, "99999999999999999999": longest,
		"Fri, 31 Dec 9999 23:59:59 GMT": longest, "Thu, 01 Jan 1970 00:00:00 GMT": 0,
	} {
		if got := retryAfter(&http.Response{Header: http.Header{"Retry-After": {value}}}); max(got, 0) != want {
			t.Errorf("%q asks for %v, want %v", value, got, want)
		}
	}
}
