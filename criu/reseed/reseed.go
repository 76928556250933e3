// Package reseed finds the random generators in a dump, and gives each clone its own.
//
// Find does the searching once, at the capture, and records sites: addresses, and what to write there.
// Patches turns those into bytes for one clone.
package reseed

import (
	"fmt"
	"slices"

	"github.com/rekindle-dev/rekindle/criu"
)

// Findings is what Find has to report.
type Findings struct {
	// Unproven names each runtime or library whose generator may repeat in a clone. It is sorted.
	Unproven []string
}

// A finder looks at one process for the generators of one runtime or library. If that is present, the finder
// either records the sites that reseed all of them, or calls unproven.
type finder struct {
	// subject names what it looks for, should it fail.
	subject string
	find    func(*process)
}

func finders() []finder {
	return []finder{
		{"a program's files", findUnreadable},
		{"OpenSSL", findOpenSSL},
		{"BoringSSL", findForkDetectors},
		{"arc4random", findArc4random},
		{"GnuTLS", findGnuTLS},
		{"the C library's rand", findLibc},
		{"Python", findPython},
		{"PyTorch", findPyTorch},
		{"Ruby", findRuby},
		{"Redis", findRedis},
		{"Rust's rand", findRust},
		{"bash", findBash},
		{"a library of cryptography", findRefusedLibraries},
		{"a runtime", findRefusedRuntimes},
		{"Node.js", findNode},
		{"Go's runtime", findGo},
		{"the JVM", findJVM},
	}
}

// Find searches the dump in dumpDir, and records its sites there. root is the container's root as the
// node sees it. It must run before criu.Map, which moves pages out of its sight.
func Find(dumpDir, root string) (Findings, error) {
	found := &report{}
	err := criu.ReadProcesses(dumpDir, root, func(processes []*criu.Process) error {
		files := &fileCache{byPath: map[string]*objectFile{}}
		for _, dumped := range processes {
			if err := newProcess(dumped, files, found).search(finders()); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return Findings{}, fmt.Errorf("search for random generators: %w", err)
	}
	if err := writeSites(dumpDir, found.sites); err != nil {
		return Findings{}, err
	}
	slices.Sort(found.unproven)
	return Findings{Unproven: found.unproven}, nil
}

// maxUnproven keeps a refusal readable.
const maxUnproven = 16

// A report collects what the finders say of all processes.
type report struct {
	sites    []site
	unproven []string
	size     tally
	// rewinds counts the work of tracing generators to their seeds.
	rewinds int
}

func (r *report) addUnproven(name string) {
	if len(r.unproven) < maxUnproven && !slices.Contains(r.unproven, name) {
		r.unproven = append(r.unproven, name)
	}
}

func (r *report) addSite(s site) {
	if err := r.size.add(s); err != nil {
		r.addUnproven(err.Error())
		return
	}
	r.sites = append(r.sites, s)
}
