// Command generators-go answers GET /draws with the next values of Go's generators, and any other path with an empty body.
// It is also built with Go 1.21, and does without net/http so that this is quick.
package main

import (
	"bufio"
	cryptorand "crypto/rand"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"hash/maphash"
	"io"
	"log"
	"math/rand"
	"net"
	"runtime"
	"strconv"
	"strings"
	"time"
)

type generators map[string]func() string

var (
	unseeded = generators{
		"math/rand":   func() string { return strconv.FormatUint(rand.Uint64(), 16) },
		"maphash":     func() string { return strconv.FormatUint(maphash.String(maphash.MakeSeed(), "text"), 16) },
		"crypto/rand": func() string { return read(cryptorand.Read, 16) },
		"select":      selectOrder,
	}
	seeded = generators{
		"NewSource(42)":                numbers(rand.New(rand.NewSource(42)).Uint64),
		"NewSource of a date":          numbers(rand.New(rand.NewSource(20240101)).Uint64),
		"NewSource of a long constant": numbers(rand.New(rand.NewSource(-1234567890123456789)).Uint64),
		"NewSource of a variable":      numbers(rand.New(rand.NewSource(seedVariable)).Uint64),
	}
	seededAtRandom = generators{
		"NewSource from crypto/rand":  readerFromEntropy(),
		"NewSource of the nanosecond": numbers(rand.New(rand.NewSource(time.Now().UnixNano())).Uint64),
		"NewSource of the second":     numbers(rand.New(rand.NewSource(time.Now().Unix())).Uint64),
	}
)

var seedVariable int64 = 987654321987

func numbers(next func() uint64) func() string {
	return func() string { return strconv.FormatUint(next(), 16) }
}

func read(from func([]byte) (int, error), size int) string {
	data := make([]byte, size)
	if _, err := from(data); err != nil {
		log.Fatal(err)
	}
	return fmt.Sprintf("%x", data)
}

// readerFromEntropy is as OpenTelemetry's SDK made its IDs. Each call starts with the six bytes that the last has left.
func readerFromEntropy() func() string {
	var seed int64
	if err := binary.Read(cryptorand.Reader, binary.LittleEndian, &seed); err != nil {
		log.Fatal(err)
	}
	own := rand.New(rand.NewSource(seed))
	read(own.Read, 1)
	return func() string { return read(own.Read, 7)[:12] }
}

// selectOrder shows the runtime's cheap generator, which picks among ready cases.
func selectOrder() string {
	zero := make(chan struct{})
	one := make(chan struct{})
	close(zero)
	close(one)
	var order []byte
	for len(order) < 64 {
		select {
		case <-zero:
			order = append(order, '0')
		case <-one:
			order = append(order, '1')
		}
	}
	return string(order)
}

// A thread draws on one M, where nothing else does. So two copies of the process would draw the same.
type thread chan map[string]string

func newThread(name string) thread {
	t := make(thread)
	go func() {
		runtime.LockOSThread()
		for values := range t {
			for _, generator := range unseededNames {
				values[generator+" in "+name] = unseeded[generator]()
			}
			t <- values
		}
	}()
	return t
}

func (t thread) draw(values map[string]string) {
	t <- values
	<-t
}

// unseededNames fixes the order of the draws.
var unseededNames = []string{"math/rand", "maphash", "crypto/rand", "select"}

type server struct {
	threads []thread
	// table was filled before the capture. Its keys are found only while its hash seed stays.
	table map[string]int
	// leftover is whether math/rand.Read counts as unseeded.
	leftover bool
}

type draws struct {
	Unseeded map[string]string `json:"unseeded"`
	Seeded   map[string]string `json:"seeded"`
}

func (s *server) draw() draws {
	d := draws{map[string]string{}, map[string]string{}}
	// The runtime has fewer idle threads than this, so some are seeded after the restore.
	for end := len(s.threads) + 8; len(s.threads) < end; {
		s.threads = append(s.threads, newThread(fmt.Sprint("thread ", len(s.threads))))
	}
	if s.leftover {
		// Read takes seven bytes from a draw, and keeps the rest. This leaves six, and the next call starts with them.
		d.Unseeded["math/rand.Read"] = read(rand.Read, 6) //nolint:staticcheck // programs still call it
		read(rand.Read, 1)                                //nolint:staticcheck // likewise
	}
	for _, t := range s.threads {
		t.draw(d.Unseeded)
	}
	for name, next := range seededAtRandom {
		d.Unseeded[name] = next()
	}
	for name, next := range seeded {
		d.Seeded[name] = next()
	}
	sum := 0
	for key := 0; key < len(s.table); key++ {
		sum += s.table[strconv.Itoa(key)]
	}
	d.Seeded["a map's values"] = strconv.Itoa(sum)
	return d
}

func (s *server) answer(conn net.Conn) {
	defer conn.Close()
	lines := bufio.NewScanner(conn)
	lines.Scan()
	request := lines.Text()
	for lines.Scan() {
		if lines.Text() == "" {
			break
		}
	}
	_, _ = io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n")
	if strings.HasPrefix(request, "GET /draws ") {
		_ = json.NewEncoder(conn).Encode(s.draw())
	}
}

func main() {
	seed := flag.Int64("seed", 0, "call math/rand.Seed with this")
	busy := flag.Bool("busy", false, "draw without a pause on one more thread")
	flag.Parse()

	s := &server{table: map[string]int{}, leftover: *seed == 0}
	for len(s.table) < 1000 {
		s.table[strconv.Itoa(len(s.table))] = len(s.table)
	}
	if *seed != 0 {
		rand.Seed(*seed) //nolint:staticcheck // programs still call it
		seeded["math/rand after Seed"] = unseeded["math/rand"]
		unseededNames = unseededNames[1:]
	}
	read(rand.Read, 1) //nolint:staticcheck // see draw
	s.draw()
	if *busy {
		go func() {
			runtime.LockOSThread()
			for {
				maphash.MakeSeed()
			}
		}()
	}

	listener, err := net.Listen("tcp", ":8080")
	if err != nil {
		log.Fatal(err)
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		s.answer(conn)
	}
}
