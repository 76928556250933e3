// Package keys changes the cluster's keys where they are kept.
package keys

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
)

// A Change turns the keys that there are, or nil, into those that there should be.
type Change func(keyring.Ring) (keyring.Ring, error)

// apply changes the keys in text, and calls save only if they differ then.
func (change Change) apply(text []byte, save func(text []byte) error) (keyring.Ring, error) {
	before, err := keyring.Parse(text)
	if err != nil && !errors.Is(err, keyring.ErrEmpty) {
		return nil, err
	}
	wanted, err := change(before)
	if err != nil {
		return nil, err
	}
	after, err := keyring.Parse(wanted.Text()) // as the nodes are going to
	if err != nil || slices.Equal(before, after) {
		return after, err
	}
	return after, save(after.Text())
}

// InFile changes the keys in a file, which need not exist.
func InFile(path string, change Change) (keyring.Ring, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	ring, err := change.apply(text, func(text []byte) error {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		return disk.Replace(path, func(f *os.File) error {
			_, err := f.Write(text)
			return err
		})
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return ring, nil
}

// InSecret changes the keys in a Secret that the chart can mount. Another's change meanwhile is a conflict.
func InSecret(ctx context.Context, c client.Client, namespace, name string, change Change) (ring keyring.Ring, err error) {
	const field = "keys"
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	_, err = controllerutil.CreateOrUpdate(ctx, c, secret, func() (err error) {
		ring, err = change.apply(secret.Data[field], func(text []byte) error {
			if secret.Data == nil {
				secret.Data = map[string][]byte{}
			}
			secret.Data[field] = text
			return nil
		})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the Secret %s/%s: %w", namespace, name, err)
	}
	return ring, nil
}
