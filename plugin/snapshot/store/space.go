package store

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/config"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// Quota bounds the store.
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
	for _, snapshot := range evicted {
		err = errors.Join(err, s.Remove(snapshot))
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
	var disk unix.Statfs_t
	if err := errors.Join(os.MkdirAll(string(s), 0o700), unix.Statfs(string(s), &disk)); err != nil {
		return nil, err
	}
	overQuota := Usage(all) + size - quota.Bytes
	overDisk := int64(disk.Blocks)*disk.Frsize/100*quota.MinFreePercent + size - written - int64(disk.Bavail)*disk.Frsize

	spare := slices.DeleteFunc(all, func(s Snapshot) bool {
		return s.Name != "" && s.Origin != snapshot.Fetched || s.Version > snapshot.FormatVersion || s.mapped()
	})
	slices.SortFunc(spare, func(a, b Snapshot) int { return a.lastUse().Compare(b.lastUse()) })
	const mebibyte = 1 << 20
	switch freeable := Usage(spare); {
	case overQuota > freeable:
		return nil, reason.StoreFull.Because("a snapshot of about %d MiB does not fit the node's quota of %d MiB; raise store_quota_mib, or remove snapshots with `rekindle rm`", size/mebibyte, quota.Bytes/mebibyte)
	case overDisk > freeable:
		return nil, reason.StoreFull.Because("a snapshot of about %d MiB would leave less than %d%% of the node's disk free; free some space, or lower min_free_percent", size/mebibyte, quota.MinFreePercent)
	}
	count := 0
	for excess := max(overQuota, overDisk); excess > 0 && count < len(spare); count++ {
		excess -= Usage(spare[count : count+1])
	}
	return spare[:count], nil
}

// Usage adds up the sizes of snapshots.
func Usage(snapshots []Snapshot) (bytes int64) {
	for _, s := range snapshots {
		if s.Unreadable != nil {
			s.Size = files.DiskUsage(string(s.Dir))
		}
		bytes += s.Size
	}
	return bytes
}

// mapped reports whether a container has the snapshot's pages, so that removing it would free little.
func (s Snapshot) mapped() bool {
	return slices.ContainsFunc(s.PageFiles, func(name string) bool {
		info, err := os.Stat(filepath.Join(s.Dir.Images(), name))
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

// maxVariants is how many automatic snapshots of one key stay, whose sources found different things.
const maxVariants = 3

// Supersede removes the snapshots that a new one leaves with no purpose, and those beyond reading.
func (s Store) Supersede(newest Snapshot) error {
	snapshots, err := s.In(newest.Namespace)
	variants := 1
	for _, old := range snapshots {
		obsolete := old.Name == newest.Name && old.Container == newest.Container
		if old.Name == "" {
			obsolete = Covers(newest.Manifest, old.Manifest)
		}
		if !obsolete && old.Name == "" && old.Picked() && newest.Picked() && old.Key() == newest.Key() {
			variants++
			obsolete = variants > maxVariants
		}
		if old.Unreadable != nil {
			obsolete = old.Unreadable.Reason == reason.SnapshotDamaged
		}
		if obsolete && old.ID != newest.ID {
			err = errors.Join(err, s.Remove(old))
		}
	}
	return err
}
