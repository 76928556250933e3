// Command empty answers with an empty JSON string and does nothing else.
// Benchmarks take its start as the least that one can cost.
package main

import (
	"fmt"
	"log"
	"net/http"
)

func main() {
	log.Fatal(http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `""`) })))
}
