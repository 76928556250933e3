package restore

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"net/netip"

	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// identity is the content of [settings.IdentityFile].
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

// writeIdentity tells the application which pod it is in now.
func writeIdentity(c container, snapshotID string, undo *undoStack) error {
	// Readable by all, since the process may have changed its user since the start.
	const mode = 0o444
	f, err := createControlFile(c.Bundle, settings.IdentityFile, mode)
	if err != nil {
		return err
	}
	defer f.Close()
	undo.push(func() error { return removeStaleFiles(c.Bundle, c.plan.Settings) })
	if err := f.Chmod(mode); err != nil {
		return err
	}
	seed := make([]byte, 32)
	_, _ = rand.Read(seed) // never fails
	pod := c.plan.Pod
	encoder := json.NewEncoder(f)
	encoder.SetIndent("", "  ")
	return encoder.Encode(identity{
		PodName: pod.Name, Namespace: pod.Namespace, PodUID: pod.UID, PodIPs: append([]netip.Addr{}, pod.IPs...),
		NodeName: c.plan.NodeName, Env: fingerprint.Variables(c.Spec.Process.Env),
		Snapshot: snapshotID, Seed: hex.EncodeToString(seed),
	})
}
