package hotspot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// G1 aims for 2,048 regions.
const maxRegions = 1 << 18

// A space is filled with objects from its start to its end, but for the threads' buffers.
type space struct {
	image.Range
	// mayHaveDebris is set for G1's old regions, whose dead objects can outlast their classes and what they refer to.
	mayHaveDebris bool
}

// checkCollector refuses the collectors that move objects while the program runs, or keep free lists between them.
func (vm *VM) checkCollector() {
	for _, other := range [][2]string{{"UseZGC", "ZGC"}, {"UseShenandoahGC", "Shenandoah"}, {"UseConcMarkSweepGC", "CMS"}} {
		if vm.enabled(other[0]) {
			vm.fail(fmt.Errorf("whose collector %s is not supported (G1, Parallel and Serial are)", other[1]))
		}
	}
	if vm.enabled("UseParallelGC") && vm.enabled("UseNUMA") {
		vm.fail(errors.New("whose Parallel collector is supported only without UseNUMA"))
	}
}

// spaces are sorted, and none is empty.
func (vm *VM) spaces() []space {
	heap := vm.word(vm.static("Universe::_collectedHeap"))
	if vm.bool(heap + vm.offset("CollectedHeap::_is_stw_gc_active", "CollectedHeap::_is_gc_active")) {
		vm.fail(errCollecting)
	}
	var spaces []space
	switch {
	case vm.enabled("UseG1GC"):
		spaces = vm.g1Spaces(heap)
	case vm.enabled("UseParallelGC"):
		spaces = vm.parallelSpaces()
	case vm.enabled("UseEpsilonGC"):
		spaces = []space{vm.contiguousSpace(vm.follow(heap, "EpsilonHeap::_space"))}
	default: // Java 8 sets no flag when it picks Serial by itself
		spaces = vm.serialSpaces(heap)
	}
	spaces = slices.DeleteFunc(spaces, func(s space) bool { return s.Start == s.End })
	slices.SortFunc(spaces, func(a, b space) int { return cmp.Compare(a.Start, b.Start) })
	for _, s := range spaces {
		if s.End < s.Start {
			vm.unknownLayout("a part of its heap ends before it starts")
		}
	}
	return spaces
}

func (vm *VM) contiguousSpace(addr uint64) space {
	bottom := vm.follow(addr, "ContiguousSpace::_bottom", "Space::_bottom")
	return space{Range: image.Range{Start: bottom, End: vm.follow(addr, "ContiguousSpace::_top")}}
}

func (vm *VM) serialSpaces(heap uint64) []space {
	young := vm.follow(heap, "SerialHeap::_young_gen", "GenCollectedHeap::_young_gen", "GenCollectedHeap::_gens")
	var old uint64
	if vm.Version == 8 {
		old = vm.follow(heap+wordSize, "GenCollectedHeap::_gens")
	} else {
		old = vm.follow(heap, "SerialHeap::_old_gen", "GenCollectedHeap::_old_gen")
	}
	return []space{
		vm.contiguousSpace(vm.follow(young, "DefNewGeneration::_eden_space")),
		vm.contiguousSpace(vm.follow(young, "DefNewGeneration::_from_space")),
		vm.contiguousSpace(vm.follow(young, "DefNewGeneration::_to_space")),
		vm.contiguousSpace(vm.follow(old, "TenuredGeneration::_the_space", "OneContigSpaceCardGeneration::_the_space")),
	}
}

func (vm *VM) parallelSpaces() []space {
	young := vm.word(vm.static("ParallelScavengeHeap::_young_gen"))
	old := vm.word(vm.static("ParallelScavengeHeap::_old_gen"))
	mutableSpace := func(addr uint64) space {
		bottom := vm.follow(addr, "MutableSpace::_bottom", "ImmutableSpace::_bottom")
		return space{Range: image.Range{Start: bottom, End: vm.follow(addr, "MutableSpace::_top")}}
	}
	return []space{
		mutableSpace(vm.follow(young, "PSYoungGen::_eden_space")),
		mutableSpace(vm.follow(young, "PSYoungGen::_from_space")),
		mutableSpace(vm.follow(young, "PSYoungGen::_to_space")),
		mutableSpace(vm.follow(old, "PSOldGen::_object_space")),
	}
}

func (vm *VM) g1Spaces(heap uint64) []space {
	table := heap + vm.offset("G1CollectedHeap::_hrm") + vm.offset("G1HeapRegionManager::_regions", "HeapRegionManager::_regions")
	first := vm.follow(table, "G1HeapRegionTable::_base")
	count := vm.follow(table, "G1HeapRegionTable::_length")
	if count > maxRegions {
		vm.fail(errTooLarge)
		return nil
	}
	var spaces []space
	for i := range count {
		region := vm.word(first + i*wordSize)
		if region == 0 {
			continue
		}
		bottom := vm.follow(region, "G1HeapRegion::_bottom", "HeapRegion::_bottom", "Space::_bottom")
		top := vm.follow(region, "G1HeapRegion::_top", "HeapRegion::_top",
			"G1ContiguousSpace::_top", "G1OffsetTableContigSpace::_top")
		spaces = append(spaces, space{image.Range{Start: bottom, End: top}, vm.mayBeOld(region)})
	}
	return spaces
}

func (vm *VM) mayBeOld(region uint64) bool {
	if vm.Version == 8 { // its tables lack the type
		return true
	}
	tag := vm.uint32(region + vm.offset("G1HeapRegion::_type", "HeapRegion::_type"))
	return tag&vm.constant("G1HeapRegionType::OldMask", "HeapRegionType::OldMask") != 0
}

// isHumongous reports whether an object can be one to which G1 has given regions of its own.
func (vm *VM) isHumongous(addr, size uint64, first space) bool {
	if !vm.enabled("UseG1GC") || addr != first.Start || first.mayHaveDebris && vm.Version > 8 {
		return false
	}
	return size > vm.word(vm.static("G1HeapRegion::GrainBytes", "HeapRegion::GrainBytes"))/2
}
