package reseed

import "slices"

// A pool is a batch that shows by its shape alone: a variable with random bytes, and next to it a position in them.
// Minifiers keep that order. But a key and a counter look the same, so a pool is refused and not replaced.
type pool struct {
	content, position v8Variable
	size              int
}

type poolSearch struct {
	*v8
	found []pool
}

func (s *poolSearch) searchScope(scope v8Scope) {
	var content, position v8Variable
	// One step past the end, as a pool of bytes needs no variable after it.
	for index := 0; index <= scope.locals.count && len(s.found) < maxScopes; index++ {
		var next v8Variable
		if index < scope.locals.count {
			next = s.variableAt(scope, index)
		}
		if used := v8Integer(position.value); used > 0 {
			size := max(s.bytePoolSize(content.value), s.stringPoolSize(content.value, v8Integer(next.value)))
			if used < size {
				s.found = append(s.found, pool{content, position, size})
			}
		}
		content, position = position, next
	}
}

// bytePoolSize is zero for anything but a round number of random bytes.
func (s *poolSearch) bytePoolSize(value uint64) int {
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

// isEven reports whether each byte is as frequent as any other, as in a cipher's or a checksum's table.
func isEven(data []byte) bool {
	var counts [256]int
	for _, b := range data {
		counts[b]++
	}
	return slices.Min(counts[:]) == slices.Max(counts[:])
}

// stringPoolSize is for nanoid 6, which notes the size of its next pool.
func (s *poolSearch) stringPoolSize(value uint64, nextSize int) int {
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

func (s *poolSearch) refuseAllBut(renewed map[uint64]bool) {
	for _, p := range s.found {
		if !renewed[p.content.addr] && !renewed[p.position.addr] {
			s.unproven("a script in Node.js that has drawn %d random bytes ahead, as a minified nanoid or uuid does", p.size)
		}
	}
}
