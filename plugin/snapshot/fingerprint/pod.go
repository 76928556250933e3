package fingerprint

import (
	"net/netip"
	"slices"
	"strings"
)

// Pod is the pod that a container belongs to.
type Pod struct {
	Name        string       `json:"name"`
	Namespace   string       `json:"namespace"`
	UID         string       `json:"uid"`
	IPs         []netip.Addr `json:"ips,omitempty"`
	HostNetwork bool         `json:"hostNetwork,omitempty"`

	// Ordinal tells the pod from its replicas, if it has a name that lasts.
	Ordinal string `json:"ordinal,omitempty"`

	// Declared is set if the API server's pod was at hand. The fields below come from it.
	Declared       bool   `json:"declared,omitempty"`
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// Derived names the parts that the pod's spec makes from its name, UID or IP.
	Derived []string `json:"derived,omitempty"`
	// Inputs are parts that only the pod's spec shows.
	Inputs Fingerprint `json:"inputs,omitempty"`
}

// distinctiveName is the length from which a pod's name is unlikely to appear in a value by chance.
const distinctiveName = 12

// kubeletTimestamp is an annotation that kubelet adds to each pod, and so to a downward volume.
const kubeletTimestamp = "kubernetes.io/config.seen="

// showsIn guesses whether text was made from the pod's identity.
func (p Pod) showsIn(text string) bool {
	switch {
	case p.UID != "" && strings.Contains(text, p.UID), strings.Contains(text, kubeletTimestamp):
		return true
	case p.Declared:
		return false
	case len(p.Name) >= distinctiveName && strings.Contains(text, p.Name):
		return true
	}
	return !p.HostNetwork && slices.ContainsFunc(p.IPs, func(ip netip.Addr) bool { return containsAddr(text, ip) })
}

// containsAddr does not take 10.0.0.1 for a part of 10.0.0.12.
func containsAddr(text string, ip netip.Addr) bool {
	alphabet := "0123456789."
	if ip.Is6() {
		alphabet = "0123456789abcdef:"
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return !strings.ContainsRune(alphabet, r) })
	// The dots are those of a host name, such as web.10.0.0.1.nip.io.
	return slices.ContainsFunc(words, func(word string) bool { return strings.Trim(word, ".") == ip.String() })
}
