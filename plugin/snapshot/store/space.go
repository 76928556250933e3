package store

import (
	"errors"
	"math"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
)

// Quota bounds the store. Bytes counts the snapshots. The pages that clones keep of a removed one
// count only against MinFreePercent, because no eviction would free them.
type Quota struct {
	Bytes          int64
	MinFreePercent int64
}

// QuotaOf returns a node's quota.
func QuotaOf(cfg config.Config) Quota {
	return Quota{Bytes: cfg.StoreQuotaMiB << 20, MinFreePercent: cfg.MinFreePercent}
}

// MakeRoom evicts automatic and fetched snapshots, the least recently used first, until another of that size
// fits. If it cannot fit, nothing is evicted. written is how much of it is on the disk already.
func (s Store) MakeRoom(quota Quota, size, written int64) error {
	evicted, err := s.evictions(quota, size, written)
	for _, snap := range evicted {
		err = errors.Join(err, s.Remove(snap))
	}
	return err
}

// MakeRoomToReceive is MakeRoom for a snapshot that may yet fail its checks. It evicts only for
// the disk's sake, and leaves the quota to a MakeRoom after them.
func (s Store) MakeRoomToReceive(quota Quota, size int64) error {
	if err := s.CheckRoom(quota, size); err != nil {
		return err
	}
	quota.Bytes = math.MaxInt64
	return s.MakeRoom(quota, size, 0)
}

// CheckRoom reports whether MakeRoom would succeed.
func (s Store) CheckRoom(quota Quota, size int64) error {
	_, err := s.evictions(quota, size, 0)
	return err
}

func (s Store) evictions(quota Quota, size, written int64) ([]Snapshot, error) {
	all, err := s.All()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return nil, err
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(string(s), &stat); err != nil {
		return nil, err
	}
	reserve := int64(stat.Blocks) * stat.Frsize / 100 * quota.MinFreePercent
	overDisk := reserve + size - written - int64(stat.Bavail)*stat.Frsize
	overQuota := Usage(all) + size - quota.Bytes

	spare := slices.DeleteFunc(all, func(snap Snapshot) bool { return !snap.spare() })
	freeable := Usage(spare)
	if overQuota > freeable {
		return nil, reason.StoreFull.Because("a snapshot of about %d MiB does not fit the node's quota of %d MiB; "+
			"raise store_quota_mib, or remove snapshots with `rekindle rm`", size>>20, quota.Bytes>>20)
	}
	if overDisk > freeable {
		return nil, reason.StoreFull.Because("a snapshot of about %d MiB would leave less than %d%% of the node's disk free; "+
			"free some space, or lower min_free_percent", size>>20, quota.MinFreePercent)
	}
	slices.SortFunc(spare, func(a, b Snapshot) int { return a.lastUse().Compare(b.lastUse()) })
	count := 0
	for excess := max(overQuota, overDisk); excess > 0 && count < len(spare); count++ {
		excess -= spare[count].DiskUsage()
	}
	return spare[:count], nil
}

// spare reports whether the snapshot may be evicted now. One that cannot be read may have a name.
func (s Snapshot) spare() bool {
	if s.Unreadable != nil {
		return s.Damaged()
	}
	return s.Evictable() && !s.Mapped()
}

// Usage adds up the sizes of snapshots.
func Usage(snapshots []Snapshot) (bytes int64) {
	for _, s := range snapshots {
		bytes += s.DiskUsage()
	}
	return bytes
}

// DiskUsage is the snapshot's size, also if its manifest cannot tell it.
func (s Snapshot) DiskUsage() int64 {
	if s.Unreadable != nil {
		return files.DiskUsage(string(s.Dir))
	}
	return s.Size
}

// Mapped reports whether a container has the snapshot's pages, so that removing it would free little.
func (s Snapshot) Mapped() bool {
	return slices.ContainsFunc(s.pagePaths(), func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.Sys().(*syscall.Stat_t).Nlink > 1
	})
}

func (s Snapshot) lastUse() time.Time {
	switch {
	case s.Health.Quarantine != nil, s.Retired():
		return time.Time{}
	case s.Health.LastUsed.IsZero():
		return s.Created
	}
	return s.Health.LastUsed
}
