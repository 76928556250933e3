package sockets

import (
	"bytes"
	"encoding/binary"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Unix is a Unix socket.
type Unix struct {
	Inode Inode
	// Peer is zero unless the other end is open in some process.
	Peer Inode
	// Name is its path, or @ and its abstract name. An accepted socket has its listener's.
	Name      string
	Listening bool
}

// From linux/unix_diag.h.
const (
	showName, showPeer           = 0x1, 0x4
	nameAttribute, peerAttribute = 0, 2
)

// unixRequest is struct unix_diag_req.
type unixRequest struct {
	Family, _, _, _ uint8
	States, _, Show uint32
	_               [2]uint32
}

// unixAnswer is struct unix_diag_msg.
type unixAnswer struct {
	_, _, State, _ uint8
	Inode          uint32
	_              [2]uint32
}

// Unix lists the Unix sockets. Both ends of a connection are in the namespace of the one that made it.
func (t *Table) Unix() ([]Unix, error) {
	return ask(t, unixRequest{Family: unix.AF_UNIX, States: allStates, Show: showName | showPeer}, netlink.Dump, decodeUnix)
}

func decodeUnix(data []byte) (Unix, error) {
	var answer unixAnswer
	size, err := binary.Decode(data, binary.NativeEndian, &answer)
	if err != nil {
		return Unix{}, err
	}
	attributes, err := netlink.NewAttributeDecoder(data[size:])
	if err != nil {
		return Unix{}, err
	}
	socket := Unix{Inode: Inode(answer.Inode), Listening: answer.State == unix.BPF_TCP_LISTEN}
	for attributes.Next() {
		switch attributes.Type() {
		case nameAttribute:
			socket.Name = unixName(attributes.Bytes())
		case peerAttribute:
			socket.Peer = Inode(attributes.Uint32())
		}
	}
	return socket, attributes.Err()
}

func unixName(raw []byte) string {
	if abstract, ok := bytes.CutPrefix(raw, []byte{0}); ok {
		return "@" + string(abstract)
	}
	return unix.ByteSliceToString(raw)
}
