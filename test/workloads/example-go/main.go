// Command example-go shows Rekindle's HTTP hooks. Its settings are in containers.yaml.
package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

type app struct {
	sync.Mutex
	resumed          sync.Cond
	paused           bool
	model, pod, seed string
	upstream         net.Conn
}

func main() {
	a := &app{pod: os.Getenv("POD_NAME")}
	a.resumed.L = a
	a.model = fmt.Sprintf("%016x", rand.Uint64()) // Stands for the slow warm-up.
	var err error
	a.upstream, err = net.Dial("tcp", os.Getenv("UPSTREAM"))
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("GET /{$}", a.answer)
	http.HandleFunc("GET /warm", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("POST /pre-checkpoint", a.hook(func() error { a.paused = true; return nil }))
	http.HandleFunc("POST /post-checkpoint", a.hook(a.resume))
	http.HandleFunc("POST /post-restore", a.hook(a.renew))
	log.Fatal(http.ListenAndServe(":"+cmp.Or(os.Getenv("PORT"), "8080"), nil))
}

func (a *app) answer(w http.ResponseWriter, _ *http.Request) {
	a.Lock()
	defer a.Unlock()
	for a.paused {
		a.resumed.Wait()
	}
	_ = a.upstream.SetDeadline(time.Now().Add(5 * time.Second))
	_, writeErr := fmt.Fprintln(a.upstream, a.pod)
	line, readErr := bufio.NewReader(a.upstream).ReadString('\n')
	if err := cmp.Or(writeErr, readErr); err != nil {
		a.upstream.Close() // A late answer must not reach the next request.
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]string{
		"pod": a.pod, "model": a.model, "random": fmt.Sprint(rand.Uint64()), "upstream": strings.TrimRight(line, "\r\n"),
	})
}

// hook runs an action between requests. Rekindle calls from inside the pod; no client may pause it.
func (a *app) hook(action func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		a.Lock()
		defer a.Unlock()
		local := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if caller, _, _ := net.SplitHostPort(r.RemoteAddr); caller != local.IP.String() {
			http.Error(w, "only for callers inside the pod", http.StatusForbidden)
		} else if err := action(); err != nil {
			log.Printf("%s: %v", r.URL.Path, err)
			http.Error(w, err.Error(), http.StatusServiceUnavailable) // Rekindle tries again.
		}
	}
}

func (a *app) resume() error {
	a.paused = false
	a.resumed.Broadcast()
	return nil
}

// renew replaces what a clone must not share with its source. Rekindle has reseeded the top-level functions of math/rand.
func (a *app) renew() error {
	var identity struct {
		PodName, Seed string
		Env           map[string]string
	}
	data, err := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("CONTROL_DIR"), "/snapshot-control"), "identity.json"))
	if err == nil {
		err = json.Unmarshal(data, &identity)
	}
	if err != nil {
		return err
	}
	if identity.Seed == a.seed { // The hook is a repeat.
		return a.resume()
	}
	upstream, err := net.DialTimeout("tcp", identity.Env["UPSTREAM"], 3*time.Second)
	if err != nil {
		return err
	}
	a.upstream.Close()
	a.pod = identity.PodName
	a.seed = identity.Seed
	a.upstream = upstream
	return a.resume()
}
