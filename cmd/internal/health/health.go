// Package health answers kubelet's probes of Rekindle's own pods.
package health

import (
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// Serve answers /healthz and /readyz until the process ends. A pod is alive whatever it waits for,
// since a restart would bring that no sooner.
func Serve(address string, ready *atomic.Bool) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			http.Error(w, "not ready; the log says why", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { slog.Error("the probes are not served", "error", server.Serve(listener)) }()
	return nil
}
