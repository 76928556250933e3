package network

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"
)

// The rule that queues SYNs works on a lease, so a daemon that hangs holds nobody for long.
const (
	leaseTime   = 6 * time.Second
	leasePeriod = leaseTime / 3
)

// queueNumber keeps the containers of a pod apart, and clear of the low numbers that others use.
func (w Watch) queueNumber() uint16 {
	return uint16(crc32.ChecksumIEEE([]byte(w.ContainerID))) | 0x8000
}

func (w Watch) leaseSet() *nftables.Set {
	return &nftables.Set{
		Table: w.table(), Name: "lease", ID: 1, KeyType: nftables.TypeInetProto, HasTimeout: true, Timeout: leaseTime,
	}
}

// divert queues the SYNs from outside the pod that a listener would take. The kernel refuses the
// others as ever, so no listener can appear between a probe that was refused and its result.
func (w Watch) divert(conn *nftables.Conn) error {
	if err := w.withEitherQueue(conn, w.divertBy); err != nil {
		return fmt.Errorf("the node's kernel refused the nftables rule that holds connections: %s", firstLine(err))
	}
	return w.renewLease(conn)
}

// withEitherQueue is needed because a kernel may have either way to queue: iptables' target, or nftables' own.
func (w Watch) withEitherQueue(conn *nftables.Conn, install func(*nftables.Conn, expr.Any) error) error {
	if install(conn, w.iptablesQueue()) == nil {
		return nil
	}
	return install(conn, &expr.Queue{Num: w.queueNumber(), Flag: expr.QueueFlagBypass})
}

func (w Watch) isLeased() clause {
	return clause{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: testRegister},
		&expr.Lookup{SourceRegister: testRegister, SetName: w.leaseSet().Name},
	}
}

// isListenedTo asks anything about the packet's socket, which ends the rule if there is none.
func isListenedTo() clause {
	return clause{&expr.Socket{Key: expr.SocketKeyTransparent, Register: testRegister}}
}

func (w Watch) divertBy(conn *nftables.Conn, enqueue expr.Any) error {
	chain := w.chain("hold", nftables.ChainHookInput)
	conn.AddChain(chain)
	conn.FlushChain(chain) // of an earlier daemon's rule
	if err := conn.AddSet(w.leaseSet(), nil); err != nil {
		return err
	}
	rule := slices.Concat(offLoopback(expr.MetaKeyIIF), isSYN(), w.isLeased(), isListenedTo(), clause{enqueue})
	conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: rule})
	return conn.Flush()
}

// iptablesQueue has a struct xt_NFQ_info_v3. With bypass, packets go on while nobody reads the queue.
func (w Watch) iptablesQueue() expr.Any {
	const queues, bypassFlag, padding = 1, 1, 0
	var info xt.Unknown
	for _, field := range []uint16{w.queueNumber(), queues, bypassFlag, padding} {
		info = binary.NativeEndian.AppendUint16(info, field)
	}
	return &expr.Target{Name: "NFQUEUE", Rev: 3, Info: &info}
}

func (w Watch) renewLease(conn *nftables.Conn) error {
	conn.FlushSet(w.leaseSet())
	if err := conn.SetAddElements(w.leaseSet(), []nftables.SetElement{{Key: []byte{unix.IPPROTO_TCP}}}); err != nil {
		return err
	}
	return conn.Flush()
}

func (w Watch) endLease(conn *nftables.Conn) error {
	conn.FlushSet(w.leaseSet())
	return conn.Flush()
}
