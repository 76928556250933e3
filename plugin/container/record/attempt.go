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
	Snapshot string          `json:"snapshot"`
	Runc     runc.Container  `json:"runc"`
	Cgroups  []kernel.Cgroup `json:"cgroups"`
}

func (s Root) podDir(podUID string) string {
	return filepath.Join(string(s), "pods", filepath.Base(podUID))
}

func (s Root) attemptFile(p Plan) string {
	return filepath.Join(s.podDir(p.Pod.UID), filepath.Base(p.Container)+".json")
}

// BeginAttempt records an attempt. It counts as abandoned if this process ends without calling end.
func (s Root) BeginAttempt(p Plan, a Attempt) (end func() error, err error) {
	if err := os.MkdirAll(s.podDir(p.Pod.UID), 0o700); err != nil {
		return nil, err
	}
	lock, err := disk.WriteLocked(s.attemptFile(p), a)
	if err != nil {
		return nil, err
	}
	return func() error { return errors.Join(os.Remove(s.attemptFile(p)), lock.Close()) }, nil
}

// AbandonedAttempt finds an attempt for the container's name in its pod that no runtime works on.
func (s Root) AbandonedAttempt(p Plan) (Attempt, bool) {
	return abandoned(s.attemptFile(p))
}

func abandoned(record string) (Attempt, bool) {
	if locked, err := disk.Locked(record); locked || err != nil {
		return Attempt{}, false
	}
	a, err := disk.Read[Attempt](record)
	return a, err == nil
}

// ForgetAttempt removes the record of an abandoned attempt.
func (s Root) ForgetAttempt(p Plan) error {
	if err := os.Remove(s.attemptFile(p)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Pods lists the UIDs of the pods that have records.
func (s Root) Pods() ([]string, error) { return disk.Names(filepath.Join(string(s), "pods")) }

// HasPod reports whether a pod has records.
func (s Root) HasPod(uid string) bool {
	_, err := os.Stat(s.podDir(uid))
	return err == nil
}

// RemovePod removes a pod's records, and what is left of the attempts that no later start cleared away.
func (s Root) RemovePod(uid string) error {
	names, err := disk.Names(s.podDir(uid))
	for _, name := range names {
		if a, ok := abandoned(filepath.Join(s.podDir(uid), name)); ok {
			err = errors.Join(err, a.Runc.Destroy(a.Cgroups))
		}
	}
	return errors.Join(err, os.RemoveAll(s.podDir(uid)))
}
