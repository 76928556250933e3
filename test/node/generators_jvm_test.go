package node_test

import (
	"slices"
	"testing"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

// javaGenerators runs Generators.java in one of its modes.
func javaGenerators(t *testing.T, image testenv.Image, mode string, options ...string) *workload {
	t.Helper()
	java := []string{"java", "-Xmx128m", "-XX:TieredStopAtLevel=1"}
	return runtimeWorkload(t, image, slices.Concat(java, options, []string{"/app/Generators.java", mode, "987654321987"})...)
}

func TestJVMClonesHaveTheirOwnGenerators(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name    string
		image   testenv.Image
		options []string
	}{
		{"Debian's with Serial", testenv.JavaImage, []string{"-XX:+UseSerialGC"}},
		{"Debian's with G1 and wide references", testenv.JavaImage, []string{"-XX:+UseG1GC", "-XX:-UseCompressedOops"}},
		{"recent with G1", testenv.RecentJavaImage, []string{"-XX:+UseG1GC"}},
		{
			"recent with Parallel and compact headers", testenv.RecentJavaImage,
			[]string{"-XX:+UseParallelGC", "-XX:+UseCompactObjectHeaders"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			expectOwnGenerators(javaGenerators(t, c.image, "all", c.options...))
		})
	}
}

func TestJVMKeepsComputedSeeds(t *testing.T) {
	t.Parallel()
	expectOwnGenerators(javaGenerators(t, testenv.RecentJavaImage, "seeded", "-XX:+UseSerialGC"))
}

func TestJVMIsRefusedByName(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, mode, option, cause string }{
		{"a collector", "seeded", "-XX:+UseShenandoahGC", "whose collector Shenandoah is not supported"},
		{"a generator of the program's", "foreign", "-XX:+UseSerialGC", "Generators$Lehmer"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := javaGenerators(t, testenv.JavaImage, c.mode, c.option)
			w.start().expect(observe.Capture, "UnknownGenerator", "the JVM of Java", c.cause, "SharedRandom")
			assert.Equal(t, "snapshots", len(w.snapshots()), 0)
		})
	}
}
