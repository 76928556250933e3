package sockets

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Inet is a TCP or UDP socket. IPv4 addresses are never in their mapped form.
type Inet struct {
	Local, Remote netip.AddrPort
	Listening     bool
	// Inode is zero for a connection that has been closed, or not yet accepted.
	Inode Inode
}

// Receives reports whether the socket is bound so that it could get what is sent to addr.
func (s Inet) Receives(addr netip.AddrPort) bool {
	bound := s.Local.Addr()
	return s.Local.Port() == addr.Port() && (bound.IsUnspecified() || bound == addr.Addr())
}

// Masks of the kernel's TCP states.
const (
	allStates      = ^uint32(0)
	listeningState = 1 << unix.BPF_TCP_LISTEN
	timeWaitState  = 1 << unix.BPF_TCP_TIME_WAIT
)

// inetRequest is struct inet_diag_req_v2.
type inetRequest struct {
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	_                               [48]byte
}

// inetAnswer is struct inet_diag_msg.
type inetAnswer struct {
	Family, State, _, _   uint8
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	_                     [7]uint32
	Inode                 uint32
}

// Listeners lists the TCP sockets that listen.
func (t *Table) Listeners() ([]Inet, error) { return t.inet(unix.IPPROTO_TCP, listeningState) }

// TCP lists the TCP sockets that listen or are connected.
func (t *Table) TCP() ([]Inet, error) { return t.inet(unix.IPPROTO_TCP, allStates&^timeWaitState) }

// UDP lists the UDP sockets that are bound.
func (t *Table) UDP() ([]Inet, error) { return t.inet(unix.IPPROTO_UDP, allStates) }

func (t *Table) inet(protocol uint8, states uint32) ([]Inet, error) {
	var found []Inet
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		request, err := binary.Append(nil, binary.NativeEndian, inetRequest{Family: family, Protocol: protocol, States: states})
		if err != nil {
			return nil, err
		}
		messages, err := t.dump(request)
		if err != nil {
			return nil, err
		}
		for _, message := range messages {
			var answer inetAnswer
			if _, err := binary.Decode(message.Data, binary.NativeEndian, &answer); err != nil {
				return nil, err
			}
			found = append(found, Inet{
				Local:     endpoint(answer.Family, answer.Local, answer.LocalPort),
				Remote:    endpoint(answer.Family, answer.Remote, answer.RemotePort),
				Listening: answer.State == unix.BPF_TCP_LISTEN,
				Inode:     Inode(answer.Inode),
			})
		}
	}
	return found, nil
}

func endpoint(family uint8, address [16]byte, port [2]byte) netip.AddrPort {
	addr := netip.AddrFrom16(address).Unmap()
	if family == unix.AF_INET {
		addr = netip.AddrFrom4([4]byte(address[:4]))
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(port[:]))
}
