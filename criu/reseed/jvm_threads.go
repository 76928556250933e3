package reseed

import (
	"slices"

	"github.com/rekindle-dev/rekindle/criu/hotspot"
)

const (
	threadClass            = "java/lang/Thread"
	threadLocalRandomClass = "java/util/concurrent/ThreadLocalRandom"
	threadLocalEntryClass  = "java/lang/ThreadLocal$ThreadLocalMap$Entry"
)

// reseedThreads covers ThreadLocalRandom, whose state is in each Thread, virtual or not.
func (j *jvm) reseedThreads() {
	j.fillAtomic(j.static(threadLocalRandomClass, "seeder"))
	for _, thread := range j.instances(threadClass) {
		if thread.Int("threadLocalRandomProbe") == 0 {
			continue // it will take a seed from the seeder
		}
		// Later versions add the thread's ID to the step.
		seed := thread.Long("threadLocalRandomSeed")
		if j.runningWords().near(seed, goldenGamma) || j.runningWords().near(seed, goldenGamma+2*thread.Long("tid")) {
			j.refuseBusy("ThreadLocalRandom")
		}
		j.add(random(8, thread.Place("threadLocalRandomSeed", "J")))
	}
	if j.cachesGaussians() {
		j.dropThreadGaussians()
	}
}

// cachesGaussians is true before Java 17, where ThreadLocalRandom keeps each thread's next Gaussian in a ThreadLocal.
func (j *jvm) cachesGaussians() bool {
	c := j.Class(threadLocalRandomClass)
	return c != nil && slices.ContainsFunc(c.Fields(), func(f hotspot.Field) bool { return f.Name == "nextLocalGaussian" })
}

func (j *jvm) dropThreadGaussians() {
	key := j.static(threadLocalRandomClass, "nextLocalGaussian")
	for _, entry := range j.instances(threadLocalEntryClass) {
		if !key.IsNull() && entry.Target("referent") == key.Addr {
			slot := entry.Slot("value")
			j.add(fixed(slot.Start, make([]byte, slot.Size())))
		}
	}
}

// A thread that the freeze stopped within a draw may hold a generator's state in its registers. Unless
// that state is atomic, the thread would write it back over the new one.

const (
	// stackTop is as much of a running thread's stack as its innermost frames take.
	stackTop = 512
	// maxRunningThreads is above the number of cores.
	maxRunningThreads = 1024
	// maxComparisons bounds the work of near, which grows with threads times generators.
	maxComparisons = 1 << 30
)

// runningWords are what the threads that were running Java code have in their registers and on top of their stacks.
type runningWords struct {
	words       []uint64
	comparisons int
}

func (j *jvm) runningWords() *runningWords {
	if j.running != nil {
		return j.running
	}
	j.running = &runningWords{}
	running := j.RunningThreads()
	if len(running) == 0 {
		return j.running
	}
	threads, err := j.process.Threads()
	if err != nil || len(running) > maxRunningThreads {
		j.refuse("running threads whose registers were not read")
		return j.running
	}
	for _, thread := range threads {
		if !slices.Contains(running, thread.TID) {
			continue
		}
		j.running.words = append(j.running.words, thread.Registers...)
		j.running.words = append(j.running.words, j.process.record(thread.SP&^(wordSize-1), stackTop).words()...)
	}
	slices.Sort(j.running.words)
	return j.running
}

func (r *runningWords) has(value uint64) bool {
	_, found := slices.BinarySearch(r.words, value)
	return found
}

func (r *runningWords) refersTo(o hotspot.Object) bool { return r.has(o.Addr) || r.has(o.Compressed()) }

// near reports whether a word is the state of a generator that adds an odd step, or one that a loop has advanced from it.
func (r *runningWords) near(state, step uint64) bool {
	const maxSteps = 1 << 32
	r.comparisons += len(r.words)
	if r.comparisons > maxComparisons {
		return true
	}
	perStep := inverse(step)
	return slices.ContainsFunc(r.words, func(word uint64) bool { return (word-state)*perStep < maxSteps })
}

func (j *jvm) refuseBusy(generator string) {
	j.refuse("a thread that was frozen while it drew from %s (another try may succeed)", generator)
}
