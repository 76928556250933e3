package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// serveRuntimes answers the runtimes' requests, until ctx ends.
func (d *daemon) serveRuntimes(ctx context.Context) error {
	if err := os.RemoveAll(d.Records.FetchSocket()); err != nil {
		return err
	}
	listener, err := net.Listen("unix", d.Records.FetchSocket())
	if err != nil {
		return err
	}
	if err := os.Chmod(d.Records.FetchSocket(), 0o600); err != nil {
		return errors.Join(err, listener.Close())
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+record.StopPath, answering(d.workers.Stop))
	mux.HandleFunc("POST "+record.OfferPath, answering(d.workers.Offer))
	if d.Sharer != nil {
		mux.HandleFunc("POST "+record.FetchPath, d.Sharer.ServeFetch)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	context.AfterFunc(ctx, func() { server.Close() })
	go func() { _ = server.Serve(listener) }() // it ends with ctx
	return nil
}

// answering takes any error to mean that the runtime should ask again.
func answering[Request, Answer any](serve func(context.Context, Request) (Answer, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		body, err := io.ReadAll(r.Body) // only after its end does the server notice a runtime that has gone
		if err := errors.Join(err, json.Unmarshal(body, &request)); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		stop := showLife(w)
		answer, err := serve(r.Context(), request)
		stop()
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(answer) // it fails only when the runtime has gone
	}
}

// showLife lets the runtime tell a long keep from a daemon that hangs.
func showLife(w http.ResponseWriter) (stop func()) {
	const period = 5 * time.Second
	done := make(chan struct{})
	go func() {
		for {
			select {
			case done <- struct{}{}:
				return
			case <-time.After(period):
				w.WriteHeader(http.StatusProcessing)
			}
		}
	}()
	return func() { <-done }
}
