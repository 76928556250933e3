package capture

import (
	"fmt"
	"os"
	"slices"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/settings"
	"github.com/rekindle-dev/rekindle/plugin/container/files"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot"
)

// save saves the frozen container's memory and files.
func (j *Job) save(lock *os.File) error {
	j.manifest.Created = time.Now()
	ofTheNode := func(m mounts.Mount) bool { return m.Kind == mounts.Host && !m.Driver }
	j.manifest.HostMounts = slices.ContainsFunc(j.bundle.Mounts, ofTheNode)
	// This is first, because the files that the next steps read may be under inotify.
	descriptors, err := j.surveyDescriptors()
	if err != nil {
		return err
	}
	if err := j.examine(true); err != nil {
		return err
	}
	j.tokens = j.describe().Tokens()
	relinked, err := j.survey()
	if err != nil {
		return err
	}
	if err := j.noteEquipment(); err != nil {
		return err
	}
	if err := j.readAttributes(lock); err != nil {
		return err
	}
	if err := j.readPIDCounter(); err != nil {
		return err
	}
	if err := j.checkpoint(descriptors, lock); err != nil {
		return err
	}
	// A signal that came during the dump may be in it.
	j.noteSignal()
	if err := j.judge(); err != nil {
		return err
	}
	j.manifest.Evidence = &j.evidence
	if err := edit.Relink(j.draft.Images(), relinked); err != nil {
		return err
	}
	if !j.request.Plan.Pod.HostNetwork {
		if err := edit.CheckAddrs(j.draft.Images(), j.request.Plan.Pod.IPs); err != nil {
			return err
		}
	}
	j.frozen, err = edit.ReadFrozen(j.draft.Images(), image.InRoot(j.root), j.comesBackUnchanged)
	if err != nil {
		return err
	}
	j.frozen.NoteWaiters(j.waiters)
	j.frozen.NoteCPUTimes(j.pids)
	j.frozen.NoteStarts(j.pids)
	held, err := j.noteHeldFiles()
	if err != nil {
		return err
	}
	return j.saveFiles(held)
}

// noteEquipment tells a restore what to replace with the clone's own.
func (j *Job) noteEquipment() error {
	if !j.request.Result.Facts.Equipped {
		return nil
	}
	if err := j.baseline.CheckUnwritten(j.root); err != nil {
		return err
	}
	return disk.Write(j.draft.Equipment(), j.baseline.Equipment)
}

// comesBackUnchanged reports whether a clone finds the source's file at that path, and not a version of its own.
func (j *Job) comesBackUnchanged(path string) bool {
	m, _, inMount := j.bundle.Mounts.Locate(path)
	return !inMount || m.Outlives() || m.Kind == mounts.Image || m.Kind == mounts.Scratch && !m.Control
}

// noteHeldFiles records what a restore must know of the files that the processes hold. It returns
// those in captured volumes, by the volume's destination.
func (j *Job) noteHeldFiles() (map[string][]string, error) {
	held, err := image.HeldFiles(j.draft.Images())
	if err != nil {
		return nil, err
	}
	inVolumes := map[string][]string{}
	seen := map[image.HeldFile]bool{}
	for _, file := range held {
		m, within, inMount := j.bundle.Mounts.Locate(file.Path)
		if !inMount || seen[file] {
			continue
		}
		seen[file] = true
		switch {
		case m.Kind == mounts.Content, m.Kind == mounts.PodFile, file.Path == settings.IdentityFile:
			j.manifest.Renewed = append(j.manifest.Renewed, file.Path)
		case m.Kind == mounts.Scratch && file.Mode&unix.S_IFMT != unix.S_IFDIR:
			inVolumes[m.Destination] = append(inVolumes[m.Destination], within)
		case m.Outlives() && !m.Driver: // the rules compare those, and their times differ from node to node
			if err := j.noteExternalFile(file, m, within); err != nil {
				return nil, err
			}
		}
	}
	return inVolumes, nil
}

func (j *Job) noteExternalFile(file image.HeldFile, m mounts.Mount, within string) error {
	switch kind := file.Mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR:
		return nil
	case file.Writable && !j.keeps():
		j.standing.Writing = []string{file.Path}
		return j.judge()
	case kind != unix.S_IFREG:
		return nil
	}
	source, err := securejoin.SecureJoin(m.Source, within)
	if err != nil {
		return err
	}
	info, err := os.Lstat(source)
	if err != nil {
		j.standing.Deleted = []string{file.Path}
		return j.judge()
	}
	external := snapshot.ExternalFile{Path: file.Path, Size: info.Size(), Modified: info.ModTime()}
	j.manifest.External = append(j.manifest.External, external)
	return nil
}

func (j *Job) saveFiles(held map[string][]string) error {
	omit := map[string][]string{} // by the volume's source, and "" for the layer
	for _, path := range append(j.manifest.Settings.ActionFiles(), settings.IdentityFile) {
		m, within, _, err := j.bundle.Mounts.LocateName(j.bundle.Rootfs, path)
		if err != nil {
			return err
		}
		omit[m.Source] = append(omit[m.Source], within)
	}
	if err := j.layer.Since(j.baseline.Layer).Save(j.draft.Layer(), omit[""]); err != nil {
		return fmt.Errorf("save the writable layer: %w", err)
	}
	for _, m := range j.bundle.Mounts {
		saved := slices.ContainsFunc(j.manifest.Volumes, func(v snapshot.Volume) bool { return v.Destination == m.Destination })
		tree := j.evidence.Scratch.At(m.Destination)
		tree.Ignored = tree.Ignored && !j.keeps() // its files are the user's work all the same
		// Every container that an automatic snapshot fits has such a volume's files already.
		needless := j.manifest.Kind() == snapshot.Automatic && tree.Freeze.Equal(tree.Start)
		if m.Kind != mounts.Scratch || saved || needless {
			continue
		}
		var err error
		tarFile := j.draft.Volume(len(j.manifest.Volumes))
		if tree.Ignored {
			err = files.SaveHeld(tarFile, m.Source, held[m.Destination])
		} else {
			err = files.SaveVolume(tarFile, m.Source, omit[m.Source])
		}
		if err != nil {
			return fmt.Errorf("save the volume at %q: %w", m.Destination, err)
		}
		j.manifest.Volumes = append(j.manifest.Volumes, snapshot.Volume{Destination: m.Destination, Held: held[m.Destination]})
	}
	return nil
}
