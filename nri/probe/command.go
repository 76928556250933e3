package probe

import (
	"regexp"

	corev1 "k8s.io/api/core/v1"
)

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expandCommand replaces each $(NAME) by the value that the container's spec spells out, and $$ by $.
func expandCommand(command []string, env []corev1.EnvVar) []string {
	values := map[string]string{"$$": "$"}
	for _, variable := range env {
		values["$("+variable.Name+")"] = variable.Value
	}
	// Linux would refuse a longer command.
	room := 2 << 20
	expanded := make([]string, len(command))
	for i, arg := range command {
		expanded[i] = reference.ReplaceAllStringFunc(arg, func(found string) string {
			value, known := values[found]
			if !known || len(value) > room {
				return found
			}
			room -= len(value)
			return value
		})
	}
	return expanded
}
