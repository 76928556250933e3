package settings

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	shortestSleepAfter = time.Second
	maxIgnoredCallers  = 64
)

// Sleep says when a pod sleeps. After is zero for one that never does.
type Sleep struct {
	After  time.Duration
	Ignore Callers
}

// Callers are those who do not keep a pod awake.
type Callers struct {
	// Peers are ignored on any port, and in both directions.
	Peers []netip.Prefix
	// Ports are the pod's own, by their numbers or names.
	Ports []string
}

func asksOfSleep(annotations map[string]string) bool {
	_, after := annotations[AnnotationSleepAfter]
	_, ignore := annotations[AnnotationSleepIgnore]
	return after || ignore
}

// SleepOf reads only the two annotations, which can be changed on a pod that runs. The error is an [*Error].
func SleepOf(annotations map[string]string) (Sleep, error) {
	var pod Pod
	for _, key := range []string{AnnotationSleepAfter, AnnotationSleepIgnore} {
		if value, set := annotations[key]; set && !OptedOut(annotations) {
			if err := pod.set(key, value); err != nil {
				return Sleep{}, err
			}
		}
	}
	return pod.Sleep, nil
}

func parseSleepAfter(value string) (time.Duration, error) {
	if slices.Contains([]string{"never", "off", "false"}, fold(value)) {
		return 0, nil
	}
	var after Duration
	if err := after.UnmarshalText([]byte(value)); err != nil {
		return 0, invalid(AnnotationSleepAfter, "%v, or never", err)
	}
	if time.Duration(after) < shortestSleepAfter {
		return 0, invalid(AnnotationSleepAfter, "%v is too short; use at least %v, or never", after, shortestSleepAfter)
	}
	return time.Duration(after), nil
}

// parseCallers takes a list as people write one: with commas, spaces or lines, and with or without brackets and quotes.
func parseCallers(value string) (callers Callers, _ error) {
	isSeparator := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;[]"'`, r) }
	items := slices.DeleteFunc(strings.FieldsFunc(value, isSeparator), func(item string) bool { return item == "-" })
	if len(items) > maxIgnoredCallers {
		return Callers{}, invalid(AnnotationSleepIgnore, "has %d entries; use at most %d", len(items), maxIgnoredCallers)
	}
	for _, item := range items {
		if !callers.add(item) {
			return Callers{}, invalid(AnnotationSleepIgnore, "%.64q is not an address, a range of them or a port of the pod; "+
				"write such as 10.0.0.7, 10.2.0.0/16, 9090 or metrics", item)
		}
	}
	return callers, nil
}

func (c *Callers) add(item string) bool {
	const longestPortName = 15
	if addr, err := netip.ParseAddr(item); err == nil {
		item = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()).String()
	}
	if prefix, err := netip.ParsePrefix(item); err == nil {
		c.Peers = append(c.Peers, prefix.Masked())
		return true
	}
	port := strings.ToLower(item)
	c.Ports = append(c.Ports, port)
	if strings.ContainsFunc(port, unicode.IsLetter) {
		return isLabel(port) && len(port) <= longestPortName
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0
}

// PortNumbers resolves the ports by a pod's named ones. The error is an [*Error].
func (c Callers) PortNumbers(named map[string]uint16) (numbers []uint16, _ error) {
	for _, port := range c.Ports {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil {
			number = uint64(named[port])
		}
		if number == 0 {
			return nil, invalid(AnnotationSleepIgnore, "no container has a TCP port named %q; give its number", port)
		}
		numbers = append(numbers, uint16(number))
	}
	return numbers, nil
}
