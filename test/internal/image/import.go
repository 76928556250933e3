package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"

	"github.com/rekindle-dev/rekindle/test/internal/command"
)

// Prepare fills the caches that Import needs, which takes the network.
func Prepare(ctx context.Context, name Name) error {
	_, err := name.build(ctx)
	if errors.Is(err, ErrNoConda) {
		return nil // Import says so, to the tests that need this image
	}
	return err
}

// importing keeps parallel tests from importing one image twice.
var importing sync.Mutex

// Import gives the image to the environment's containerd, unless it has this
// very one already. It runs inside the environment.
func Import(ctx context.Context, name Name) error {
	importing.Lock()
	defer importing.Unlock()
	image, err := name.build(ctx)
	if err != nil {
		return err
	}
	listed, err := command.Output(ctrImages(ctx, "list", fmt.Sprintf("name==%q", name)))
	if err != nil {
		return err
	}
	if strings.Contains(listed, image.manifest.digest.String()) {
		return nil
	}

	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(image.writeArchive(writer)) }()
	cmd := ctrImages(ctx, "import", "--local", "-")
	cmd.Stdin = reader
	if err := command.Run(cmd); err != nil {
		return fmt.Errorf("importing %s: %w", name, err)
	}
	return nil
}

// Export writes the image as a tar of an OCI image layout.
func Export(ctx context.Context, name Name, to io.Writer) error {
	image, err := name.build(ctx)
	if err != nil {
		return err
	}
	return image.writeArchive(to)
}

// ImportArchive gives containerd the images in a tar of an OCI image layout.
func ImportArchive(ctx context.Context, file string) error {
	return command.Run(ctrImages(ctx, "import", "--local", file))
}

func ctrImages(ctx context.Context, args ...string) *exec.Cmd {
	return command.New(ctx, "ctr", append([]string{"--namespace", "k8s.io", "images"}, args...)...)
}

func (n Name) build(ctx context.Context) (*ociImage, error) {
	recipe, err := n.recipe()
	if err != nil {
		return nil, err
	}
	var layers []blob
	if len(recipe.packages) > 0 || recipe.usesConda() {
		base, err := recipe.baseLayer(ctx, n)
		if err != nil {
			return nil, err
		}
		layers = append(layers, base)
	}
	if recipe.usesConda() {
		layer, err := recipe.conda.layer(ctx, n, recipe.condaSetup)
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer)
	}
	top, err := recipe.topLayer(ctx)
	if err != nil {
		return nil, fmt.Errorf("building %s: %w", n, err)
	}
	return assemble(n, recipe, append(layers, top))
}
