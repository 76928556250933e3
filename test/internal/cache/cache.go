// Package cache keeps downloads and builds between runs, outside the checkout.
package cache

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/rekindle-dev/rekindle/test/internal/progress"
)

// Dir returns a folder of the cache, and makes it if need be.
func Dir(name string) (string, error) {
	root := os.Getenv("REKINDLE_CACHE")
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("set REKINDLE_CACHE: %w", err)
		}
		root = filepath.Join(user, "rekindle")
	}
	dir, err := filepath.Abs(filepath.Join(root, name))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// Key is a short name for a list of inputs.
func Key(inputs ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q", runtime.GOARCH, inputs))
	return fmt.Sprintf("%x", sum[:6])
}

// An Entry is a folder that is made once and never changes.
type Entry struct {
	Name string
	// Inputs is everything that the content depends on.
	Inputs []string
	// Doing is shown while Fill runs.
	Doing string
	Fill  func(context.Context, Draft) error
}

// A Draft is an entry in the making.
type Draft struct {
	Dir     string // to be filled
	Final   string // what Dir will be renamed to
	Scratch string // removed afterwards
}

// Get returns the entry's folder, filling it first if it is missing.
func (e Entry) Get(ctx context.Context) (string, error) {
	parts, err := Dir("parts")
	if err != nil {
		return "", err
	}
	final := filepath.Join(parts, e.Name+"-"+Key(e.Inputs...))
	if exists(final) {
		return final, nil
	}
	unlock, err := Lock(ctx, e.Name)
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(final) {
		return final, nil
	}

	defer progress.Step(e.Doing)()
	if err := e.fill(ctx, final); err != nil {
		return "", fmt.Errorf("%s: %w", e.Doing, err)
	}
	return final, nil
}

func (e Entry) fill(ctx context.Context, final string) error {
	// The name is fixed, so that the next attempt clears what a killed one left.
	work := filepath.Join(filepath.Dir(final), e.Name+".draft")
	if err := os.RemoveAll(work); err != nil {
		return err
	}
	defer os.RemoveAll(work)

	draft := Draft{Dir: filepath.Join(work, "content"), Scratch: filepath.Join(work, "scratch"), Final: final}
	for _, dir := range []string{draft.Dir, draft.Scratch} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	if err := e.Fill(ctx, draft); err != nil {
		return err
	}
	return os.Rename(draft.Dir, final)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
