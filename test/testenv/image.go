package testenv

import (
	"context"

	"github.com/rekindle-dev/rekindle/test/internal/image"
)

// An Image is the reference of a test image.
type Image = image.Name

// The constants are untyped, to serve both as an Image and in a pod's spec.
const (
	// WorkloadsImage has Python with numpy and scikit-learn, a shell,
	// test/workloads/python at /app, and the Go workloads in /usr/local/bin.
	// Every environment has it. The others take NeedImage.
	WorkloadsImage = image.Workloads
	// JavaImage has a JDK, and test/workloads/java at /app.
	JavaImage = image.Java
	// NodeImage has Node.js, and test/workloads/node at /app.
	NodeImage = image.Node
	// TorchImage has PyTorch for the CPU, and test/workloads/python at /app.
	TorchImage = image.Torch
	// TorchCUDAImage is TorchImage for NVIDIA's GPUs. It can be built only on a machine with their driver.
	TorchCUDAImage = image.TorchCUDA
	// ServersImage has gunicorn, nginx, Redis, Tomcat and Perl, libraries of cryptography,
	// test/workloads/python at /app, and a volume.
	ServersImage = image.Servers
	// ScratchImage has the Go workloads and an empty /tmp, and nothing else.
	ScratchImage = image.Scratch
	// RecentJavaImage is JavaImage with a newer JDK than Debian's.
	RecentJavaImage = image.RecentJava
	// RecentNodeImage is NodeImage with a newer Node.js than Debian's.
	RecentNodeImage = image.RecentNode
	// RecentScriptsImage has Python, NumPy, Ruby and OpenSSL.
	RecentScriptsImage = image.RecentScripts
	// OldScriptsImage has old versions of the same.
	OldScriptsImage = image.OldScripts
	// RefusedImage has Deno and Erlang.
	RefusedImage = image.Refused
	// ProgramsImage has some twenty servers from Debian, and their clients.
	ProgramsImage = image.Programs
	// JupyterImage has JupyterLab.
	JupyterImage = image.Jupyter
	// DotNetImage has ASP.NET Core, and test/workloads/dotnet at /app.
	DotNetImage = image.DotNet
)

// ErrNoConda is NeedImage's error for an image from conda-forge, on a machine without micromamba.
var ErrNoConda = image.ErrNoConda

// RuntimeImages lists the images that hold further runtimes, and further versions of them.
func RuntimeImages() []Image { return image.Runtimes() }

// NeedImage imports an image, unless containerd has it as the checkout would
// build it. There is no network inside, so Main or Run must have named it.
func NeedImage(ctx context.Context, name Image) error { return image.Import(ctx, name) }
