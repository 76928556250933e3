package network

import (
	"encoding/binary"
	"math"
	"net/netip"
	"os"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks/thread"
)

// From linux/netfilter/nfnetlink_queue.h.
const (
	packetMessage, verdictMessage, configMessage, batchVerdictMessage = 0, 1, 2, 3

	packetHeaderAttribute, verdictHeaderAttribute, payloadAttribute = 1, 2, 10

	commandAttribute, paramsAttribute, lengthAttribute, maskAttribute, flagsAttribute = 1, 2, 3, 4, 5

	bindCommand, copyPacket, failOpenFlag = 1, 2, 1

	acceptVerdict = 1

	// headBytes is the size of the struct nfgenmsg, which comes before a message's attributes.
	headBytes = 4
)

const (
	// queueLength is how many connections can be held. The kernel lets any more through.
	queueLength = 4096
	// headerBytes reach a packet's ports.
	headerBytes = 80
)

// queue is an NFQUEUE. The kernel numbers its packets in order.
type queue struct {
	conn   *netlink.Conn
	number uint16
}

// syn is a queued packet. Its addresses are zero if they could not be read.
type syn struct {
	id       uint32
	from, to netip.AddrPort
}

func openQueue(namespace *os.File, number uint16) (*queue, error) {
	q := &queue{number: number}
	err := thread.InNetwork(namespace, func() (err error) {
		q.conn, err = netlink.Dial(unix.NETLINK_NETFILTER, nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := q.bind(); err != nil {
		q.close()
		return nil, err
	}
	return q, nil
}

func (q *queue) bind() error {
	// The packets that find the socket full are let through, which is no error.
	if err := q.conn.SetOption(netlink.NoENOBUFS, true); err != nil {
		return err
	}
	message, err := q.message(configMessage,
		netlink.Attribute{Type: commandAttribute, Data: []byte{bindCommand, 0, 0, 0}},
		netlink.Attribute{Type: paramsAttribute, Data: append(bigEndian(headerBytes), copyPacket)},
		netlink.Attribute{Type: lengthAttribute, Data: bigEndian(queueLength)},
		netlink.Attribute{Type: maskAttribute, Data: bigEndian(failOpenFlag)},
		netlink.Attribute{Type: flagsAttribute, Data: bigEndian(failOpenFlag)})
	if err != nil {
		return err
	}
	message.Header.Flags |= netlink.Acknowledge
	_, err = q.conn.Execute(message)
	return err
}

// close makes the kernel drop what is still queued, as the daemon's death does. A client sends its SYN again.
func (q *queue) close() { _ = q.conn.Close() }

func bigEndian(value uint32) []byte { return binary.BigEndian.AppendUint32(nil, value) }

func (q *queue) message(kind netlink.HeaderType, attributes ...netlink.Attribute) (netlink.Message, error) {
	body, err := netlink.MarshalAttributes(attributes)
	head := binary.BigEndian.AppendUint16([]byte{unix.AF_UNSPEC, unix.NFNETLINK_V0}, q.number)
	header := netlink.Header{Type: unix.NFNL_SUBSYS_QUEUE<<8 | kind, Flags: netlink.Request}
	return netlink.Message{Header: header, Data: append(head, body...)}, err
}

func (q *queue) accept(id uint32) { q.verdict(verdictMessage, id) }
func (q *queue) acceptAll()       { q.verdict(batchVerdictMessage, math.MaxInt32) }

// verdict reports no error: it fails only once the queue is closed, or the packet is gone.
func (q *queue) verdict(kind netlink.HeaderType, id uint32) {
	header := append(bigEndian(acceptVerdict), bigEndian(id)...)
	message, err := q.message(kind, netlink.Attribute{Type: verdictHeaderAttribute, Data: header})
	if err == nil {
		_, _ = q.conn.Send(message)
	}
}

// receive waits for packets. An error may be the kernel's answer to a verdict.
func (q *queue) receive() ([]syn, error) {
	messages, err := q.conn.Receive()
	var packets []syn
	for _, message := range messages {
		if packet, ok := decodePacket(message); ok {
			packets = append(packets, packet)
		}
	}
	return packets, err
}

func decodePacket(message netlink.Message) (packet syn, ok bool) {
	if message.Header.Type != unix.NFNL_SUBSYS_QUEUE<<8|packetMessage || len(message.Data) < headBytes {
		return packet, false
	}
	attributes, err := netlink.NewAttributeDecoder(message.Data[headBytes:])
	if err != nil {
		return packet, false
	}
	for attributes.Next() {
		data := attributes.Bytes()
		switch {
		case attributes.Type() == packetHeaderAttribute && len(data) >= 4:
			packet.id = binary.BigEndian.Uint32(data)
			ok = true
		case attributes.Type() == payloadAttribute:
			packet.from, packet.to = decodeHeaders(data)
		}
	}
	return packet, ok
}

func decodeHeaders(packet []byte) (from, to netip.AddrPort) {
	const header4, header6 = 20, 40
	var source, destination netip.Addr
	var transport []byte
	switch {
	case len(packet) >= header4 && packet[0]>>4 == 4:
		source, destination = netip.AddrFrom4([4]byte(packet[12:16])), netip.AddrFrom4([4]byte(packet[16:20]))
		transport = packet[min(int(packet[0]&0xf)*4, len(packet)):]
	case len(packet) >= header6 && packet[6] == unix.IPPROTO_TCP:
		source, destination = netip.AddrFrom16([16]byte(packet[8:24])), netip.AddrFrom16([16]byte(packet[24:40]))
		transport = packet[header6:]
	}
	if len(transport) < 4 {
		return from, to
	}
	from = netip.AddrPortFrom(source, binary.BigEndian.Uint16(transport))
	to = netip.AddrPortFrom(destination, binary.BigEndian.Uint16(transport[2:]))
	return from, to
}
