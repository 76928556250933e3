package fingerprint

import (
	"maps"
	"slices"
	"strings"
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

// PerPodVariables returns those of an environment that differ by pod: HOSTNAME, and the ones in perPodEnv.
func PerPodVariables(env, perPodEnv []string) map[string]string {
	variables := Variables(env)
	maps.DeleteFunc(variables, func(name, _ string) bool { return name != "HOSTNAME" && !slices.Contains(perPodEnv, name) })
	return variables
}

func (b *builder) addEnv(env []string, setByRekindle []string) {
	variables := Variables(env)
	delete(variables, "HOSTNAME")
	for _, name := range setByRekindle {
		delete(variables, name)
	}
	for name := range findServiceLinks(variables) {
		delete(variables, name)
	}
	for name, value := range variables {
		b.addText(Env(name), value)
	}
}
