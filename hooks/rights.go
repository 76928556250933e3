package hooks

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// fileCapabilities are the only ones that bear on finding, creating and removing a file.
const fileCapabilities = 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH | 1<<unix.CAP_FOWNER

// rights is what the container's user may do with files, in the caller's user and group IDs.
type rights struct {
	uid, gid     int
	groups       []int
	capabilities uint32
}

func rightsOf(uid, gid uint32, groups []uint32) rights {
	r := rights{uid: int(uid), gid: int(gid)}
	for _, group := range groups {
		r.groups = append(r.groups, int(group))
	}
	return r
}

func (c *container) rights() (rights, error) {
	shared, err := c.init.sharesOurNamespace("user")
	if err != nil {
		return rights{}, err
	}
	if !shared {
		return c.mappedRights()
	}
	effective, err := c.init.readMask("status", "CapEff")
	r := rightsOf(c.UID, c.GID, c.Groups)
	r.capabilities = uint32(effective & fileCapabilities)
	return r, err
}

// mappedRights is for a container with a user namespace. It grants no capability, because one that
// is confined to that namespace would be unconfined in ours.
func (c *container) mappedRights() (rights, error) {
	uids, err := c.init.mapIDs("uid_map", []uint32{c.UID})
	if err != nil {
		return rights{}, err
	}
	gids, err := c.init.mapIDs("gid_map", append([]uint32{c.GID}, c.Groups...))
	if err != nil {
		return rights{}, err
	}
	return rights{uid: uids[0], gid: gids[0], groups: gids[1:]}, nil
}

func (p process) mapIDs(mapFile string, ids []uint32) ([]int, error) {
	ranges, err := p.read(mapFile)
	if err != nil {
		return nil, err
	}
	var mapped []int
	for _, id := range ids {
		outside, ok := mapID(ranges, id)
		if !ok {
			return nil, fmt.Errorf("the container's %s lacks ID %d", mapFile, id)
		}
		mapped = append(mapped, outside)
	}
	return mapped, nil
}

func mapID(ranges string, id uint32) (int, bool) {
	for line := range strings.Lines(ranges) {
		var inside, outside, count uint32
		if _, err := fmt.Sscan(line, &inside, &outside, &count); err == nil && id >= inside && id-inside < count {
			return int(outside + (id - inside)), true
		}
	}
	return 0, false
}

// assume gives the calling thread these rights and no others, for good.
func (r rights) assume() error {
	// Unlike its namesake in package syscall, this changes one thread only.
	if err := unix.Setgroups(r.groups); err != nil {
		return fmt.Errorf("set groups: %w", err)
	}
	// These calls never report failure. Each returns the ID as it was, so a second call tells.
	_, _ = unix.SetfsgidRetGid(r.gid)
	_, _ = unix.SetfsuidRetUid(r.uid)
	gid, _ := unix.SetfsgidRetGid(r.gid)
	uid, _ := unix.SetfsuidRetUid(r.uid)
	if uid != r.uid || gid != r.gid {
		return errors.New("the kernel refused the user or group ID")
	}

	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return fmt.Errorf("get capabilities: %w", err)
	}
	kept := r.capabilities & held[0].Permitted
	reduced := [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	if err := unix.Capset(&header, &reduced[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return nil
}
