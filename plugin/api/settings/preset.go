package settings

import "github.com/rekindle-dev/rekindle/hooks"

// The files of ai-dynamo/snapshot's protocol.
const (
	readyFile            = ControlDir + "/ready-for-snapshot"
	restoreCompleteFile  = ControlDir + "/restore-complete"
	restoreFailedFile    = ControlDir + "/restore-failed"
	snapshotCompleteFile = ControlDir + "/snapshot-complete"
)

// preset is what an application's own protocol adds to its settings. It is zero for most applications.
type preset struct {
	// release is the default postCheckpoint, and comes before postRestore.
	release *hooks.Action
	// failedFile tells the application that its restore failed.
	failedFile string
	// exitFiles make the application exit, so no action may create them.
	exitFiles []string
	// variables tell the application where ControlDir is.
	variables []string
}

// preset goes by the probe, which alone shows that an application was written for ai-dynamo/snapshot.
func (s Container) preset() preset {
	if s.ProbeFile() != readyFile {
		return preset{}
	}
	return preset{
		release:    &hooks.Action{File: &hooks.File{Path: restoreCompleteFile}},
		failedFile: restoreFailedFile,
		exitFiles:  []string{snapshotCompleteFile, restoreFailedFile},
		variables:  []string{"SNAPSHOT_CONTROL_DIR", "DYN_SNAPSHOT_CONTROL_DIR"},
	}
}

// implies reports whether the action only repeats the preset's own.
func (p preset) implies(action *hooks.Action) bool {
	return p.release != nil && actionFile(action) == actionFile(p.release)
}
