package network

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

// Hold makes new connections to a pod wait before their handshake. At first each waits only to hear
// that the container is not yet warm, and after [Hold.Keep] until [Hold.Release]. It never refuses one.
// A nil Hold holds nothing.
type Hold struct {
	watch   Watch
	queue   *queue
	tables  *nftables.Conn
	node    node
	probes  func() Probes
	arrived chan struct{}
	// stop ends the hold, and released is closed once it has ended.
	stop     context.CancelFunc
	released chan struct{}

	mu sync.Mutex
	// waiting goes by the packet's number.
	waiting map[uint32]heldConnection
	// admitted says of each client whether it was forwarded.
	admitted map[string]bool
	// serving is set once nobody waits for a probe's result any more.
	serving, kept bool
	// keptAt and keptLongest are zero unless Keep came before the release.
	keptAt      time.Time
	keptLongest time.Duration
}

// Hold begins to hold the pod's new connections. It calls probes for each, since the pod's spec may come later.
func (w Watch) Hold(probes func() Probes) (*Hold, error) {
	if w.Failure != "" {
		return nil, errors.New(w.Failure)
	}
	h := &Hold{
		watch: w, probes: probes, waiting: map[uint32]heldConnection{}, admitted: map[string]bool{},
		arrived: make(chan struct{}, 1), released: make(chan struct{}),
	}
	var err error
	if h.node, err = openNode(); err != nil {
		return nil, err
	}
	if err := h.open(); err != nil {
		h.node.close()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	h.stop = stop
	go h.receive()
	go h.keepLease(ctx)
	return h, nil
}

func (h *Hold) open() error {
	namespace, err := h.watch.openNamespace()
	if err != nil {
		return err
	}
	defer namespace.Close()
	if h.tables, err = dialTables(namespace); err != nil {
		return err
	}
	// An earlier daemon's lease could bring packets before the queue is ready for them.
	_ = h.watch.endLease(h.tables)
	if h.queue, err = openQueue(namespace, h.watch.queueNumber()); err != nil {
		closeTables(h.tables)
		return fmt.Errorf("the node's kernel refused the netfilter queue that holds connections: %w", err)
	}
	if err := h.watch.divert(h.tables); err != nil {
		h.queue.close()
		closeTables(h.tables)
		return err
	}
	return nil
}

func (h *Hold) receive() {
	defer h.node.close()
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

// Keep lets no more connections in until the release, which comes by itself after longest.
func (h *Hold) Keep(longest time.Duration) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.kept {
		h.kept = true
		h.keptAt = time.Now()
		h.keptLongest = longest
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
	h.stop()
	<-h.released
}

func (h *Hold) keepLease(ctx context.Context) {
	defer h.end()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(leasePeriod):
			if err := h.watch.renewLease(h.tables); err != nil {
				return
			}
		}
	}
}

// end stops the flow into the queue before it empties that, so that no packet is left to be dropped.
func (h *Hold) end() {
	_ = h.watch.endLease(h.tables) // with the queue closed the rule does nothing either
	h.mu.Lock()
	h.kept = true
	for id, c := range h.waiting {
		h.forget(id, c)
	}
	h.mu.Unlock()
	h.queue.acceptAll()
	closeTables(h.tables)
	// Again, for a packet that had just passed the lease.
	h.queue.acceptAll()
	h.queue.close()
	close(h.released)
}
