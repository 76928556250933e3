package network

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

var errAltered = errors.New("something in the pod changed the nftables rules that watch its network")

// flow is an element of a set. The set says whose address and port it has.
type flow struct {
	addr     netip.Addr
	protocol uint8
	port     uint16
	// fromPort is the connecting end's, for TCP on loopback.
	fromPort uint16
}

// flowKey is a flow as the kernel keeps it.
type flowKey struct {
	Addr     [16]byte
	Protocol uint8
	_        [3]byte
	Port     uint16
	_        [2]byte
	FromPort uint16
	_        [2]byte
}

// sentinel is an element that no packet makes. A set without it has been emptied.
func sentinel() []byte { return bytes.Repeat([]byte{0xff}, binary.Size(flowKey{})) }

func (f flow) endpoint() netip.AddrPort { return netip.AddrPortFrom(f.addr, f.port) }

func (f flow) String() string {
	const dnsPort = 53
	if f.port == dnsPort {
		return f.endpoint().String() + " (DNS)"
	}
	switch f.protocol {
	case unix.IPPROTO_TCP:
		return f.endpoint().String()
	case unix.IPPROTO_UDP:
		return f.endpoint().String() + " (UDP)"
	case unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6:
		return f.addr.String() + " (ping)"
	}
	return fmt.Sprintf("%s (IP protocol %d)", f.addr, f.protocol)
}

// flows are what a watch has seen.
type flows struct{ peers, clients, loopback []flow }

// full reports whether a set may have missed a flow. The sentinel takes one place.
func full(set []flow) bool { return len(set)+1 >= setSize }

func (w Watch) read() (seen flows, err error) {
	if w.Failure != "" {
		return seen, errors.New(w.Failure)
	}
	err = w.withTables(func(conn *nftables.Conn) (err error) {
		if err := w.checkRules(conn); err != nil {
			return err
		}
		if seen.peers, err = w.readSet(conn, peersSet); err != nil {
			return err
		}
		if seen.clients, err = w.readSet(conn, clientsSet); err != nil {
			return err
		}
		seen.loopback, err = w.readSet(conn, loopbackSet)
		return err
	})
	return seen, err
}

// checkRules notices a privileged container that has flushed the pod's ruleset, or a part of it.
func (w Watch) checkRules(conn *nftables.Conn) error {
	table, err := conn.ListTableOfFamily(w.table().Name, nftables.TableFamilyINet)
	if errors.Is(err, fs.ErrNotExist) {
		return errAltered
	}
	if err != nil {
		return err
	}
	if table.Flags != 0 {
		return errAltered
	}
	for _, c := range w.ruleset() {
		rules, err := conn.GetRules(table, c.chain)
		if err != nil || len(rules) != len(c.rules) {
			return errAltered
		}
	}
	return nil
}

func (w Watch) readSet(conn *nftables.Conn, name string) ([]flow, error) {
	elements, err := conn.GetSetElements(w.flowSet(name))
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(elements, func(e nftables.SetElement) bool { return bytes.Equal(e.Key, sentinel()) })
	if at < 0 {
		return nil, errAltered
	}
	var set []flow
	for _, element := range slices.Delete(elements, at, at+1) {
		f, err := decodeFlow(element.Key)
		if err != nil {
			return nil, err
		}
		set = append(set, f)
	}
	return set, nil
}

func decodeFlow(encoded []byte) (flow, error) {
	var key flowKey
	if _, err := binary.Decode(encoded, binary.BigEndian, &key); err != nil {
		return flow{}, errAltered
	}
	return flow{addr: netip.AddrFrom16(key.Addr).Unmap(), protocol: key.Protocol, port: key.Port, fromPort: key.FromPort}, nil
}

// ReachedOut reports whether the pod is known to have sent to a peer. It is cheaper than [Watch.Inspect].
func (w Watch) ReachedOut() bool {
	seen, _ := w.read()
	return len(seen.peers) > 0
}

// firstLine drops the errors of the messages that followed a refused one.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
