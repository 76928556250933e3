package edit

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	ghost "github.com/checkpoint-restore/go-criu/v8/crit/images/ghost-file"
	remap "github.com/checkpoint-restore/go-criu/v8/crit/images/remap-file-path"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/timens"

	"github.com/rekindle-dev/rekindle/criu/image"
)

// AdvanceClocks makes the monotonic and boot clocks count the time since the dump. They
// stand from now until CRIU sets them, so this is the last thing to do before a restore.
func AdvanceClocks(dir string, notes Notes) error {
	images, err := image.Glob(dir, "timens")
	if err != nil {
		return err
	}
	age := notes.age()
	for _, img := range images {
		clocks, err := image.ReadSingle(img, &timens.TimensEntry{})
		if err != nil {
			return err
		}
		for _, clock := range []*timens.Timespec{clocks.GetMonotonic(), clocks.GetBoottime()} {
			clock.TvSec, clock.TvNsec = splitDuration(durationOf(clock.GetTvSec(), clock.GetTvNsec())+age, time.Nanosecond)
		}
		if err := image.WriteEntries(img, "TIMENS", clocks); err != nil {
			return err
		}
		for _, id := range notes.Heartbeats {
			if err := beat(ghostImage(dir, id), clocks.GetMonotonic()); err != nil {
				return err
			}
		}
	}
	return nil
}

func ghostImage(dir string, id uint32) string {
	return filepath.Join(dir, fmt.Sprintf("ghost-file-%x.img", id))
}

// findHeartbeats finds the empty, deleted files whose modification time is a reading of the monotonic clock.
// Each worker of gunicorn shows by such a file that it lives, and is killed once that time is too long ago.
func findHeartbeats(dir string) ([]uint32, error) {
	const largestEmptyImage = 256
	images, err := image.Glob(dir, "timens")
	if err != nil || len(images) == 0 {
		return nil, err
	}
	clocks, err := image.ReadSingle(images[0], &timens.TimensEntry{})
	if err != nil {
		return nil, err
	}
	remaps, err := image.ReadRemaps(dir)
	if err != nil {
		return nil, err
	}
	var heartbeats []uint32
	seen := map[uint32]bool{}
	for _, r := range remaps {
		id := r.GetRemapId()
		if r.GetRemapType() != remap.RemapType_GHOST || seen[id] {
			continue
		}
		seen[id] = true
		if info, err := os.Stat(ghostImage(dir, id)); err != nil || info.Size() > largestEmptyImage {
			continue
		}
		image, err := image.Decode(ghostImage(dir, id), &ghost.GhostFileEntry{})
		if err != nil {
			return nil, err
		}
		file, _ := image.Entries[0].Message.(*ghost.GhostFileEntry)
		empty := len(image.Entries) == 1 && image.Entries[0].Extra == "" && file.GetSize() == 0
		if modified := file.GetMtim().GetTvSec(); empty && modified > 1 && modified <= clocks.GetMonotonic().GetTvSec() {
			heartbeats = append(heartbeats, id)
		}
	}
	return heartbeats, nil
}

// beat sets a heartbeat to the clone's first moment. Its worker could not run meanwhile, and did not hang.
func beat(img string, now *timens.Timespec) error {
	file, err := image.ReadSingle(img, &ghost.GhostFileEntry{})
	if err != nil {
		return err
	}
	if file.GetMtim() == nil {
		return fmt.Errorf("%s has no modification time", filepath.Base(img))
	}
	file.Mtim.TvSec = new(now.GetTvSec())
	file.Mtim.TvUsec = new(now.GetTvNsec() / uint64(time.Microsecond))
	file.Atim = file.GetMtim()
	return image.WriteEntries(img, "GHOST_FILE", file)
}

// farOff is beyond any real wait, and leaves room to add to it.
const farOff = 200 * 365 * 24 * time.Hour

func durationOf(seconds, nanoseconds uint64) time.Duration {
	if seconds >= uint64(farOff/time.Second) {
		return farOff
	}
	return time.Duration(seconds)*time.Second + time.Duration(nanoseconds%uint64(time.Second))
}

// splitDuration returns d's seconds, and the rest in units, rounded up.
func splitDuration(d, unit time.Duration) (seconds, rest *uint64) {
	d = (d + unit - 1) / unit * unit
	return new(uint64(d / time.Second)), new(uint64(d % time.Second / unit))
}
