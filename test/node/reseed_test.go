package node_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rekindle-dev/rekindle/test/internal/checkout"
	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/observe"
)

const tcpProbe = "checkpointReadinessProbe: {tcpSocket: {port: 8080}}"

func generatorScript(t *testing.T, name string) string {
	t.Helper()
	root, err := checkout.Root()
	assert.Must(t, err)
	script, err := os.ReadFile(filepath.Join(root, "test/workloads/generators", name))
	assert.Must(t, err)
	return string(script)
}

func TestPythonAndOpenSSLAreReseeded(t *testing.T) {
	t.Parallel()
	for name, image := range map[string]testenv.Image{
		"old":    testenv.OldScriptsImage,
		"Debian": testenv.WorkloadsImage,
		"recent": testenv.RecentScriptsImage,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expectOwnGenerators(runtimeWorkload(t, image, "python3", "-c", generatorScript(t, "generators.py")))
		})
	}
}

func TestRubyIsReseeded(t *testing.T) {
	t.Parallel()
	for name, image := range map[string]testenv.Image{"old": testenv.OldScriptsImage, "recent": testenv.RecentScriptsImage} {
		for _, mode := range []string{"unseeded", "srand"} {
			t.Run(name+", "+mode, func(t *testing.T) {
				t.Parallel()
				expectOwnGenerators(runtimeWorkload(t, image, "ruby", "-e", generatorScript(t, "generators.rb"), mode))
			})
		}
	}
}

// librariesWorkload is the puppet with C libraries loaded, and then told to do more.
func librariesWorkload(t *testing.T, setup string) *workload {
	return runtimeWorkload(t, testenv.ServersImage, observe.Puppet(generatorScript(t, "libraries.py"), setup)...)
}

// The libraries that are refused when in use are loaded too, and must be no obstacle.
func TestLibrariesAreReseeded(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]string{
		"srand from the clock": "libc.srand(int(time.time()) ^ os.getpid()); libc.rand(); unseeded['rand'] = libc.rand",
		"srand of a constant":  "libc.srand(123456789); libc.rand(); seeded['rand'] = libc.rand",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expectOwnGenerators(librariesWorkload(t, setup))
		})
	}
}

func TestTheGeneratorsOfBothCLibraries(t *testing.T) {
	t.Parallel()
	const setup = `musl = ctypes.CDLL(glob.glob('/usr/lib/*-musl/libc.so')[0])
def use(kind, name, library, seeder, seed, drawer):
    if seed: getattr(library, seeder)(seed)
    draw = getattr(library, drawer)
    for _ in range(1000): draw()
    kind[name + ' ' + drawer] = draw
now, constant = int(time.time()), 123456789
`
	for name, uses := range map[string]string{
		"from the clock": `use(unseeded, 'musl', musl, 'srandom', now ^ os.getpid() << 16, 'random')
use(unseeded, 'musl', musl, 'srand', now, 'rand')
use(unseeded, 'musl', musl, 'srand48', now, 'lrand48')
use(unseeded, 'glibc', libc, 'srand48', now, 'lrand48')`,
		"constant or unseeded": `use(seeded, 'musl', musl, 'srandom', constant, 'random')
use(seeded, 'musl', musl, 'srand', constant, 'rand')
use(seeded, 'musl', musl, 'srand48', None, 'lrand48')
use(seeded, 'glibc', libc, 'srand48', 42, 'lrand48')`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expectOwnGenerators(librariesWorkload(t, setup+uses))
		})
	}
}

func TestRedisIsReseeded(t *testing.T) {
	t.Parallel()
	w := runtimeWorkload(t, testenv.ServersImage, "redis-server", "--port", "8080", "--protected-mode", "no", "--dir", "/tmp")
	w.container.Command = append([]string{"sh", "-c", `"$@"; exit`, "sh"}, w.container.Command...)
	w.set(tcpProbe)
	const manyKeys = `EVAL "for i = 1, 10000 do redis.call('SET', i, i) end" 0`
	const someKeys = `EVAL "local keys = '' for i = 1, 8 do keys = keys .. redis.call('RANDOMKEY') end return keys" 0`
	const someMembers = `EVAL "local all = '' for i = 1, 32 do all = all .. redis.call('SRANDMEMBER', 's') end return all" 0`
	var all []draws
	for _, r := range []*replica{w.source(), w.clone(), w.clone()} {
		got := draws{Unseeded: map[string]string{}}
		for _, question := range []struct {
			name string
			ask  asker
		}{
			{"ACL GENPASS", redis("ACL GENPASS")},
			{"RANDOMKEY", redis(manyKeys, someKeys)},
			{"SRANDMEMBER", redis("SADD s 0 1 2 3 4 5 6 7", someMembers)},
		} {
			answer, err := question.ask(t.Context(), r.server)
			assert.Must(t, err)
			got.Unseeded[question.name] = answer
		}
		all = append(all, got)
	}
	compareDraws(t, 0, all)
}

func TestGeneratorsThatAreNotReseededAreRefused(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]string{
		"Perl (perl)":                    "child('perl', '-e', '$| = 1; print rand, qq(\\n); sleep')",
		"bash, whose script reads":       "child('bash', '-c', 'while echo $RANDOM; do read; done')",
		"libgcrypt":                      "filled(lambda out, size: gcrypt.gcry_randomize(out, size, 1))",
		"libsodium's internal generator": "use_sodium_internal()",
		"Mbed TLS":                       "drbg = mbedtls_drbg()",
		"MADV_WIPEONFORK":                "page = wiped_on_fork(b'a secret')",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := librariesWorkload(t, setup)
			w.start().expect(observe.Capture, "UnknownGenerator", name, "SharedRandom")
			assert.Equal(t, "the number of snapshots", len(w.snapshots()), 0)
		})
	}
}

func TestSharedRandomLiftsTheRefusalAndStillReseedsTheRest(t *testing.T) {
	t.Parallel()
	w := librariesWorkload(t, "page = wiped_on_fork(b'a secret'); seeded['page'] = lambda: page[:8]")
	expectOwnGenerators(w.set(warmProbe, "allow: [SharedRandom]"))
}

func TestASeedThatMayOrMayNotBeAConstantIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe).setup(`import numpy, random, time
seed = 0x8c3c010cb4754c905776bdac5ee7501f
held = numpy.random.default_rng(seed)
timed = numpy.random.default_rng(time.time_ns())
random.seed(os.urandom(32))`)
	w.start().expect(observe.Capture, "UnknownGenerator", "128-bit seed", "the time as its seed", "32 bytes")
}

func TestDenoAndErlangAreRefused(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{
		"Deno":   {"deno", "eval", "crypto.randomUUID(); Deno.serve({port: 8080}, () => new Response())"},
		"Erlang": {"erl", "-noshell", "-eval", "rand:uniform(), gen_tcp:listen(8080, []), timer:sleep(infinity)."},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := runtimeWorkload(t, testenv.RefusedImage, command...).set(tcpProbe).env("DENO_NO_UPDATE_CHECK", "1")
			w.start().expect(observe.Capture, "UnknownGenerator", name, "SharedRandom")
			assert.Equal(t, "the number of snapshots", len(w.snapshots()), 0)
		})
	}
}
