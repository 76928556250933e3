package reseed

// A pool is a batch that shows by its shape alone: a variable with random bytes, and next to it a position in them.
// Minifiers keep that order. But a key and a counter look the same, so a pool is refused and not replaced.
type pool struct {
	content, position v8Variable
	size              int
}

func (s *scopeSearch) findPools(scope v8Scope) {
	var content, position v8Variable
	// One step past the end, as a pool of bytes needs no variable after it.
	for index := 0; index <= scope.locals.count && len(s.pools) < maxScopes; index++ {
		var next v8Variable
		if index < scope.locals.count {
			next = s.variableAt(scope, index)
		}
		if used := v8Integer(position.value); used > 0 {
			size := max(s.bytePoolSize(content.value), s.stringPoolSize(content.value, v8Integer(next.value)))
			if used < size {
				s.pools = append(s.pools, pool{content, position, size})
			}
		}
		content, position = position, next
	}
}

// bytePoolSize is zero for anything but a round number of random bytes.
func (s *scopeSearch) bytePoolSize(value uint64) int {
	const unit, smallest, largest = 128, 256, 128 << 10
	bytes, ok := s.bytesOf(value)
	if !ok || bytes.Size()%unit != 0 || bytes.Size() < smallest || bytes.Size() > largest {
		return 0
	}
	content := s.record(bytes.Start, int(bytes.Size()))
	if !isNoise(content) || isEven(content) {
		return 0
	}
	return len(content)
}

// stringPoolSize is for nanoid 6, which notes the size of its next pool.
func (s *scopeSearch) stringPoolSize(value uint64, nextSize int) int {
	const growth, largest = 16, 32 << 10
	text, ok := s.object(value)
	if !ok || !s.isString(text) {
		return 0
	}
	// The first pool is one ID, so those with something left are longer than most strings.
	const smallest = 4 * growth
	if size := s.stringLength(text); size >= smallest && nextSize == min(size*growth, largest) {
		return size
	}
	return 0
}

func (s *scopeSearch) refusePoolsExcept(renewed map[uint64]bool) {
	for _, p := range s.pools {
		if !renewed[p.content.addr] && !renewed[p.position.addr] {
			s.unproven("a script in Node.js that has drawn %d random bytes ahead, as a minified nanoid or uuid does", p.size)
		}
	}
}
