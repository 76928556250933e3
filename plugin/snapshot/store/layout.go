package store

import (
	"fmt"
	"path/filepath"
)

const (
	manifestFile = "manifest.json"
	contentsFile = "contents.json"
	healthFile   = "health.json"
	// unnamedFile marks a snapshot that has lost its name, because its manifest cannot change.
	unnamedFile = "unnamed"
)

// Dir is the directory of a snapshot, committed or not. CRIU's log and statistics lie at its top.
type Dir string

func (d Dir) file(name string) string { return filepath.Join(string(d), name) }

// Images holds CRIU's images as they were dumped.
func (d Dir) Images() string { return d.file("checkpoint") }

// Generators is what the capture found of random generators. It lies among the images, and so travels with them.
func (d Dir) Generators() string { return filepath.Join(d.Images(), "generators.json") }

// Equipment is what runc and the hooks made in a source with devices. It too lies among the images.
func (d Dir) Equipment() string { return filepath.Join(d.Images(), "equipment.json") }

// LateGenerators is what a restore found of them, in a snapshot whose capture did not search. It stays on this node.
func (d Dir) LateGenerators() string { return d.file("generators.json") }

// MappedImages holds the images that replace some of Images in the mapped form.
func (d Dir) MappedImages() string { return d.file("mapped") }

// Spec is the source's OCI spec. It is there for inspection. A restore reads it only if the images have no notes.
func (d Dir) Spec() string { return d.file("spec.json") }

// Layer is the tar of the writable layer.
func (d Dir) Layer() string { return d.file("rootfs-diff.tar") }

// Backup is where a restore keeps the files that it replaces in that volume, until it has succeeded.
func (d Dir) Backup(index int) string { return d.file(fmt.Sprintf("backup-%d.tar", index)) }

// Volume is the tar of the manifest's volume of that index.
func (d Dir) Volume(index int) string { return d.file(fmt.Sprintf("volume-%d.tar", index)) }
