package edit

import (
	"testing"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/criu/image/imagetest"
)

func TestLockedAreasAreMappedFromADescriptor(t *testing.T) {
	const mapping, descriptor = 1, 7
	named, deleted := fileKey{name: "/db"}, fileKey{name: "/db", ghost: 1}
	for _, c := range []struct {
		name    string
		locked  opening
		status  uint32
		access  uint32
		kept    bool
		refusal string
	}{
		{"written", opening{named, unix.O_RDWR}, image.VMAFileShared, unix.O_RDWR, true, ""},
		{"read", opening{named, unix.O_RDONLY}, image.VMAFileShared, unix.O_RDONLY, true, ""},
		{"read, and open for writing", opening{named, unix.O_RDWR}, image.VMAFileShared | image.VMAMemfd, unix.O_RDONLY, true, ""},
		{"another file of that name", opening{deleted, unix.O_RDWR}, image.VMAFileShared, unix.O_RDWR, false, ""},
		{"anonymous", opening{named, unix.O_RDWR}, image.VMAAnonPrivate, unix.O_RDWR, false, ""},
		{"written, and open for reading", opening{named, unix.O_RDONLY}, image.VMAFileShared, unix.O_RDWR, false, `"/db"`},
		{"private", opening{named, unix.O_RDWR}, image.VMAFilePrivate, unix.O_RDONLY, false, `"/db"`},
	} {
		area := imagetest.Area(imagetest.Pages(0, 1), c.status, 0)
		area.Fdflags = &c.access
		p := imagetest.Process(t, imagetest.Dump{MM: imagetest.MM(area)}.Write(t))
		table := []*fdinfo.FdinfoEntry{{Id: new(uint32(2)), Fd: new(uint32(descriptor))}}
		areas, err := findLockedAreas(p, table, []uint32{descriptor}, map[uint64]opening{mapping: {file: named}, 2: c.locked})
		expectRefusal(t, c.name, err, c.refusal)
		imagetest.Must(t, keepLocks(newEditors([]*image.Process{p}), areas))
		area = p.MM.GetVmas()[0]
		if kept := area.GetFd() == descriptor && area.GetStatus() == image.VMARegular; kept != c.kept {
			t.Errorf("%s: the area is %v", c.name, area)
		}
	}
}
