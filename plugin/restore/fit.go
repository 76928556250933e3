package restore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/rekindle-dev/rekindle/criu"
	"github.com/rekindle-dev/rekindle/plugin/fingerprint"
	"github.com/rekindle-dev/rekindle/plugin/volume"
)

// makeReady fits the images while it lays in the files.
func (r *restoration) makeReady(ctx context.Context) error {
	laid := make(chan struct{})
	fitted := make(chan error)
	var notes criu.Notes
	fit := func() (err error) {
		locate := r.locateOnce(laid)
		if notes, err = r.readNotes(locate); err != nil {
			return err
		}
		return r.fitImages(ctx, notes, locate)
	}
	go func() { fitted <- survive(fit) }()
	err := survive(func() error { return r.layAll(ctx) })
	close(laid)
	fitErr := <-fitted
	if err != nil {
		return err
	}
	if fitErr != nil {
		return fitErr
	}
	return criu.AdvanceClocks(r.checkout.Dir().Images(), notes)
}

func (r *restoration) readNotes(locate criu.Locator) (criu.Notes, error) {
	notes, err := criu.ReadNotes(r.checkout.Dir().Images())
	if errors.Is(err, fs.ErrNotExist) {
		return criu.MakeUpNotes(r.snapshot.Dir.Images(), r.snapshot.Created, locate)
	}
	return notes, err
}

func (r *restoration) layAll(ctx context.Context) error {
	for _, step := range []func(context.Context) error{r.checkExternalFiles, r.claimIPC, r.layFiles, r.writeIdentity, r.checkNotReleased} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// locateOnce finds the container's files once laid is closed. The page files are there from the start.
func (r *restoration) locateOnce(laid <-chan struct{}) criu.Locator {
	return func(path string) (dir, within string, err error) {
		m, within, inMount := r.Mounts.Locate(path)
		if m.Kind != volume.Pages {
			<-laid
		}
		switch {
		case !inMount:
			return r.Rootfs, within, nil
		case m.Kind == volume.Virtual:
			return "", "", fmt.Errorf("%q is in a file system that CRIU has yet to make", path)
		case within == ".":
			return filepath.Dir(m.Source), filepath.Base(m.Source), nil
		}
		return m.Source, within, nil
	}
}

func (r *restoration) fitImages(ctx context.Context, notes criu.Notes, locate criu.Locator) error {
	to := criu.Destination{
		OldAddrs:      r.snapshot.PodIPs,
		NewAddrs:      r.plan.Pod.IPs,
		SharedNetwork: r.plan.Pod.HostNetwork,
		Renewed:       map[string]string{},
		Notes:         notes,
		Variables:     fingerprint.Variables(r.Spec.Process.Env),
		Locate:        locate,
	}
	var err error
	if to.Hostname, to.Domainname, err = hostnames(r.Spec); err != nil {
		return err
	}
	if !to.SharedNetwork {
		to.LinkLocal = r.linkLocalAddr()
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
	if err = criu.Fit(work.Images(), to); err == nil && r.Spec.Linux.MountLabel == "" {
		r.premounted, err = criu.Premount(work.Images(), string(work))
	}
	return err
}
