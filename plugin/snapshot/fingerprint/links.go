package fingerprint

import (
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
)

var portLink = regexp.MustCompile(`^(.+)_PORT_([0-9]+)_(TCP|UDP|SCTP)$`)

// ServiceLinks returns a digest of the variables that kubelet makes for each Service, by their prefix.
// They are no part of a fingerprint, because a snapshot with a name need not know of every Service.
func ServiceLinks(env, perPodEnv []string) map[string]string {
	variables := Variables(env)
	links := findServiceLinks(variables)
	texts := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(links)) {
		prefix := links[name]
		if !slices.Contains(perPodEnv, name) {
			texts[prefix] = fmt.Appendf(texts[prefix], "%q %q\n", name, variables[name])
		}
	}
	digests := map[string]string{}
	for prefix, text := range texts {
		// A namespace can have thousands, and each start reads them.
		digests[prefix] = digest(text)[:16]
	}
	return digests
}

// findServiceLinks maps each such variable to its prefix. A variable counts as one only if its
// family is whole and agrees with it, so a user's own DB_PORT does not.
func findServiceLinks(all map[string]string) map[string]string {
	links := map[string]string{}
	hosts := map[string]string{}  // by prefix
	ports := map[[2]string]bool{} // by prefix and number
	for name, url := range all {
		match := portLink.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		prefix, port, protocol := match[1], match[2], strings.ToLower(match[3])
		host := all[name+"_ADDR"]
		if _, whole := all[prefix+"_SERVICE_HOST"]; !whole {
			continue
		}
		if url != protocol+"://"+net.JoinHostPort(host, port) || all[name+"_PORT"] != port || all[name+"_PROTO"] != protocol {
			continue
		}
		for _, suffix := range []string{"", "_ADDR", "_PORT", "_PROTO"} {
			links[name+suffix] = prefix
		}
		if all[prefix+"_PORT"] == url {
			links[prefix+"_PORT"] = prefix
		}
		hosts[prefix] = host
		ports[[2]string{prefix, port}] = true
	}
	for name, value := range all {
		if prefix, ok := strings.CutSuffix(name, "_SERVICE_HOST"); ok && value != "" && hosts[prefix] == value {
			links[name] = prefix
		}
		// PREFIX_SERVICE_PORT, and PREFIX_SERVICE_PORT_NAME for a port with a name. The Service's
		// name and the port's may both hold "service-port".
		for i := range name {
			isPort := name[i:] == "_SERVICE_PORT" || strings.HasPrefix(name[i:], "_SERVICE_PORT_")
			if isPort && ports[[2]string{name[:i], value}] {
				links[name] = name[:i]
			}
		}
	}
	return links
}
