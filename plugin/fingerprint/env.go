package fingerprint

import (
	"maps"
	"net"
	"regexp"
	"strings"

	"github.com/rekindle-dev/rekindle/plugin/contract"
)

// Variables turns an OCI environment into a map. As in runc, the last of a name wins.
func Variables(env []string) map[string]string {
	variables := make(map[string]string, len(env))
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}

func (b *builder) addEnv(env []string, dynamo bool) {
	variables := Variables(env)
	delete(variables, "HOSTNAME")
	for _, name := range contract.DynamoVariables() {
		if dynamo {
			delete(variables, name)
		}
	}
	dropServiceLinks(variables)
	for name, value := range variables {
		b.addText(Env(name), value)
	}
}

var portLink = regexp.MustCompile(`^(.+)_PORT_([0-9]+)_(TCP|UDP|SCTP)$`)

// dropServiceLinks removes the variables that kubelet makes for each Service in the namespace. A
// variable counts as one only if its family is whole and agrees with it, so a user's own DB_PORT stays.
func dropServiceLinks(variables map[string]string) {
	all := maps.Clone(variables)
	hosts := map[string]string{}  // by prefix
	ports := map[[2]string]bool{} // by prefix and number
	for name, url := range all {
		match := portLink.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		prefix, port, protocol, host := match[1], match[2], strings.ToLower(match[3]), all[name+"_ADDR"]
		if _, whole := all[prefix+"_SERVICE_HOST"]; !whole {
			continue
		}
		if url != protocol+"://"+net.JoinHostPort(host, port) || all[name+"_PORT"] != port || all[name+"_PROTO"] != protocol {
			continue
		}
		for _, suffix := range []string{"", "_ADDR", "_PORT", "_PROTO"} {
			delete(variables, name+suffix)
		}
		if all[prefix+"_PORT"] == url {
			delete(variables, prefix+"_PORT")
		}
		hosts[prefix], ports[[2]string{prefix, port}] = host, true
	}
	maps.DeleteFunc(variables, func(name, value string) bool {
		if prefix, ok := strings.CutSuffix(name, "_SERVICE_HOST"); ok && value != "" && hosts[prefix] == value {
			return true
		}
		// PREFIX_SERVICE_PORT, and PREFIX_SERVICE_PORT_NAME for a port with a name. The Service's
		// name and the port's may both hold "service-port".
		for i := range name {
			if rest := name[i:]; (rest == "_SERVICE_PORT" || strings.HasPrefix(rest, "_SERVICE_PORT_")) && ports[[2]string{name[:i], value}] {
				return true
			}
		}
		return false
	})
}
