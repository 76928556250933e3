package testenv

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/rekindle-dev/rekindle/test/internal/image"
	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/supervisor"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

// SharedDir makes a folder that both nodes see under the same path, as they would a network volume.
func SharedDir() (string, error) {
	first, _ := machine.Current()
	dir, err := os.MkdirTemp(first.Dir, "shared-")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o777)
}

// Crash kills a node's service, and starts it again. It does not wait until that is ready.
func (s Service) Crash(ctx context.Context, nodeName string) error {
	client := supervisor.Client{Socket: machine.ControlSocket, Service: string(s)}
	if nodeName == SecondNode {
		client.Socket = secondMachine().Control()
	}
	return errors.Join(client.Kill(ctx), client.Start(ctx))
}

// NeedImageOnSecondNode is NeedImage for that node.
func NeedImageOnSecondNode(ctx context.Context, name Image) error {
	dir, err := SharedDir()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	archive, err := os.Create(filepath.Join(dir, "image.tar"))
	if err != nil {
		return err
	}
	if err := errors.Join(image.Export(ctx, name, archive), archive.Close()); err != nil {
		return err
	}
	return RunOnSecondNode(ctx, secondMachine().Bin("ctr"), "--namespace=k8s.io", "images", "import", "--local", archive.Name())
}

// RunOnSecondNode runs a command in that node's namespaces, which only its supervisor can do.
func RunOnSecondNode(ctx context.Context, args ...string) error {
	pending, err := SharedDir()
	if err != nil {
		return err
	}
	second := secondMachine()
	service := supervisor.Client{Socket: second.Control(), Service: "command"}
	spec := supervisor.Spec{
		Args: append([]string{"/bin/sh", "-c", `"$@" && rmdir "$0" && exec sleep infinity`, pending}, args...),
		Env:  []string{"PATH=/usr/bin"}, Log: second.Log("command"),
	}
	if err := errors.Join(service.Define(ctx, spec), service.Start(ctx)); err != nil {
		return err
	}
	err = wait.For(ctx, 5*time.Minute, args[0]+" on "+SecondNode, func(context.Context) error {
		if _, err := os.Stat(pending); err == nil {
			return errors.New("it has not succeeded")
		}
		return nil
	})
	return errors.Join(err, service.Kill(ctx))
}
