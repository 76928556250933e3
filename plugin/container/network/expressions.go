package network

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A clause is a part of a rule. A test that fails ends its rule.
type clause = []expr.Any

// The registers. A set's key is loaded into those from addrRegister on.
const (
	testRegister     = unix.NFT_REG_1
	addrRegister     = unix.NFT_REG_2
	addr4Register    = unix.NFT_REG32_07
	protocolRegister = unix.NFT_REG32_08
	portRegister     = unix.NFT_REG32_09
	fromPortRegister = unix.NFT_REG32_10
)

const (
	loopbackIndex = 1
	synFlag       = 0x02
	ackFlag       = 0x10
	flagsOffset   = 13
)

func metaIs(key expr.MetaKey, op expr.CmpOp, value []byte) clause {
	return clause{&expr.Meta{Key: key, Register: testRegister}, &expr.Cmp{Op: op, Register: testRegister, Data: value}}
}

func native(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }

// onLoopback tests the interface, which is expr.MetaKeyIIF or expr.MetaKeyOIF. Whatever a pod sends
// to an address of its own goes through loopback.
func onLoopback(device expr.MetaKey) clause {
	return metaIs(device, expr.CmpOpEq, native(loopbackIndex))
}
func offLoopback(device expr.MetaKey) clause {
	return metaIs(device, expr.CmpOpNeq, native(loopbackIndex))
}

func familyIs(family byte) clause { return metaIs(expr.MetaKeyNFPROTO, expr.CmpOpEq, []byte{family}) }
func protocolIs(protocol byte) clause {
	return metaIs(expr.MetaKeyL4PROTO, expr.CmpOpEq, []byte{protocol})
}
func markIs(mark uint32) clause    { return metaIs(expr.MetaKeyMARK, expr.CmpOpEq, native(mark)) }
func markIsNot(mark uint32) clause { return metaIs(expr.MetaKeyMARK, expr.CmpOpNeq, native(mark)) }

func protocolIsNone(protocols ...byte) (c clause) {
	for _, protocol := range protocols {
		c = append(c, metaIs(expr.MetaKeyL4PROTO, expr.CmpOpNeq, []byte{protocol})...)
	}
	return c
}

func transportByteIs(offset uint32, mask, value byte) clause {
	return clause{
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: 1, DestRegister: testRegister},
		&expr.Bitwise{SourceRegister: testRegister, DestRegister: testRegister, Len: 1, Mask: []byte{mask}, Xor: []byte{0}},
		&expr.Cmp{Op: expr.CmpOpEq, Register: testRegister, Data: []byte{value}},
	}
}

// isSYN matches a TCP connection's first packet, and isSYNACK the answer of a listener that takes it.
func isSYN() clause {
	return slices.Concat(protocolIs(unix.IPPROTO_TCP), transportByteIs(flagsOffset, synFlag|ackFlag, synFlag))
}

func isSYNACK() clause {
	return slices.Concat(protocolIs(unix.IPPROTO_TCP), transportByteIs(flagsOffset, synFlag|ackFlag, synFlag|ackFlag))
}

func isPing(protocol, echoRequest byte) clause {
	return slices.Concat(protocolIs(protocol), transportByteIs(0, 0xff, echoRequest))
}

// side is the end of a connection that a field is taken from.
type side int

const (
	neither side = iota
	source
	destination
)

// keyLayout says from which side of a packet each field of a [flow] is taken.
type keyLayout struct{ addr, port, fromPort side }

// load puts a packet's flow into the key's registers.
func (k keyLayout) load(family byte) clause {
	protocol := clause{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: protocolRegister}}
	return slices.Concat(loadAddr(family, k.addr), protocol, loadPort(k.port, portRegister), loadPort(k.fromPort, fromPortRegister))
}

// loadAddr loads an IPv4 address in its mapped form, so that one set serves both families.
func loadAddr(family byte, from side) clause {
	// The destination follows the source in both headers.
	addr := &expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: 8, Len: 16, DestRegister: addrRegister}
	var c clause
	if family == unix.NFPROTO_IPV4 {
		addr = &expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: 12, Len: 4, DestRegister: addr4Register}
		prefix := netip.IPv4Unspecified().As16()
		c = clause{&expr.Immediate{Register: addrRegister, Data: prefix[:]}}
	}
	if from == destination {
		addr.Offset += addr.Len
	}
	return append(c, addr)
}

func loadPort(from side, register uint32) clause {
	if from == neither {
		return clause{&expr.Immediate{Register: register, Data: native(0)}}
	}
	var offset uint32
	if from == destination {
		offset = 2
	}
	return clause{&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: 2, DestRegister: register}}
}
