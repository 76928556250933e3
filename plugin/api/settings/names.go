package settings

import "strings"

// CheckName reports whether name can name a snapshot: it must be a DNS subdomain. The error is an
// [*Error] about [AnnotationCheckpoint].
func CheckName(name string) error { return checkObjectName(AnnotationCheckpoint, name) }

func checkObjectName(field, name string) error {
	if name == "" {
		return invalid(field, "the name is empty; give one, or remove the annotation")
	}
	for label := range strings.SplitSeq(name, ".") {
		if len(name) > maxObjectNameBytes || !isLabel(label) {
			return invalid(field, "%.64q is not a valid name; "+
				"use up to %d lower-case letters, digits, - and ., with a letter or digit at each end and around each dot",
				name, maxObjectNameBytes)
		}
	}
	return nil
}

func checkContainerName(field, name string) error {
	switch {
	case name == "":
		return invalid(field, "the container's name is missing; add it")
	case len(name) > maxContainerNameBytes || !isLabel(name):
		return invalid(field, "%.64q is not a container's name; use up to %d lower-case letters, digits and -, as in the pod's spec",
			name, maxContainerNameBytes)
	}
	return nil
}

func isLabel(s string) bool {
	return s != "" && s[0] != '-' && s[len(s)-1] != '-' &&
		strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

// checkEnvName quotes nothing, because the likely mistake is NAME=value.
func checkEnvName(field, name string) error {
	unfit := func(r rune) bool { return r <= ' ' || r > '~' || r == '=' || r == ',' }
	if name == "" || len(name) > maxEnvNameBytes || strings.ContainsFunc(name, unfit) {
		return invalid(field, "is not a variable's name; give one name per item, such as POD_NAME, with no value and up to %d bytes",
			maxEnvNameBytes)
	}
	return nil
}
