package restore

import (
	"cmp"
	"context"

	"github.com/rekindle-dev/rekindle/criu"
)

// makeReady fits the images while it lays in the files.
func (r *restoration) makeReady(ctx context.Context) (err error) {
	fitted := make(chan error)
	go func() { fitted <- survive(r.fitImages) }()
	defer func() { err = cmp.Or(err, <-fitted) }()
	for _, step := range []func(context.Context) error{r.checkExternalFiles, r.claimIPC, r.layFiles, r.writeIdentity, r.checkNotReleased} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *restoration) fitImages() error {
	to := criu.Destination{OldAddrs: r.snapshot.PodIPs, NewAddrs: r.plan.Pod.IPs, SharedNetwork: r.plan.Pod.HostNetwork, Renewed: map[string]string{}}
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
	if to.Patches, err = r.freshSeeds(); err != nil {
		return err
	}
	work := r.checkout.Dir()
	// With SELinux, CRIU must make each tmpfs itself, to give it the pod's label.
	if err = criu.Fit(work.Images(), to); err == nil && r.Spec.Linux.MountLabel == "" {
		r.premounted, err = criu.Premount(work.Images(), string(work))
	}
	return err
}
