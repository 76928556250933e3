package record

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/runc"
)

// Attempt is a restore that has begun. Its record outlives the container, so that the pod's next
// start learns of a runtime that was killed.
type Attempt struct {
	Version  Version         `json:"version"`
	Snapshot string          `json:"snapshot"`
	Runc     runc.Container  `json:"runc"`
	Cgroups  []kernel.Cgroup `json:"cgroups"`
}

func (r Root) podDir(podUID string) string {
	return filepath.Join(string(r), "pods", filepath.Base(podUID))
}

func (r Root) attemptFile(p Plan) string {
	return filepath.Join(r.podDir(p.Pod.UID), filepath.Base(p.Container)+".json")
}

// BeginAttempt records an attempt. It counts as abandoned if this process ends without calling end.
func (r Root) BeginAttempt(p Plan, a Attempt) (end func() error, err error) {
	if err := os.MkdirAll(r.podDir(p.Pod.UID), 0o700); err != nil {
		return nil, err
	}
	lock, err := disk.WriteLocked(r.attemptFile(p), a)
	if err != nil {
		return nil, err
	}
	return func() error {
		defer lock.Close()
		return os.Remove(r.attemptFile(p))
	}, nil
}

// AbandonedAttempt finds an attempt for the container's name in its pod that no runtime works on.
func (r Root) AbandonedAttempt(p Plan) (Attempt, bool) {
	return abandoned(r.attemptFile(p))
}

func abandoned(record string) (Attempt, bool) {
	if locked, err := disk.Locked(record); locked || err != nil {
		return Attempt{}, false
	}
	a, err := disk.Read[Attempt](record)
	return a, err == nil
}

// ForgetAttempt removes the record of an abandoned attempt.
func (r Root) ForgetAttempt(p Plan) error {
	if err := os.Remove(r.attemptFile(p)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Pods lists the UIDs of the pods that have records.
func (r Root) Pods() ([]string, error) { return disk.Names(filepath.Join(string(r), "pods")) }

// HasPod reports whether a pod has records.
func (r Root) HasPod(uid string) bool {
	_, err := os.Stat(r.podDir(uid))
	return err == nil
}

// RemovePod removes a pod's records, and what is left of the attempts that no later start cleared away.
func (r Root) RemovePod(uid string) error {
	names, err := disk.Names(r.podDir(uid))
	for _, name := range names {
		if a, ok := abandoned(filepath.Join(r.podDir(uid), name)); ok {
			err = errors.Join(err, a.Runc.Destroy(a.Cgroups))
		}
	}
	return errors.Join(err, os.RemoveAll(r.podDir(uid)))
}
