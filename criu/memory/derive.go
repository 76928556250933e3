package memory

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fown"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/mnt"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/regfile"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// Mapped describes the mapped form of a dump.
type Mapped struct {
	// PageFiles are the images that a restored container must see at the mount point.
	PageFiles []string
	// Bytes is the memory that a restore maps instead of copying.
	Bytes uint64
}

// Derive writes the mapped form of the dump in dumpDir: the images in outDir replace those of the
// same name. In it, the regions that policy picks are private mappings of the dump's own page
// files. The container must have had a directory mounted at mountPoint when it was dumped. root
// is where the node sees the container's files.
func Derive(dumpDir, outDir, mountPoint, root string, policy Policy) (Mapped, error) {
	if policy == MapNothing {
		return Mapped{}, nil
	}
	files, err := image.ReadFiles(dumpDir)
	if err != nil {
		return Mapped{}, err
	}
	mountID, err := findMount(dumpDir, mountPoint)
	if err != nil {
		return Mapped{}, err
	}
	libraries := librariesOf(files, root)
	defer libraries.close()
	m := &mapper{files: files, mountPoint: mountPoint, mountID: mountID, fileIDs: map[*os.File]uint32{}}
	err = image.ReadMemory(dumpDir, func(processes []*image.Memory) error {
		regionsOf := map[uint32]image.Runs{}
		for _, p := range processes {
			regions, err := chooseRegions(p, libraries, policy)
			if err != nil {
				return err
			}
			if err := m.mapProcess(p, regions, regionsOf[p.Parent], outDir); err != nil {
				return err
			}
			regionsOf[p.PID] = regions
		}
		return nil
	})
	if err != nil || m.mapped.Bytes == 0 {
		return Mapped{}, err
	}
	return m.mapped, image.WriteFiles(outDir, m.files)
}

type mapper struct {
	files      []*fdinfo.FileEntry
	mountPoint string
	mountID    int32
	fileIDs    map[*os.File]uint32
	mapped     Mapped
}

func (m *mapper) mapProcess(p *image.Memory, regions, parentRegions image.Runs, outDir string) error {
	if len(regions) == 0 {
		return nil
	}
	copied, err := shareWithParent(regions, parentRegions)
	if err != nil {
		return err
	}
	var areas []*vma.VmaEntry
	for _, area := range p.MM.GetVmas() {
		from := area.GetStart()
		for _, region := range regions.Within(image.RangeOf(area)) {
			if from < region.Start {
				areas = append(areas, piece(area, image.Range{from, region.Start}))
			}
			areas, from = append(areas, m.fileBacked(area, region)), region.End
			m.mapped.Bytes += region.Size()
		}
		if from < area.GetEnd() {
			areas = append(areas, piece(area, image.Range{from, area.GetEnd()}))
		}
	}
	p.MM.Vmas = areas
	copied = append(copied, p.Dumped.Without(regions)...)
	copied.Sort()
	return p.Write(outDir, copied)
}

func piece(area *vma.VmaEntry, s image.Range) *vma.VmaEntry {
	part := proto.CloneOf(area)
	part.Start, part.End = &s.Start, &s.End
	return part
}

func (m *mapper) fileBacked(area *vma.VmaEntry, region image.Run) *vma.VmaEntry {
	part := piece(area, region.Range)
	part.Status = new(uint32(image.VMARegular | image.VMAFilePrivate))
	part.Flags = new(area.GetFlags() &^ unix.MAP_ANONYMOUS)
	part.Shmid = new(uint64(m.fileID(region.File)))
	part.Pgoff = &region.Offset // in bytes, despite the name
	part.Fdflags = new(uint32(unix.O_RDONLY))
	return part
}

func (m *mapper) fileID(pages *os.File) uint32 {
	if id, ok := m.fileIDs[pages]; ok {
		return id
	}
	var id, zero uint32
	for _, file := range m.files {
		id = max(id, file.GetId()+1)
	}
	name := filepath.Base(pages.Name())
	m.files = append(m.files, &fdinfo.FileEntry{
		Type: fdinfo.FdTypes_REG.Enum(),
		Id:   &id,
		Reg: &regfile.RegFileEntry{
			Id: &id, Flags: new(uint32(unix.O_RDONLY)), Pos: new(uint64(0)),
			Fown: &fown.FownEntry{Uid: &zero, Euid: &zero, Signum: &zero, PidType: &zero, Pid: &zero},
			Name: new(path.Join(m.mountPoint, name)), MntId: &m.mountID,
		},
	})
	m.fileIDs[pages] = id
	m.mapped.PageFiles = append(m.mapped.PageFiles, name)
	return id
}

func findMount(dir, mountPoint string) (int32, error) {
	paths, err := image.Glob(dir, "mountpoints")
	if err != nil {
		return 0, err
	}
	if len(paths) != 1 {
		return 0, fmt.Errorf("the processes use %d mount namespaces, and mapped memory needs one", len(paths))
	}
	mounts, err := image.ReadEntries(paths[0], &mnt.MntEntry{})
	if err != nil {
		return 0, err
	}
	i := slices.IndexFunc(mounts, func(m *mnt.MntEntry) bool { return m.GetMountpoint() == mountPoint })
	if i < 0 {
		return 0, fmt.Errorf("nothing was mounted at %s", mountPoint)
	}
	return int32(mounts[i].GetMntId()), nil
}
