package reseed

import (
	"bytes"
	"slices"
)

// findShell refuses a shell that may read RANDOM. A shell mostly waits for the program that it has started, so
// it counts only if its memory has the variable in an expansion: in a function, or in the script so far as it is read.
func findShell(p *process) {
	m := p.program()
	if m == nil || !hasRandomVariable(m) {
		return
	}
	var reads bool
	visit := func(_ uint64, block []byte) {
		for _, expansion := range []string{"$RANDOM", "${RANDOM", "(RANDOM", "( RANDOM"} {
			reads = reads || bytes.Contains(block, []byte(expansion))
		}
	}
	p.scan(visit, func() {
		if reads {
			p.unproven("%s, whose script reads $RANDOM", m.name())
		}
	})
}

// hasRandomVariable is false of dash. bash is known under any name.
func hasRandomVariable(m *module) bool {
	return m.exports("get_random_number") || m.exports("sbrand") ||
		slices.Contains([]string{"bash", "busybox", "ksh", "ksh93", "mksh", "zsh"}, m.name())
}
