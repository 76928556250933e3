package reseed

import (
	"time"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// A lifetime is the time in which the dumped container ran. No two cold starts share a seed that was read from the clock in it.
type lifetime struct{ start, end time.Time }

func lifetimeOf(dump Dump) lifetime {
	// The start is recorded a little late, and programs round the time.
	const slack = time.Minute
	start := dump.Started
	if start.IsZero() {
		start = dump.Frozen.Add(-time.Hour)
	}
	return lifetime{start.Add(-slack), dump.Frozen.Add(slack)}
}

// in returns the clock's readings in a unit.
func (l lifetime) in(unit time.Duration) image.Range {
	return image.Range{Start: uint64(l.start.UnixNano() / int64(unit)), End: uint64(l.end.UnixNano() / int64(unit))}
}

// has reports whether a seed is a reading of the clock, in any of the usual units.
func (l lifetime) has(seed uint64) bool {
	for _, unit := range []time.Duration{time.Millisecond, time.Microsecond, time.Nanosecond} {
		if l.in(unit).Contains(seed) {
			return true
		}
	}
	// Python seeds with the hash of a float, which has the fraction of a second above these bits.
	const wholeSeconds = 1<<39 - 1
	return l.in(time.Second).Contains(seed & wholeSeconds)
}
