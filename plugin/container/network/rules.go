package network

import (
	"fmt"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/hooks"
)

// The sets of a watch. Each holds flows.
const (
	// peersSet has the addresses and ports outside the pod that it sent to first.
	peersSet = "peers"
	// clientsSet has the addresses outside the pod that were heard, each with the pod's port.
	clientsSet = "clients"
	// loopbackSet has the listeners inside the pod that were reached from there, except by hooks.
	loopbackSet = "loopback"
	// hooksSet has the connections of hooks, for as long as their handshake may take.
	hooksSet = "hooks"
)

const (
	// setSize bounds the kernel's memory. A probe's command that connects each second takes an hour to fill it.
	setSize          = 4096
	longestHandshake = 5 * time.Second

	echoRequest4, echoRequest6 = 8, 128
)

func (w Watch) flowSet(name string) *nftables.Set {
	port := nftables.TypeInetService
	key := nftables.MustConcatSetType(nftables.TypeIP6Addr, nftables.TypeInetProto, port, port)
	// Without an ID the library would take one from a counter that it does not lock.
	set := &nftables.Set{Table: w.table(), Name: name, ID: 1, KeyType: key, Dynamic: true, Size: setSize}
	if name == hooksSet {
		set.HasTimeout, set.Timeout = true, longestHandshake
	}
	return set
}

// chain sees packets before a service mesh's NAT redirects them. It decides nothing.
func (w Watch) chain(name string, hook *nftables.ChainHook) *nftables.Chain {
	return &nftables.Chain{
		Table: w.table(), Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: nftables.ChainPriorityRaw,
	}
}

type chainRules struct {
	chain *nftables.Chain
	rules []clause
}

func (w Watch) ruleset() []chainRules {
	out := chainRules{chain: w.chain("output", nftables.ChainHookOutput)}
	in := chainRules{chain: w.chain("input", nftables.ChainHookInput)}
	for _, family := range []byte{unix.NFPROTO_IPV4, unix.NFPROTO_IPV6} {
		out.rules = slices.Concat(out.rules, outwardRules(family), loopbackRules(family))
		// A datagram may be a request even if it gets no answer.
		datagram := slices.Concat(offLoopback(expr.MetaKeyIIF), protocolIs(unix.IPPROTO_UDP))
		in.rules = append(in.rules, recordRule(family, datagram, keyLayout{addr: source, port: destination}, clientsSet))
	}
	return []chainRules{out, in}
}

// outwardRules leave out what the kernel sends by itself: neighbour discovery, multicast reports and errors.
func outwardRules(family byte) []clause {
	out := func(test clause) clause { return slices.Concat(offLoopback(expr.MetaKeyOIF), test) }
	host := keyLayout{addr: destination}
	service := keyLayout{addr: destination, port: destination}
	other := protocolIsNone(unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6, unix.IPPROTO_IGMP)
	ping := isPing(unix.IPPROTO_ICMP, echoRequest4)
	if family == unix.NFPROTO_IPV6 {
		ping = isPing(unix.IPPROTO_ICMPV6, echoRequest6)
	}
	return []clause{
		recordRule(family, out(isSYN()), service, peersSet),
		recordRule(family, out(protocolIs(unix.IPPROTO_UDP)), service, peersSet),
		recordRule(family, out(ping), host, peersSet),
		recordRule(family, out(other), host, peersSet),
		recordRule(family, out(isSYNACK()), keyLayout{addr: destination, port: source}, clientsSet),
	}
}

// loopbackRules remember a hook's SYN, because the answer to it does not have its mark.
func loopbackRules(family byte) []clause {
	within := func(tests ...clause) clause {
		return slices.Concat(onLoopback(expr.MetaKeyOIF), slices.Concat(tests...))
	}
	request := keyLayout{addr: destination, port: destination, fromPort: source}
	answer := keyLayout{addr: source, port: source, fromPort: destination}
	notAHook := append(answer.load(family), &expr.Lookup{SourceRegister: addrRegister, SetName: hooksSet, Invert: true})
	datagram := within(protocolIs(unix.IPPROTO_UDP), markIsNot(hooks.Mark))
	return []clause{
		recordRule(family, within(isSYN(), markIs(hooks.Mark)), request, hooksSet),
		recordRule(family, within(isSYNACK(), notAHook), answer, loopbackSet),
		recordRule(family, datagram, keyLayout{addr: destination, port: destination}, loopbackSet),
	}
}

// recordRule adds the flow of each packet that passes a test to a set.
func recordRule(family byte, test clause, key keyLayout, set string) clause {
	add := &expr.Dynset{SrcRegKey: addrRegister, SetName: set, Operation: unix.NFT_DYNSET_OP_UPDATE}
	return slices.Concat(familyIs(family), test, key.load(family), clause{add})
}

func (w Watch) install(conn *nftables.Conn) error {
	conn.CreateTable(w.table())
	if err := conn.AddSet(w.flowSet(hooksSet), nil); err != nil {
		return err
	}
	for _, name := range []string{peersSet, clientsSet, loopbackSet} {
		if err := conn.AddSet(w.flowSet(name), []nftables.SetElement{{Key: sentinel()}}); err != nil {
			return err
		}
	}
	for _, c := range w.ruleset() {
		conn.AddChain(c.chain)
		for _, rule := range c.rules {
			conn.AddRule(&nftables.Rule{Table: c.chain.Table, Chain: c.chain, Exprs: rule})
		}
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("the node's kernel refused the nftables rules that watch its network: %.100s", firstLine(err))
	}
	return nil
}
