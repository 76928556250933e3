package node_test

import (
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
)

// mountsAndDevices describes every mount, and what is in each tmpfs that runc makes.
const mountsAndDevices = `
def describe():
    for line in sorted(open('/proc/self/mountinfo'), key=lambda line: line.split()[4]):
        mount, filesystem = line.split(' - ')
        point, flags, *peers = mount.split()[4:]
        flags += ''.join(' ' + peer.split(':')[0] for peer in peers)
        if mount.split()[3] == '/null':
            yield point + ' is masked, has peers %d, and gives %r' % (len(peers), open(point).read())
        else:
            yield ' '.join([point, flags] + filesystem.split()[:1 if point == '/' else 3])
    for top in ['/dev'] + ['/sys/fs/cgroup'] * os.path.isdir('/sys/fs/cgroup/memory'):
        for path in [top] + sorted(entry.path for entry in os.scandir(top)):
            s = os.lstat(path)
            if s.st_dev == os.stat(top).st_dev:
                target = os.path.islink(path) and os.readlink(path)
                yield repr((path, oct(s.st_mode), s.st_uid, s.st_gid, s.st_rdev, s.st_size, int(s.st_mtime), target))
'\n'.join(describe())`

func TestCloneHasItsSourcesMounts(t *testing.T) {
	t.Parallel()
	for name, setup := range map[string]string{
		"names only": `
os.mkfifo('/dev/fifo', 0o640)
os.chown('/dev/fifo', 12, 34)
os.symlink('/etc', '/dev/link')
os.mkdir('/dev/folder')
open('/dev/file', 'w')`,
		"data":   "open('/dev/file', 'w').write('kept')",
		"nested": "os.makedirs('/dev/folder/within')",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkload(t, warmProbe).setup(setup)
			want := eval[string](w.source(), mountsAndDevices)
			clone := w.clone()
			assert.Equal(t, "mounts and devices", eval[string](clone, mountsAndDevices), want)
			clone.check("open('/dev/zero', 'rb').read(1) == bytes(1)")

			clone.run("open('/dev/own', 'w')")
			w.clone().check("not os.path.exists('/dev/own')")
		})
	}
}

func TestMaskedFileIsNotTheNodesNullDevice(t *testing.T) {
	t.Parallel()
	w := newWorkload(t, warmProbe)
	w.source()
	var null unix.Stat_t
	assert.Must(t, unix.Stat(os.DevNull, &null))
	w.clone().check(fmt.Sprintf("os.stat('/proc/keys').st_rdev == %d and os.stat('/proc/keys').st_dev != %d", null.Rdev, null.Dev))
}
