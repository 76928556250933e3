package reseed

import (
	"slices"
	"strings"

	"github.com/rekindle-dev/rekindle/criu/hotspot"
)

const (
	secureRandomClass   = "java/security/SecureRandom"
	secureSPIClass      = "java/security/SecureRandomSpi"
	threadedSeederClass = "sun/security/provider/SeedGenerator$ThreadedSeedGenerator"
)

// javaLibraryGenerators are the roots of generators that extend none of the JDK's.
var javaLibraryGenerators = []string{
	"org/apache/commons/math/random/BitsStreamGenerator",
	"org/apache/commons/math3/random/BitsStreamGenerator",
	"org/apache/commons/rng/core/BaseProvider",
	"org/bouncycastle/crypto/prng/DigestRandomGenerator",
	"cern/jet/random/engine/RandomEngine",
}

// knownSecureSPIs have no state, or one that is reseeded.
var knownSecureSPIs = []string{
	sha1Class,
	"sun/security/provider/DRBG",
	"sun/security/provider/NativePRNG",
	"sun/security/provider/NativePRNG$Blocking",
	"sun/security/provider/NativePRNG$NonBlocking",
}

// refuseLibraries names each class in use that has a generator of its own making.
func (j *jvm) refuseLibraries() {
	seen := map[*hotspot.Class]bool{}
	for _, o := range j.objects {
		if !seen[o.Class] && hasOwnGenerator(o.Class) {
			j.refuse("the generator %s", javaName(o.Class))
		}
		seen[o.Class] = true
	}
}

func hasOwnGenerator(c *hotspot.Class) bool {
	switch {
	case c.Extends(secureSPIClass):
		return !slices.Contains(knownSecureSPIs, c.Name)
	case c.Extends(secureRandomClass):
		return addsField(c, func(hotspot.Field) bool { return true })
	case c.Extends(randomClass):
		// One that adds only references and flags passes its draws on to a generator that is found by itself.
		return addsField(c, func(f hotspot.Field) bool { return f.Type == "J" || f.Type == "I" || strings.HasPrefix(f.Type, "[") })
	}
	return c.Extends(threadedSeederClass) || c.Extends(javaLibraryGenerators...)
}

// addsField reports whether the class's instances have such a field, apart from those of the JDK's classes.
func addsField(c *hotspot.Class, matches func(hotspot.Field) bool) bool {
	for ; c != nil && !strings.HasPrefix(c.Name, "java/"); c = c.Super {
		for _, f := range c.Fields() {
			if !f.Static && matches(f) {
				return true
			}
		}
	}
	return false
}
