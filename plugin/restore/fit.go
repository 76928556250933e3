package restore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/criu/edit"
	"github.com/rekindle-dev/rekindle/criu/image"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/api/reason"
	"github.com/rekindle-dev/rekindle/plugin/container/kernel"
	"github.com/rekindle-dev/rekindle/plugin/container/mounts"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/fingerprint"
)

// makeReady fits the images while it lays in the files.
func (r *restoration) makeReady(ctx context.Context) error {
	laid := make(chan struct{})
	fitted := make(chan error)
	var notes edit.Notes
	fit := func() (err error) {
		locate := r.locateOnce(laid)
		if notes, err = r.readNotes(ctx, locate); err != nil {
			return err
		}
		return r.fitImages(ctx, notes, locate)
	}
	go func() { fitted <- survive(fit) }()
	err := survive(func() error { return r.layAll(ctx) })
	close(laid)
	fitErr := <-fitted
	if r.deferred != nil {
		r.onFailure(func() error {
			r.deferred.Settle() // or the layer would be busy
			return nil
		})
	}
	if err != nil {
		return err
	}
	if fitErr != nil {
		return fitErr
	}
	return edit.AdvanceClocks(r.checkout.Dir().Images(), notes)
}

// readNotes also refuses a clone that no edit can make right.
func (r *restoration) readNotes(ctx context.Context, locate image.Locator) (edit.Notes, error) {
	notes, err := edit.ReadNotes(r.checkout.Dir().Images())
	if errors.Is(err, fs.ErrNotExist) {
		notes, err = r.lateNotes(ctx, locate)
	}
	if err == nil {
		err = notes.CheckClocks()
	}
	if refusal, ok := errors.AsType[criu.Refusal](err); ok {
		return notes, reason.Unsupported.Because("snapshot %s cannot be restored: %v", r.snapshot.ID, refusal)
	}
	return notes, err
}

// lateNotes are for a named snapshot that is older than notes are.
func (r *restoration) lateNotes(ctx context.Context, locate image.Locator) (edit.Notes, error) {
	source, err := disk.Read[specs.Spec](r.snapshot.Dir.Spec())
	if err != nil {
		return edit.Notes{}, err
	}
	if source.Process == nil {
		return edit.Notes{}, errors.New("the snapshot's spec has no process")
	}
	perPod := slices.Concat(r.snapshot.Settings.PerPodEnv, r.plan.Settings.PerPodEnv)
	variables := fingerprint.PerPodVariables(source.Process.Env, perPod)
	return edit.LateNotes(ctx, r.snapshot.Dir.Images(), locate, r.snapshot.Created, variables)
}

func (r *restoration) layAll(ctx context.Context) error {
	steps := []func(context.Context) error{r.checkExternalFiles, r.claimIPC, r.layFiles, r.writeIdentity, r.checkNotReleased}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// locateOnce finds the container's files once laid is closed. The page files are there from the start.
func (r *restoration) locateOnce(laid <-chan struct{}) image.Locator {
	return func(path string) (dir, within string, err error) {
		m, within, inMount := r.Mounts.Locate(path)
		if m.Kind != mounts.Pages {
			<-laid
		}
		switch {
		case !inMount:
			return r.Rootfs, within, nil
		case m.Kind == mounts.Virtual:
			return "", "", fmt.Errorf("%q is in a file system that CRIU has yet to make", path)
		case within == ".":
			return filepath.Dir(m.Source), filepath.Base(m.Source), nil
		}
		return m.Source, within, nil
	}
}

func (r *restoration) fitImages(ctx context.Context, notes edit.Notes, locate image.Locator) error {
	to := edit.Destination{
		OldAddrs:      r.snapshot.PodIPs,
		NewAddrs:      r.plan.Pod.IPs,
		SharedNetwork: r.plan.Pod.HostNetwork,
		Renewed:       map[string]string{},
		Notes:         notes,
		Variables:     fingerprint.Variables(r.Spec.Process.Env),
		Locate:        locate,
	}
	names, err := kernel.HostNamesOf(r.Spec)
	if err != nil {
		return err
	}
	to.Hostname, to.Domainname = names.Host, names.Domain
	if !to.SharedNetwork {
		to.LinkLocal = kernel.SandboxOf(r.Spec).LinkLocalAddr()
	}
	for _, path := range r.snapshot.Renewed {
		if m, within, ok := r.Mounts.Locate(path); ok {
			to.Renewed[path] = m.Current(within)
		}
	}
	if to.Patches, err = r.freshSeeds(ctx, locate); err != nil {
		return err
	}
	tokens, err := r.ownTokens()
	if err != nil {
		return err
	}
	to.Patches = append(to.Patches, tokens...)
	work := r.checkout.Dir()
	// With SELinux, CRIU must make each tmpfs itself, to give it the pod's label.
	if r.deferred, err = edit.Fit(work.Images(), to); err == nil && r.Spec.Linux.MountLabel == "" {
		r.premounted, err = edit.Premount(work.Images(), string(work))
	}
	return err
}
