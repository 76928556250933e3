package sleep

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/sockets"
	"github.com/rekindle-dev/rekindle/plugin/container/network"
	"github.com/rekindle-dev/rekindle/plugin/container/record"
)

// ignoredPatience is how long a caller that is ignored can keep the pod from sleeping, with one request.
const ignoredPatience = 30 * time.Second

// A Look is what a pod has been doing lately.
type Look struct {
	// Last is the latest that counts as activity. Ignored is the time of the latest that the user has ruled out.
	Last    record.Use
	Ignored time.Time
	// Busy is set while something is under way that does not count, such as a probe.
	Busy bool
}

// Note adds something that counts.
func (l *Look) Note(at time.Time, format string, args ...any) {
	if at.After(l.Last.At) {
		l.Last = record.Use{What: fmt.Sprintf(format, args...), At: at}
	}
}

func (l *Look) ignore(at time.Time) {
	if at.After(l.Ignored) {
		l.Ignored = at
	}
}

// Look finds all but the pod's work on the CPU. onNode are further contacts.
func (p Pod) Look(onNode []network.Contact) (look Look, _ error) {
	contacts, crowded, err := network.Contacts(p.Network)
	if err != nil {
		return look, err
	}
	if crowded {
		look.Note(time.Now(), "traffic with thousands of peers")
	}
	for _, contact := range slices.Concat(contacts, onNode) {
		p.noteContact(&look, contact)
	}
	for _, c := range p.Containers {
		used := c.Records.Used()
		look.Note(used.At, "%s in container %s", used.What, c.Name)
		c.noteCommands(&look)
	}
	return look, p.noteConnections(&look)
}

func (p Pod) noteContact(look *Look, c network.Contact) {
	kind := "a connection"
	if c.Datagram {
		kind = "a datagram"
	}
	switch {
	case p.ignores(c.Peer, 0), c.Inbound && p.ignores(c.Peer, c.Port):
		look.ignore(c.At)
	case c.Inbound:
		look.Note(c.At, "%s from %s to port %d", kind, c.Peer, c.Port)
	default:
		look.Note(c.At, "%s of its own to %s", kind, netip.AddrPortFrom(c.Peer, c.Port))
	}
}

func (p Pod) openSockets() (*sockets.Table, error) {
	namespace, err := os.Open(p.Network)
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	return sockets.Open(namespace)
}

// noteConnections goes by the kernel's own times of each connection, which cost the pod nothing.
func (p Pod) noteConnections(look *Look) error {
	table, err := p.openSockets()
	if err != nil {
		return err
	}
	defer table.Close()
	now := time.Now()
	all, err := table.Conversations()
	if err != nil {
		return err
	}
	origins, err := p.Kubelet.Origins()
	if err != nil {
		return err
	}
	defer origins.Close()
	listens := map[uint16]bool{}
	for _, s := range all {
		listens[s.Local.Port()] = listens[s.Local.Port()] || s.Listening
	}
	isInside := p.insideOf(table, all)
	for _, s := range all {
		open := s.Established || s.State == unix.BPF_TCP_CLOSE_WAIT
		if !open || isInside(s) {
			continue
		}
		origin := network.FromClient
		if p.isProbed(s.Local.Port()) {
			origin = origins.Of(s.Remote, s.Local)
		}
		look.Busy = look.Busy || origin == network.FromKubelet
		if origin == network.FromClient {
			p.noteConnection(look, s, listens[s.Local.Port()], now)
		}
	}
	return nil
}

func (p Pod) noteConnection(look *Look, s sockets.Inet, inbound bool, now time.Time) {
	at := now.Add(-min(s.Talk.SinceSent, s.Talk.SinceReceived))
	// The answer may be due to a timer, which would not wake the pod.
	spokeLast := s.Talk.Heard && (!s.Talk.Spoke || s.Talk.SinceReceived < s.Talk.SinceSent)
	awaited := inbound && spokeLast && (s.Established || s.Inode != 0)
	peer := s.Remote.Addr()
	switch {
	case p.ignores(peer, 0), inbound && p.ignores(peer, s.Local.Port()):
		look.ignore(at)
		look.Busy = look.Busy || awaited && now.Sub(at) < ignoredPatience
	case awaited:
		look.Note(now, "a client from %s on port %d that has spoken last, and may be waiting for an answer", peer, s.Local.Port())
	case inbound:
		look.Note(at, "data on a connection from %s to port %d", peer, s.Local.Port())
	default:
		look.Note(at, "data on a connection of its own to %s", s.Remote)
	}
}

// insideOf returns whether a connection stays among the pod's processes. One of a port-forward is on loopback too, but does not.
func (p Pod) insideOf(table *sockets.Table, all []sockets.Inet) func(sockets.Inet) bool {
	type ends struct{ local, remote netip.AddrPort }
	byEnds := map[ends]sockets.Inet{}
	for _, s := range all {
		byEnds[ends{s.Local, s.Remote}] = s
	}
	held := sync.OnceValue(func() sockets.Held {
		held := sockets.Held{}
		for _, pid := range p.pids() {
			_ = held.Add(pid) // then its connections count
		}
		return held
	})
	return func(s sockets.Inet) bool {
		other, found := byEnds[ends{s.Remote, s.Local}]
		if !found {
			return s.Remote.Addr().IsLoopback()
		}
		if other.Inode == 0 || held()[other.Inode] {
			return true
		}
		// A probe's command may have ended since the list was made.
		other, err := table.Connection(other.Local, other.Remote)
		return err != nil || other.Inode == 0
	}
}
