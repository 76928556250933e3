package idle

import (
	"time"

	"github.com/rekindle-dev/rekindle/plugin/sleep"
)

// workShare is the part of one core above which a pod works. An idle runtime's timers and a probe's answers stay below it.
const workShare = 0.05

// A meter tells real work from what a pod does when it is idle.
type meter struct {
	// window and glance are the readings at the start of the long period and of the short one.
	window, glance reading
}

type reading struct {
	at  time.Time
	cpu time.Duration
}

func (r reading) shareSince(earlier reading) float64 {
	return float64(r.cpu-earlier.cpu) / float64(max(r.at.Sub(earlier.at), time.Second))
}

// read notes the work of each whole window. That since the last reading only puts a sleep off.
func (m *meter) read(now reading, window time.Duration, look *sleep.Look) {
	if m.window.at.IsZero() {
		m.window, m.glance = now, now
	}
	if now.shareSince(m.glance) > workShare {
		look.Busy = true
	}
	m.glance = now
	if now.at.Sub(m.window.at) < window {
		return
	}
	if now.shareSince(m.window) > workShare {
		look.Note(now.at, "work on the CPU")
	}
	m.window = now
}

// windowFor returns how often a pod is looked at, and over how long its work is averaged.
func windowFor(after time.Duration) time.Duration {
	const shortest, longest = 250 * time.Millisecond, 10 * time.Second
	return min(max(after/10, shortest), longest)
}
