package capture

import (
	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/fingerprint"
)

// noteWhileFrozen records beside the images what only the frozen container can tell.
func (j *job) noteWhileFrozen() error {
	all := fingerprint.Variables(j.Spec.Process.Env)
	perPod := map[string]string{}
	for _, name := range append([]string{"HOSTNAME"}, j.Plan.Settings.PerPodEnv...) {
		if value, ok := all[name]; ok {
			perPod[name] = value
		}
	}
	return criu.NoteFrozen(j.draft.Images(), j.containerRoot(), perPod)
}

// noteFromImages records beside the images what takes a search of them. The source runs again by now.
func (j *job) noteFromImages() error {
	return criu.NoteImages(j.draft.Images(), j.containerRoot())
}
