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

// NeedImageOnSecondNode is NeedImage for that node. Its containerd is reached only through its supervisor.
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
	second := secondMachine()
	importer := supervisor.Client{Socket: second.Control(), Service: "import"}
	const script = `"$0" --namespace k8s.io images import --local "$1" && rm "$1" && exec /bin/sleep infinity`
	spec := supervisor.Spec{
		Args: []string{"/bin/sh", "-c", script, second.Bin("ctr"), archive.Name()},
		Env:  []string{"PATH=/usr/bin"}, Log: second.Log("import"),
	}
	if err := errors.Join(importer.Define(ctx, spec), importer.Start(ctx)); err != nil {
		return err
	}
	err = wait.For(ctx, 5*time.Minute, "the import on "+SecondNode, func(context.Context) error {
		if _, err := os.Stat(archive.Name()); err == nil {
			return errors.New("it has not ended")
		}
		return nil
	})
	return errors.Join(err, importer.Kill(ctx))
}
