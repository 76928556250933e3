package reseed

// An instance of this class is a header, the index of the next word, and a twister.
const (
	pyRandomClass = "_random.Random"
	pyRandomIndex = pyObjectSize
	pyRandomState = pyRandomIndex + 4
	pyRandomSize  = 2520
)

// pyRandomRewind is how far a generator is traced: 41 million words, or half as many floats. Left to itself, Python
// seeds with a key as long as the state, which leaves no pattern. So each such generator that is in use costs all of this.
const pyRandomRewind = 1 << 16

func (py *interpreter) reseedRandom(objects []pyObject) {
	unseeded := twins{}
	for _, object := range objects {
		if object.root.name != pyRandomClass {
			continue
		}
		if object.root.basicSize != pyRandomSize {
			py.unproven("Python's random, in a layout that is not known")
			return
		}
		fields := py.record(object.addr, pyRandomState+twisterSize)
		if fields == nil || fields.uint32(pyRandomIndex) > twisterWords {
			continue
		}
		state := fields[pyRandomState:]
		if py.ancestor(object.class, isSystemRandom) != nil {
			py.forgetGauss(object) // it asks the kernel, but keeps that value all the same
		} else if isNoise(state) && py.seededByKernel(state) {
			unseeded.add(fields[pyRandomIndex:], object.addr+pyRandomState)
			py.skipRestoreMark(object.addr + pyRandomIndex)
			py.forgetGauss(object)
		}
	}
	for _, addrs := range unseeded {
		py.patch(markedState(twisterSize, addrs...))
	}
}

func isSystemRandom(name string) bool { return name == "SystemRandom" }

func (py *interpreter) seededByKernel(state []byte) bool {
	origin, ok := py.traceTwister(state, pyRandomRewind)
	return ok && (origin.seeding == seedingNotFound || origin.seeding == seedingByRestore)
}

// forgetGauss drops the second of the two values that gauss makes at a time.
func (py *interpreter) forgetGauss(object pyObject) {
	slot, ok := py.attributeSlot(object, "gauss_next")
	if !ok {
		py.unproven("Python's random, whose attributes are in a layout that is not known")
		return
	}
	if slot == 0 {
		return
	}
	if class := py.typeAt(py.Word(py.Word(slot) + pyObjectType)); class != nil && class.name == "float" {
		py.setNone(slot)
	}
}
