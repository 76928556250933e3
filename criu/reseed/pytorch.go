package reseed

// PyTorch's CPU generator holds its seed, the words that are left, whether it is seeded, the index of the next word and a
// twister. Then come two optional normal values, a float and a double. Offsets are from the seed.
const (
	torchLeft      = 8
	torchSeeded    = 12
	torchNext      = 16
	torchState     = 20
	torchHasFloat  = 2524
	torchHasDouble = 2536

	// torchFixedSeed is what torch.Generator() starts with.
	torchFixedSeed = 67280421310721
	torchVTable    = "_ZTVN2at16CPUGeneratorImplE"
)

func findPyTorch(p *process) {
	const vtableHeader = 2 * wordSize
	modules := p.modulesExporting(torchVTable)
	if len(modules) == 0 && p.hasModule("libtorch") {
		p.unproven("PyTorch, in a layout that is not known")
	}
	for _, m := range modules {
		// A destructor leaves another class's table, so a match is a live object.
		p.findWords([]uint64{m.export(torchVTable).Start + vtableHeader}, func(objects []match) {
			for _, object := range objects {
				reseedTorch(p, object.addr)
			}
		})
	}
}

func reseedTorch(p *process, object uint64) {
	const mostBaseSize = 256
	// The second word counts the references, which tells an object from a copy of the pointer on a stack.
	if references := p.Uint32(object + wordSize); references == 0 || references > 1<<16 || object%16 != 0 {
		return
	}
	for addr := object + 2*wordSize; addr < object+mostBaseSize; addr += wordSize {
		fields := p.record(addr, torchHasDouble+1)
		if !isTorchEngine(fields) {
			continue
		}
		// PyTorch draws 64 bits, and a program's seed rarely has more than 32.
		if seed := fields.word(0); seed >= 1<<32 && seed != torchFixedSeed || p.life.has(seed) {
			p.patch(
				random(wordSize, addr).masked(nil, bytes64(1<<32)), // what initial_seed returns
				random(twisterSize, addr+torchState),
				fixed(addr+torchHasFloat, []byte{0}),
				fixed(addr+torchHasDouble, []byte{0}),
			)
		}
		return
	}
	p.unproven("PyTorch, in a layout that is not known")
}

func isTorchEngine(fields record) bool {
	if fields == nil || fields[torchSeeded] != 1 || fields[torchHasFloat] > 1 || fields[torchHasDouble] > 1 {
		return false
	}
	left, next := fields.uint32(torchLeft), fields.uint32(torchNext)
	return (left == 1 && next == 0 || left+next == twisterWords+1) && isNoise(fields[torchState:][:twisterSize])
}
