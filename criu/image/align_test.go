package image_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/image/imagetest"
	"github.com/rekindle-dev/rekindle/internal/disk"
)

// scatteredDump has short and long runs of random bytes. Each start lies in a long one, a huge page before its end or more.
func scatteredDump(seed byte) (dump imagetest.Dump, starts []uint64) {
	source := rand.NewChaCha8([32]byte{seed})
	random := rand.New(source)
	huge := disk.HugePage / image.PageSize
	var page, size uint64
	for range 5 {
		page += random.Uint64N(3) * random.Uint64N(huge)
		count := 1 + random.Uint64N(huge)
		if random.IntN(3) > 0 {
			starts = append(starts, imagetest.Pages(page+random.Uint64N(2)*count, 0).Start)
			count += huge
		}
		dump.Dumped = append(dump.Dumped, imagetest.Pages(page, page+count))
		page += count
		size += count * image.PageSize
	}
	dump.MM = imagetest.MM(imagetest.Area(imagetest.Pages(0, page), image.VMAAnonPrivate, 0))
	dump.Content = make([]byte, size)
	_, _ = source.Read(dump.Content) // it never fails
	return dump, starts
}

func TestAlignedPagesReadAsBefore(t *testing.T) {
	for seed := range byte(8) {
		dump, starts := scatteredDump(seed)
		dir := dump.Write(t)
		imagetest.Must(t, imagetest.Process(t, dir).Align(starts))

		p := imagetest.Process(t, dir)
		var content []byte
		imagetest.Must(t, p.Scan(func(_ uint64, block []byte) { content = append(content, block...) }))
		if !bytes.Equal(content, dump.Content) {
			t.Errorf("seed %d: the memory has changed", seed)
		}
		for _, start := range starts {
			if run, _ := p.Pages.At(start); (run.Start-run.Offset)%disk.HugePage != 0 {
				t.Errorf("seed %d: %#x is at %#x in the file", seed, run.Start, run.Offset)
			}
		}
		info, err := os.Stat(filepath.Join(dir, "pages-1.img"))
		imagetest.Must(t, err)
		if padding := int(info.Size()) - len(content); padding > len(starts)*disk.HugePage {
			t.Errorf("seed %d: %d starts have %d bytes of padding", seed, len(starts), padding)
		}
	}
}
