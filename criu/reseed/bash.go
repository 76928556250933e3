package reseed

import "bytes"

// findBash refuses a bash that may read RANDOM. A shell mostly waits for the program that it has started, so
// it counts only if its memory has the variable in an expansion: in a function, or in the script so far as it is read.
func findBash(p *process) {
	if len(p.modulesExporting("get_random_number")) == 0 && len(p.modulesExporting("sbrand")) == 0 {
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
			p.unproven("bash, whose script reads $RANDOM")
		}
	})
}
