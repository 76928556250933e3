package restore

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// identity is the content of [contract.IdentityFile].
type identity struct {
	PodName   string            `json:"podName"`
	Namespace string            `json:"namespace"`
	PodUID    string            `json:"podUID"`
	PodIPs    []netip.Addr      `json:"podIPs"`
	NodeName  string            `json:"nodeName"`
	Env       map[string]string `json:"env"`
	Snapshot  string            `json:"snapshot"`
	Seed      string            `json:"seed"`
}

func (r *restoration) writeIdentity(context.Context) error {
	seed := make([]byte, 32)
	_, _ = rand.Read(seed) // never fails
	pod := r.plan.Pod
	data, err := json.MarshalIndent(identity{
		PodName: pod.Name, Namespace: pod.Namespace, PodUID: pod.UID, PodIPs: append([]netip.Addr{}, pod.IPs...),
		NodeName: r.plan.NodeName, Env: fingerprint.Variables(r.Spec.Process.Env),
		Snapshot: r.snapshot.ID, Seed: hex.EncodeToString(seed),
	}, "", "  ")
	if err != nil {
		return err
	}
	control, err := r.openControlDir()
	if err != nil {
		return err
	}
	defer control.Close()
	// Readable by all, since the process may have changed its user since the start.
	f, err := control.OpenFile(inControlDir(settings.IdentityFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return fmt.Errorf("create %s: %w", settings.IdentityFile, errors.Unwrap(err))
	}
	r.onFailure(r.removeStaleFiles)
	_, err = f.Write(append(data, '\n'))
	return errors.Join(err, f.Chmod(0o444), f.Close())
}

func (c *creation) openControlDir() (*os.Root, error) {
	m, within, ok, err := c.Mounts.LocateName(c.Rootfs, settings.IdentityFile)
	if err != nil {
		return nil, err
	}
	if !ok || !writable(m) || within != inControlDir(settings.IdentityFile) {
		return nil, reason.Unsupported.Because("the pod's own volume at %s cannot be written to; make it an emptyDir, or remove it", settings.ControlDir)
	}
	return os.OpenRoot(m.Source)
}

func inControlDir(path string) string { return filepath.Base(path) }
