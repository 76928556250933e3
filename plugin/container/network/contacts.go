package network

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// contactLife is how long the kernel remembers a contact. It must be read sooner.
const contactLife = 30 * time.Second

// A Contact is a TCP connection's first packet, or a datagram, between a pod and the outside.
type Contact struct {
	Peer netip.Addr
	// Port is the pod's for an inbound contact, and otherwise the peer's.
	Port              uint16
	Inbound, Datagram bool
	At                time.Time
}

// contactsOf returns the table that records them. It lasts as long as the pod.
func contactsOf(namespace string) Watch { return Watch{Namespace: namespace, ContainerID: "contacts"} }

func (w Watch) contactSet(name string) *nftables.Set {
	set := w.flowSet(name)
	set.HasTimeout, set.Timeout = true, contactLife
	return set
}

// Contacts lists the recent ones of a pod that has had a [ContactWatch]. crowded is set if some may be missing.
func Contacts(namespace string) (contacts []Contact, crowded bool, _ error) {
	w := contactsOf(namespace)
	err := w.withTables(func(conn *nftables.Conn) error {
		for _, name := range []string{clientsSet, peersSet} {
			now := time.Now()
			elements, err := conn.GetSetElements(w.contactSet(name))
			if err != nil {
				return errAltered
			}
			crowded = crowded || len(elements) >= setSize
			for _, element := range elements {
				f, err := decodeFlow(element.Key)
				if err != nil {
					return err
				}
				contacts = append(contacts, Contact{
					Peer: f.addr, Port: f.port, Inbound: name == clientsSet, Datagram: f.protocol == unix.IPPROTO_UDP,
					At: now.Add(element.Expires - contactLife),
				})
			}
		}
		return nil
	})
	return contacts, crowded, err
}

// A ContactWatch has the kernel record a pod's contacts, but for kubelet's probes.
//
// Those look like any connection from the node, and only the node knows whose socket has sent one. So the first packet
// of such a connection waits until that has been looked up.
type ContactWatch struct {
	watch  Watch
	tables *nftables.Conn
	queue  *queue

	mu sync.Mutex
	// onNode has the last contact with each probed port that was not kubelet's.
	onNode map[uint16]Contact
}

// WatchContacts replaces an earlier watch of the pod. probed are the ports that kubelet connects to.
// A contact from the node may be missed within grain of the last.
func WatchContacts(namespace string, probed []uint16, kubelet Kubelet, grain time.Duration) (_ *ContactWatch, err error) {
	c := &ContactWatch{watch: contactsOf(namespace), onNode: map[uint16]Contact{}}
	opened, err := c.watch.openNamespace()
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	if c.tables, err = dialTables(opened); err != nil {
		return nil, err
	}
	origins, err := kubelet.Origins()
	if err != nil {
		closeTables(c.tables)
		return nil, err
	}
	_ = c.watch.endLease(c.tables) // an earlier daemon's could bring packets before the queue is ready for them
	if c.queue, err = openQueue(opened, c.watch.queueNumber()); err != nil {
		origins.Close()
		closeTables(c.tables)
		return nil, fmt.Errorf("the node's kernel refused the netfilter queue that tells probes from clients: %w", err)
	}
	go c.receive(origins, grain)
	install := func(conn *nftables.Conn, enqueue expr.Any) error {
		return c.watch.installContacts(conn, origins.node.addrs, probed, enqueue)
	}
	if err := c.watch.withEitherQueue(c.tables, install); err != nil {
		c.Close()
		return nil, fmt.Errorf("the node's kernel refused the nftables rules that watch its network: %.100s", firstLine(err))
	}
	return c, nil
}

func (c *ContactWatch) receive(origins *Origins, grain time.Duration) {
	defer origins.Close()
	// A look takes a millisecond, which a busy client must not pay each time.
	for lastClient := (time.Time{}); ; {
		packets, err := c.queue.receive()
		// ENOENT answers a verdict on a packet that has gone.
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return
		}
		for _, packet := range packets {
			isClient := time.Since(lastClient) > grain && origins.Of(packet.from, packet.to) == FromClient
			c.queue.accept(packet.id)
			if isClient {
				lastClient = time.Now()
				c.mu.Lock()
				c.onNode[packet.to.Port()] = Contact{Peer: packet.from.Addr(), Port: packet.to.Port(), Inbound: true, At: lastClient}
				c.mu.Unlock()
			}
		}
	}
}

// RenewPeriod is the longest between two calls of [ContactWatch.Renew].
const RenewPeriod = leasePeriod

// Renew keeps connections from the node being looked up. Otherwise they pass unseen, so a daemon that hangs fails no probe.
func (c *ContactWatch) Renew() error { return c.watch.renewLease(c.tables) }

// OnNode returns the contacts that [Contacts] does not have.
func (c *ContactWatch) OnNode() []Contact {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.onNode))
}

// Close leaves the kernel's part, which a sleeping pod still needs. The watch may be nil.
func (c *ContactWatch) Close() {
	if c == nil {
		return
	}
	_ = c.watch.endLease(c.tables) // with the queue closed the rule does nothing either
	c.queue.acceptAll()
	closeTables(c.tables)
	c.queue.acceptAll()
	c.queue.close()
}
