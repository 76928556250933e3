package network

import (
	"errors"
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

// How long a connection waits for a probe's verdict. Both are less than a client takes to send its SYN
// again. The shorter leaves a probe that can kill the container most of its least timeout.
const (
	patience      = 750 * time.Millisecond
	shortPatience = 250 * time.Millisecond
)

// Hold makes new connections to a pod wait before their handshake. At first each waits only to hear
// that the container is not yet warm, and after [Hold.Keep] until [Hold.Release]. It never refuses one.
// A nil Hold holds nothing.
type Hold struct {
	watch   Watch
	queue   *queue
	tables  *nftables.Conn
	node    []netip.Addr
	arrived chan struct{}
	// releasing is closed to end the hold, and released once it has ended.
	releasing, released chan struct{}
	release             sync.Once

	mu sync.Mutex
	// waiting has the timer of each packet that waits for a verdict.
	waiting map[uint32]*time.Timer
	kept    bool
	// keptAt and keptLongest are zero unless Keep came before the release.
	keptAt      time.Time
	keptLongest time.Duration
	vitalPorts  []uint16
}

// Hold begins to hold the pod's new connections. vitalPorts are those of kubelet's liveness and startup probes.
func (w Watch) Hold(vitalPorts []uint16) (*Hold, error) {
	if w.Failure != "" {
		return nil, errors.New(w.Failure)
	}
	namespace, err := w.openNamespace()
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	h := &Hold{
		watch: w, node: nodeAddrs(), vitalPorts: vitalPorts, waiting: map[uint32]*time.Timer{},
		arrived: make(chan struct{}, 1), releasing: make(chan struct{}), released: make(chan struct{}),
	}
	if h.tables, err = dialTables(namespace); err != nil {
		return nil, err
	}
	// An earlier daemon's lease could bring packets before the queue is ready for them.
	_ = w.endLease(h.tables)
	if h.queue, err = openQueue(namespace, w.queueNumber()); err != nil {
		closeTables(h.tables)
		return nil, err
	}
	if err := w.divert(h.tables); err != nil {
		h.queue.close()
		closeTables(h.tables)
		return nil, err
	}
	go h.receive()
	go h.keepLease()
	return h, nil
}

func (h *Hold) receive() {
	for {
		packets, err := h.queue.receive()
		// ENOENT answers a verdict on a packet that has gone.
		if err != nil && !errors.Is(err, unix.ENOENT) {
			h.Release()
			return
		}
		for _, packet := range packets {
			h.arrive(packet)
		}
	}
}

func (h *Hold) arrive(packet syn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.kept {
		return
	}
	wait := patience
	if slices.Contains(h.vitalPorts, packet.port) && slices.Contains(h.node, packet.from) {
		wait = shortPatience
	}
	h.waiting[packet.id] = time.AfterFunc(wait, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.admit(packet.id)
	})
	select {
	case h.arrived <- struct{}{}:
	default:
	}
}

// admit is called with mu held.
func (h *Hold) admit(id uint32) {
	if timer, waits := h.waiting[id]; waits && !h.kept {
		timer.Stop()
		delete(h.waiting, id)
		h.queue.accept(id)
	}
}

// Arrived receives when a connection has begun to wait.
func (h *Hold) Arrived() <-chan struct{} {
	if h == nil {
		return nil
	}
	return h.arrived
}

// SoFar returns a function that lets in the connections that have come by now.
func (h *Hold) SoFar() (admit func()) {
	if h == nil {
		return func() {}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	select {
	case <-h.arrived:
	default:
	}
	ids := slices.Sorted(maps.Keys(h.waiting))
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, id := range ids {
			h.admit(id)
		}
	}
}

// Keep lets no more connections in until the release, which comes by itself after longest.
func (h *Hold) Keep(longest time.Duration) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.kept {
		h.kept, h.keptAt, h.keptLongest = true, time.Now(), longest
		time.AfterFunc(longest, h.Release)
	}
}

// KeptFor is how long the pod may have taken no connection since [Hold.Keep].
func (h *Hold) KeptFor() time.Duration {
	if h == nil {
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return min(time.Since(h.keptAt), h.keptLongest)
}

// Release lets every connection in, for good.
func (h *Hold) Release() {
	if h == nil {
		return
	}
	h.release.Do(func() { close(h.releasing) })
	<-h.released
}

func (h *Hold) keepLease() {
	defer h.end()
	ticker := time.NewTicker(leasePeriod)
	defer ticker.Stop()
	for {
		select {
		case <-h.releasing:
			return
		case <-ticker.C:
		}
		if h.watch.renewLease(h.tables) != nil {
			return
		}
	}
}

// end stops the flow into the queue before it empties that, so that no packet is left to be dropped.
func (h *Hold) end() {
	const everyPacket = math.MaxInt32
	_ = h.watch.endLease(h.tables) // with the queue closed the rule does nothing either
	h.mu.Lock()
	h.kept = true
	h.mu.Unlock()
	h.queue.acceptUpTo(everyPacket)
	closeTables(h.tables)
	// Again, for a packet that had just passed the lease.
	h.queue.acceptUpTo(everyPacket)
	h.queue.close()
	close(h.released)
}
