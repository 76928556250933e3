package network

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

func (w Watch) installContacts(conn *nftables.Conn, node []netip.Addr, probed []uint16, enqueue expr.Any) error {
	conn.AddTable(w.table())
	// The sets and the chains may be there already. To remove a chain would drop the packets that wait in the pod.
	sets := []*nftables.Set{w.contactSet(clientsSet), w.contactSet(peersSet), w.leaseSet(), w.probeSet()}
	for _, set := range sets {
		if err := conn.AddSet(set, nil); err != nil {
			return err
		}
	}
	conn.FlushSet(w.probeSet())
	if err := conn.SetAddElements(w.probeSet(), probeFlows(node, probed)); err != nil {
		return err
	}
	for _, c := range w.contactRules(enqueue) {
		conn.AddChain(c.chain)
		conn.FlushChain(c.chain)
		for _, rule := range c.rules {
			conn.AddRule(&nftables.Rule{Table: c.chain.Table, Chain: c.chain, Exprs: rule})
		}
	}
	return conn.Flush()
}

// probeSet has the flows that may be kubelet's.
func (w Watch) probeSet() *nftables.Set {
	set := w.flowSet("probes")
	set.Dynamic, set.Size = false, 0
	return set
}

func probeFlows(node []netip.Addr, probed []uint16) (flows []nftables.SetElement) {
	// A node can have the address of each Service too. A probe from one of those would count as a client.
	const mostAddrs = 64
	neverSource := func(a netip.Addr) bool { return a.IsLoopback() || a.Is6() && a.IsLinkLocalUnicast() }
	node = slices.DeleteFunc(slices.Clone(node), neverSource)
	for _, port := range probed {
		for _, addr := range node[:min(len(node), mostAddrs)] {
			key, _ := binary.Append(nil, binary.BigEndian, flowKey{Addr: addr.As16(), Protocol: unix.IPPROTO_TCP, Port: port})
			flows = append(flows, nftables.SetElement{Key: key})
		}
	}
	return flows
}

// contactRules let a connection's later packets pass at the first rule. A connection's own counters tell of its data.
func (w Watch) contactRules(enqueue expr.Any) []chainRules {
	// More connections than this are no probes, and do not wait.
	const probesPerSecond = 20
	accept := clause{&expr.Verdict{Kind: expr.VerdictAccept}}
	later := slices.Concat(protocolIs(unix.IPPROTO_TCP), transportByteIs(flagsOffset, synFlag, 0), accept)
	skipped := func(device expr.MetaKey) []clause { return []clause{later, slices.Concat(onLoopback(device), accept)} }
	in := chainRules{w.chain("input", nftables.ChainHookInput), skipped(expr.MetaKeyIIF)}
	out := chainRules{w.chain("output", nftables.ChainHookOutput), skipped(expr.MetaKeyOIF)}
	client, peer := keyLayout{addr: source, port: destination}, keyLayout{addr: destination, port: destination}
	for _, family := range []byte{unix.NFPROTO_IPV4, unix.NFPROTO_IPV6} {
		inProbes := &expr.Lookup{SourceRegister: addrRegister, SetName: w.probeSet().Name}
		mayBeProbe := slices.Concat(familyIs(family), isSYN(), client.load(family), clause{inProbes})
		often := &expr.Limit{Over: true, Rate: probesPerSecond, Burst: probesPerSecond, Unit: expr.LimitTimeSecond}
		in.rules = append(in.rules,
			slices.Concat(recordRule(family, slices.Concat(mayBeProbe, clause{often}), client, clientsSet), accept),
			slices.Concat(mayBeProbe, w.isLeased(), clause{enqueue}),
			slices.Concat(mayBeProbe, accept))
		for _, first := range []clause{isSYN(), protocolIs(unix.IPPROTO_UDP)} {
			in.rules = append(in.rules, recordRule(family, slices.Concat(first, isListenedTo()), client, clientsSet))
			out.rules = append(out.rules, recordRule(family, first, peer, peersSet))
		}
	}
	return []chainRules{in, out}
}
