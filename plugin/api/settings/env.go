package settings

import (
	"maps"
	"strings"
)

// Go listens with Multipath TCP, which CRIU cannot save.
const noMultipath = "multipathtcp=0"

// Env returns the variables that Rekindle sets in a container, given the container's own.
func (s Container) Env(own map[string]string) map[string]string {
	// The container's own GODEBUG comes last, and so wins.
	env := map[string]string{"GODEBUG": strings.TrimSuffix(noMultipath+","+own["GODEBUG"], ",")}
	for _, name := range s.ControlDirVariables() {
		env[name] = ControlDir
	}
	return env
}

// MissingEnv returns the part of [Container.Env] that an environment has not been given yet.
func (s Container) MissingEnv(actual map[string]string) map[string]string {
	env := s.Env(actual)
	maps.DeleteFunc(env, func(name, value string) bool { return actual[name] == value })
	if strings.HasPrefix(actual["GODEBUG"], noMultipath) {
		delete(env, "GODEBUG")
	}
	return env
}

// ControlDirVariables names the variables that Rekindle sets to [ControlDir].
func (s Container) ControlDirVariables() []string { return s.preset().variables }
