package criu

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"golang.org/x/sys/unix"
)

// Policy says which anonymous memory comes back as a mapping of the page file.
type Policy int

// The policies.
const (
	// MapNothing leaves the dump as it is.
	MapNothing Policy = iota
	// MapRecognised maps the regions whose owner is known to be safe.
	MapRecognised
	// MapEverything maps every large region.
	MapEverything
)

const (
	// minRegionSize is where a VMA more starts to cost less than copying its pages.
	minRegionSize = 64 << 10
	// maxAreas keeps a restored process at half of the default vm.max_map_count.
	maxAreas = 32 << 10
)

// chooseRegions returns the dumped runs of p to map, each inside one VMA.
func chooseRegions(p *process, libraries libraries, policy Policy) (runs, error) {
	var wanted []span
	var err error
	if policy == MapEverything {
		wanted, err = everyRegion(p)
	} else {
		wanted, err = recognisedRegions(p, libraries)
	}
	if err != nil {
		return nil, err
	}
	var regions runs
	for _, s := range wanted {
		for _, area := range p.areasWithin(s) {
			// Pages that were not dumped read as zeros, so they must stay anonymous.
			for _, r := range p.dumped.within(s.intersect(spanOf(area))) {
				if r.size() >= minRegionSize && mappable(area) {
					regions = append(regions, r)
				}
			}
		}
	}
	// Each region adds at most two VMAs.
	if room := max(0, maxAreas-len(p.mm.GetVmas())) / 2; len(regions) > room {
		slices.SortStableFunc(regions, func(a, b run) int { return cmp.Compare(b.size(), a.size()) })
		regions = regions[:room]
		regions.sort()
	}
	return regions, nil
}

// recognisedRegions asks each known owner in turn. What one has claimed, the next need not search.
func recognisedRegions(p *process, libraries libraries) ([]span, error) {
	heap := hotspotHeap(p, libraries)
	p = p.apartFrom(heap)
	chunks, err := glibcRegions(p, libraries)
	regions := slices.Concat([]span{heap}, chunks, cpythonArenas(p.apartFrom(chunks...), libraries))
	slices.SortFunc(regions, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var joined []span
	for _, s := range regions {
		if n := len(joined); n > 0 && s.start <= joined[n-1].end {
			joined[n-1].end = max(joined[n-1].end, s.end)
		} else {
			joined = append(joined, s)
		}
	}
	return joined, err
}

// mappable reports whether a file mapping can have all of the VMA's properties.
func mappable(area *vma.VmaEntry) bool {
	return area.GetStatus()&^vmaHeap == vmaRegular|vmaAnonPrivate &&
		area.GetFlags()&^unix.MAP_NORESERVE == unix.MAP_PRIVATE|unix.MAP_ANONYMOUS &&
		area.GetMadv()&(1<<unix.MADV_WIPEONFORK) == 0
}

// everyRegion returns all anonymous memory but the first page of each VMA and of each possible
// malloc chunk. mremap then refuses to grow it, where it would show other bytes of the page file.
func everyRegion(p *process) ([]span, error) {
	chunks, err := findChunks(p)
	if err != nil {
		return nil, err
	}
	var anonymous, firstPages runs
	for _, c := range chunks {
		firstPages = append(firstPages, run{span: span{c.start, c.start + pageSize}})
	}
	for _, area := range p.mm.GetVmas() {
		if mappable(area) {
			anonymous = append(anonymous, run{span: span{area.GetStart() + pageSize, area.GetEnd()}})
		}
	}
	var regions []span
	for _, r := range anonymous.without(firstPages) {
		regions = append(regions, r.span)
	}
	return regions, nil
}

// shareWithParent points the regions that a fork left mostly unchanged at the parent's bytes, so
// that the page cache holds them once. It returns the pages that differ, for CRIU to copy on top.
func shareWithParent(regions, parentRegions runs) (runs, error) {
	var copied runs
	for i, own := range regions {
		inherited := parentRegions.within(own.span)
		if len(inherited) != 1 || inherited[0].span != own.span {
			continue
		}
		changed, size, err := changedPages(own, inherited[0])
		if err != nil {
			return nil, err
		}
		if size <= own.size()/2 {
			regions[i], copied = inherited[0], append(copied, changed...)
		}
	}
	return copied, nil
}

func changedPages(own, inherited run) (changed runs, size uint64, err error) {
	block := min(own.size(), 1<<20)
	ours, theirs := make([]byte, block), make([]byte, block)
	for done := uint64(0); done < own.size(); done += block {
		n := min(block, own.size()-done)
		if _, err := own.file.ReadAt(ours[:n], int64(own.offset+done)); err != nil {
			return nil, 0, err
		}
		if _, err := inherited.file.ReadAt(theirs[:n], int64(inherited.offset+done)); err != nil {
			return nil, 0, err
		}
		for at := uint64(0); at < n; at += pageSize {
			if !bytes.Equal(ours[at:at+pageSize], theirs[at:at+pageSize]) {
				addr := own.start + done + at
				changed, size = changed.add(own.clip(span{addr, addr + pageSize})), size+pageSize
			}
		}
	}
	return changed, size, nil
}
