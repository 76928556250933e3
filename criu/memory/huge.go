package memory

import (
	"bytes"
	"context"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/internal/disk"
)

// minHugeRun keeps the padding under a sixteenth of the memory.
const minHugeRun = 16 * disk.HugePage

// Align lays out a dump's page files so that a clone can map huge pages where a cold start on this node gets them.
// That takes a pass over the file, so other processes' files stay as they are.
func Align(dumpDir string) error {
	modes, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled") // missing if the kernel has none
	if !bytes.Contains(modes, []byte("[always]")) && !bytes.Contains(modes, []byte("[madvise]")) {
		return nil
	}
	unasked := bytes.Contains(modes, []byte("[always]"))
	dump, err := image.Open(dumpDir)
	if err != nil {
		return err
	}
	return dump.ReadProcesses(context.Background(), nil, func(processes []*image.Process) error {
		for _, p := range processes {
			starts := hugeStarts(p, unasked)
			if len(starts) == 0 || p.Inherits() {
				continue
			}
			if err := p.Align(starts); err != nil {
				return err
			}
		}
		return nil
	})
}

// hugeStarts returns where each long run of pages begins to have huge ones. unasked is set if the node gives them without advice.
func hugeStarts(p *image.Process, unasked bool) (starts []uint64) {
	var alignedUntil uint64
	for _, area := range p.Areas {
		getsHuge := area.Advised(unix.MADV_HUGEPAGE) || unasked && !area.Advised(unix.MADV_NOHUGEPAGE)
		if !getsHuge || !mappable(area) {
			continue
		}
		for _, part := range p.Pages.Within(area.Range) {
			run, _ := p.Pages.At(part.Start)
			if part.Start >= alignedUntil && part.Size() >= disk.HugePage && run.End-part.Start >= minHugeRun {
				starts = append(starts, part.Start)
				alignedUntil = run.End
			}
		}
	}
	return starts
}
