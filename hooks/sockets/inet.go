package sockets

import (
	"encoding/binary"
	"io/fs"
	"net/netip"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Inet is a TCP or UDP socket. IPv4 addresses are never in their mapped form.
type Inet struct {
	Local, Remote          netip.AddrPort
	Listening, Established bool
	// Inode is zero for a connection that has been closed, or not yet accepted.
	Inode Inode
	UID   uint32
	// State is one of unix.BPF_TCP_ESTABLISHED and the like.
	State uint8
	// Unread and Unsent are the sizes of a connection's or a UDP socket's queues.
	Unread, Unsent uint32
	// Talk is set only by [Table.Conversations].
	Talk Talk
}

// Talk tells when a connection last had data, or else when it was made.
type Talk struct {
	SinceSent, SinceReceived time.Duration
	// Heard and Spoke are set if any data has been received, and sent.
	Heard, Spoke bool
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

// inetID is struct inet_diag_sockid.
type inetID struct {
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	Interface             uint32
	Cookie                uint64
}

// anyCookie is INET_DIAG_NOCOOKIE in both halves.
const anyCookie = ^uint64(0)

// inetRequest is struct inet_diag_req_v2.
type inetRequest struct {
	Family, Protocol, Extensions, _ uint8
	States                          uint32
	ID                              inetID
}

// inetAnswer is struct inet_diag_msg.
type inetAnswer struct {
	Family, State, _, _ uint8
	ID                  inetID
	_, Unread, Unsent   uint32
	UID, Inode          uint32
}

// Listeners lists the TCP sockets that listen.
func (t *Table) Listeners() ([]Inet, error) {
	return t.inet(inetRequest{Protocol: unix.IPPROTO_TCP, States: listeningState})
}

// TCP lists the TCP sockets that listen or are connected.
func (t *Table) TCP() ([]Inet, error) {
	return t.inet(inetRequest{Protocol: unix.IPPROTO_TCP, States: allStates &^ timeWaitState})
}

// Conversations is TCP, with each connection's Talk.
func (t *Table) Conversations() ([]Inet, error) {
	return t.inet(inetRequest{Protocol: unix.IPPROTO_TCP, States: allStates &^ timeWaitState, Extensions: 1 << (infoAttribute - 1)})
}

// UDP lists the UDP sockets that are bound.
func (t *Table) UDP() ([]Inet, error) {
	return t.inet(inetRequest{Protocol: unix.IPPROTO_UDP, States: allStates})
}

// Connection finds the TCP socket that connects, or tries to connect, two addresses of one family.
func (t *Table) Connection(local, remote netip.AddrPort) (Inet, error) {
	request := inetRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: allStates, ID: inetID{Cookie: anyCookie}}
	if local.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	copy(request.ID.Local[:], local.Addr().AsSlice())
	copy(request.ID.Remote[:], remote.Addr().AsSlice())
	binary.BigEndian.PutUint16(request.ID.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(request.ID.RemotePort[:], remote.Port())
	found, err := ask(t, request, 0, decodeInet)
	if err != nil {
		return Inet{}, err
	}
	// Without such a connection the kernel answers with a listener on the local port, if there is one.
	if len(found) == 0 || found[0].Remote != remote {
		return Inet{}, fs.ErrNotExist
	}
	return found[0], nil
}

func (t *Table) inet(request inetRequest) ([]Inet, error) {
	var all []Inet
	for _, request.Family = range []uint8{unix.AF_INET, unix.AF_INET6} {
		found, err := ask(t, request, netlink.Dump, decodeInet)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}

func decodeInet(data []byte) (Inet, error) {
	var answer inetAnswer
	size, err := binary.Decode(data, binary.NativeEndian, &answer)
	return Inet{
		Talk:        decodeTalk(data[size:]),
		Local:       endpoint(answer.Family, answer.ID.Local, answer.ID.LocalPort),
		Remote:      endpoint(answer.Family, answer.ID.Remote, answer.ID.RemotePort),
		Listening:   answer.State == unix.BPF_TCP_LISTEN,
		Established: answer.State == unix.BPF_TCP_ESTABLISHED,
		Inode:       Inode(answer.Inode),
		UID:         answer.UID,
		State:       answer.State,
		Unread:      answer.Unread,
		Unsent:      answer.Unsent,
	}, err
}

// infoAttribute is INET_DIAG_INFO.
const infoAttribute = 2

// tcpInfo is the start of struct tcp_info. Its times are in milliseconds.
type tcpInfo struct {
	_                                   [11]uint32
	SinceDataSent, _, SinceDataReceived uint32
	_                                   [24]uint32
	DataSegmentsIn, DataSegmentsOut     uint32
}

func decodeTalk(encoded []byte) Talk {
	var info tcpInfo
	attributes, _ := netlink.UnmarshalAttributes(encoded) // the kernel has written them
	for _, attribute := range attributes {
		if attribute.Type == infoAttribute {
			_, _ = binary.Decode(attribute.Data, binary.NativeEndian, &info) // likewise
		}
	}
	return Talk{
		SinceSent:     time.Duration(info.SinceDataSent) * time.Millisecond,
		SinceReceived: time.Duration(info.SinceDataReceived) * time.Millisecond,
		Heard:         info.DataSegmentsIn > 0,
		Spoke:         info.DataSegmentsOut > 0,
	}
}

func endpoint(family uint8, address [16]byte, port [2]byte) netip.AddrPort {
	addr := netip.AddrFrom16(address).Unmap()
	if family == unix.AF_INET {
		addr = netip.AddrFrom4([4]byte(address[:4]))
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(port[:]))
}
