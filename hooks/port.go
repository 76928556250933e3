package hooks

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxPortNameBytes is Kubernetes' own limit.
	maxPortNameBytes = 15
	maxPortsListed   = 16
)

// Port is a TCP port: a decimal number, or the name of one of the container's ports.
type Port string

// MarshalJSON writes a number as a JSON number and a name as a string.
func (p Port) MarshalJSON() ([]byte, error) {
	if number, ok := p.number(); ok {
		return json.Marshal(number)
	}
	return json.Marshal(string(p))
}

// UnmarshalJSON takes a number or a string.
func (p *Port) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, &number) == nil {
		*p = Port(number)
		return nil
	}
	return json.Unmarshal(data, (*string)(p))
}

func portOf(number uint16) Port { return Port(strconv.Itoa(int(number))) }

func (p Port) number() (uint16, bool) {
	number, err := strconv.ParseUint(string(p), 10, 16)
	return uint16(number), err == nil && number != 0
}

func (p Port) isName() bool {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	return len(p) <= maxPortNameBytes &&
		strings.ContainsAny(string(p), letters) &&
		strings.Trim(string(p), letters+"0123456789-") == ""
}

func (p *Port) normalize(field string) error {
	port := Port(strings.ToLower(strings.TrimSpace(string(*p))))
	number, isNumber := port.number()
	switch {
	case isNumber:
		*p = portOf(number)
	case port.isName():
		*p = port
	case port == "":
		return invalid(field, "is missing; give a number or the name of one of the container's ports")
	default:
		return invalid(field, "%.32q is not a port; use a number from 1 to 65535 or a port's name", *p)
	}
	return nil
}

func (p *Port) resolve(field string, ports map[string]uint16) error {
	if _, ok := p.number(); ok {
		return nil
	}
	if number := ports[string(*p)]; number != 0 {
		*p = portOf(number)
		return nil
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(ports)), func(name string) bool { return !Port(name).isName() })
	if len(names) == 0 {
		return invalid(field, "no port named %q; use a number, or name a TCP port in the container's ports", *p)
	}
	if len(names) > maxPortsListed {
		names = append(names[:maxPortsListed], "...")
	}
	return invalid(field, "no port named %q; use a number or one of: %s", *p, strings.Join(names, ", "))
}
