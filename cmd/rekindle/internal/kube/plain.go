package kube

import (
	"strings"
	"unicode"
)

// Plain keeps text from a pod or a node from giving orders to the terminal.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
