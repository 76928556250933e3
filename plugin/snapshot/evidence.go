package snapshot

import (
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// Evidence is what a container found beside its spec. A snapshot keeps its source's. It holds digests, and no values.
type Evidence struct {
	// Recorded is false for a container that a release without these rules created.
	Recorded bool `json:"recorded,omitempty"`
	// Either of these tells a namespace from an earlier one of its name.
	NamespaceUID      string `json:"namespaceUID,omitempty"`
	ServiceAccountUID string `json:"serviceAccountUID,omitempty"`
	// ServiceLinks has a digest of each Service's variables, by their prefix.
	ServiceLinks map[string]string `json:"serviceLinks,omitempty"`
	// NodeMemory is in bytes, and is zero for a container with a memory limit.
	NodeMemory uint64 `json:"nodeMemory,omitempty"`
	// PoolCPUs is the size of kubelet's shared pool, and is zero for a container that is not in one.
	PoolCPUs int `json:"poolCPUs,omitempty"`
	// External are the persistent, host and inline volumes. Scratch are the emptyDirs and /dev/shm.
	External Trees `json:"external,omitempty"`
	Scratch  Trees `json:"scratch,omitempty"`
	// ChosenHostname is a digest of HOSTNAME, if the image or the pod has set that to something else than the pod's name.
	ChosenHostname string `json:"chosenHostname,omitempty"`
	// WrittenCommand is as in [Facts].
	WrittenCommand Command `json:"writtenCommand,omitempty"`
	// Executed names a program that was run in the container from outside, and may have left files.
	Executed string `json:"executed,omitempty"`
	// TokenSizes has the length of each of the pod's tokens, by path. HeldTokens has those that are in the dump.
	TokenSizes map[string]int `json:"tokenSizes,omitempty"`
	HeldTokens map[string]int `json:"heldTokens,omitempty"`
	// Changed names the configuration that is no longer as at the create.
	Changed fingerprint.Differences `json:"changed,omitempty"`
}

// Tree is the evidence on one mount.
type Tree struct {
	Destination string `json:"destination"`
	Ignored     bool   `json:"ignored,omitempty"`
	// Start is how the container found it, and Freeze how it was at the capture.
	Start  Reading `json:"start,omitzero"`
	Freeze Reading `json:"freeze,omitzero"`
}

// Reading is a summary of a tree, or else the reason why there is none. It is zero if none was needed.
type Reading struct {
	files.Summary
	Failure string `json:"failure,omitempty"`
}

// Equal is false if either side is not known.
func (r Reading) Equal(other Reading) bool { return r.Digest != "" && r.Digest == other.Digest }

// Trees are in the order of the mounts.
type Trees []Tree

// At is zero for a mount that there is no evidence on.
func (ts Trees) At(destination string) Tree {
	for _, t := range ts {
		if t.Destination == destination {
			return t
		}
	}
	return Tree{}
}
