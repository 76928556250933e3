// Command listener prints what it is told by file, HTTP or signal. It needs nothing in its image.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	go func() {
		for range signals {
			fmt.Println("told: signal")
		}
	}()
	go func() {
		for range time.Tick(10 * time.Millisecond) {
			if os.Remove("/snapshot-control/resume") == nil {
				fmt.Println("told: file")
			}
		}
	}()
	http.HandleFunc("GET /", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("POST /hook", func(_ http.ResponseWriter, r *http.Request) { fmt.Println("told:", r.Header.Get("Rekindle-Event")) })
	if err := os.WriteFile("/snapshot-control/warm", nil, 0o600); err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe(":8080", nil))
}
