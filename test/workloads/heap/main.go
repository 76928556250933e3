// Command heap is a server with a large live heap. Usage: heap MIB. It answers as test/workloads/java/Heap.java does.
package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
)

const words = 128

// remembered are the values of a variable at the start, and after each restore.
var remembered = []string{os.Getenv("POD")}

type heap struct{ live []*[words]uint64 }

func main() {
	mebibytes, err := strconv.Atoi(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	h := &heap{live: make([]*[words]uint64, mebibytes<<17/words)}
	for i := range h.live {
		h.live[i] = new([words]uint64)
		for j := range words {
			h.live[i][j] = rand.Uint64()
		}
	}
	log.Fatal(http.ListenAndServe(":8080", h))
}

func (h *heap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := strconv.FormatUint(h.live[0][0], 10)
	switch r.URL.Path {
	case "/scan":
		answer = strconv.FormatUint(h.sum(), 10)
	case "/write":
		for _, object := range h.live {
			object[1]++
		}
	case "/environment":
		answer = strings.Join(append(os.Environ(), "Getenv="+os.Getenv("POD"), "at start="+strings.Join(remembered, ",")), " ")
	case "/remember":
		remembered = append(remembered, os.Getenv("POD"))
	case "/work":
		h.work()
	case "/churn":
		answer = h.churn()
	}
	fmt.Fprintf(w, "%q", answer)
}

func (h *heap) sum() (sum uint64) {
	for _, object := range h.live {
		for _, word := range object {
			sum += word
		}
	}
	return sum
}

// work is a request that looks objects up and leaves garbage.
func (h *heap) work() {
	var text []string
	for range 2000 {
		text = append(text, strconv.FormatUint(h.live[rand.N(len(h.live))][2], 10))
	}
	runtime.KeepAlive(strings.Join(text, ","))
}

// churn has the heap shrink into what was restored, and grow again. The runtime does not clear pages that it has given back.
func (h *heap) churn() string {
	mebibytes := len(h.live) * words >> 17
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	h.live = slices.Clone(h.live[:len(h.live)/8])
	kept := h.sum()
	debug.FreeOSMemory()
	runtime.ReadMemStats(&after)
	dirty := 0
	fresh := make([][]uint64, mebibytes*8)
	for i := range fresh {
		fresh[i] = make([]uint64, 1<<14)
		for j, word := range fresh[i] {
			dirty += int(min(word, 1))
			fresh[i][j] = 1
		}
	}
	return fmt.Sprintf("dirty=%d intact=%t shrank=%t", dirty, h.sum() == kept, after.HeapReleased > before.HeapReleased)
}
