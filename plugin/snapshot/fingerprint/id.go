package fingerprint

import "strings"

// ID says which part of a fingerprint is meant: a kind, such as "memory-limit", or a kind and a subject, such
// as "env:PATH". Snapshots store IDs, so an ID never changes. Messages use [ID.String], which may.
type ID string

// The IDs that other packages refer to.
const (
	Image    ID = "image"
	Command  ID = "command"
	Settings ID = "settings"
	Ordinal  ID = "ordinal"
)

const restartedAt ID = "restarted-at"

// Env is the ID of an environment variable.
func Env(name string) ID { return ID("env:" + name) }

// Content is the ID of what is in a volume.
func Content(mountPath string) ID { return ID("content:" + mountPath) }

// VolumeAt is the ID of what the pod's spec says of a volume's source.
func VolumeAt(mountPath string) ID { return ID("volume:" + mountPath) }

// SourceOf is the ID of where the node has a volume.
func SourceOf(mountPath string) ID { return ID("source:" + mountPath) }

// InitContainer is the ID of an init container that fills one of the container's volumes.
func InitContainer(name string) ID { return ID("init:" + name) }

// VolumeParts lists all that can say what is in a volume.
func VolumeParts(mountPath string) []ID {
	return []ID{VolumeAt(mountPath), SourceOf(mountPath), Content(mountPath)}
}

// Variable is the reverse of [Env].
func (id ID) Variable() (name string, ok bool) { return strings.CutPrefix(string(id), "env:") }

// String names the part in a message. Nothing stored depends on it, so a part may be given other words here.
func (id ID) String() string { return id.format1Phrase() }
