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

	"github.com/rekindle-dev/rekindle/cmd/rekindle/internal/kube"
	"github.com/rekindle-dev/rekindle/internal/disk"
	"github.com/rekindle-dev/rekindle/plugin/snapshot/keyring"
)

// A Place keeps the text of a keyring.
type Place interface {
	fmt.Stringer
	// read returns nil if there is none.
	read(context.Context) ([]byte, error)
	write(context.Context, []byte) error
}

// Change passes nil to change where there are no keys yet, and writes only what differs.
func Change(ctx context.Context, p Place, change func(keyring.Ring) (keyring.Ring, error)) (after keyring.Ring, err error) {
	var before keyring.Ring
	text, err := p.read(ctx)
	if err == nil {
		before, err = keyring.Parse(text)
	}
	if err == nil || errors.Is(err, keyring.ErrEmpty) {
		after, err = change(before)
	}
	if err == nil {
		after, err = keyring.Parse(after.Text()) // as the nodes are going to
	}
	if err == nil && !slices.Equal(before, after) {
		err = p.write(ctx, after.Text())
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p, err)
	}
	return after, nil
}

// File is a path.
type File string

func (f File) String() string { return string(f) }

func (f File) read(context.Context) ([]byte, error) {
	text, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return text, err
}

func (f File) write(_ context.Context, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o700); err != nil {
		return err
	}
	return disk.Replace(string(f), func(staged *os.File) error {
		_, err := staged.Write(text)
		return err
	})
}

const secretKey = "keys"

type secret struct {
	cluster *kube.Cluster
	// object is as it was read, so that a change meanwhile is a conflict.
	object *corev1.Secret
}

// Secret is one that the chart can mount.
func Secret(c *kube.Cluster, namespace, name string) Place {
	return secret{c, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}}
}

func (s secret) String() string { return "Secret " + client.ObjectKeyFromObject(s.object).String() }

func (s secret) read(ctx context.Context) ([]byte, error) {
	err := s.cluster.Get(ctx, client.ObjectKeyFromObject(s.object), s.object)
	return s.object.Data[secretKey], client.IgnoreNotFound(err)
}

func (s secret) write(ctx context.Context, text []byte) error {
	if s.object.Data == nil {
		s.object.Data = map[string][]byte{}
	}
	if s.object.Data[secretKey] = text; s.object.UID == "" {
		return s.cluster.Create(ctx, s.object)
	}
	return s.cluster.Update(ctx, s.object)
}
