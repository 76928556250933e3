package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/rekindle-dev/rekindle/test/internal/checkout"
	"github.com/rekindle-dev/rekindle/test/internal/command"
	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/service"
)

const (
	// Controller is the service of Rekindle's controller.
	Controller service.Name = "rekindle-controller"
	// ControllerMetrics is where it serves its metrics.
	ControllerMetrics = "127.0.0.1:9465"

	controllerKubeconfig = configDir + "/rekindle-controller.conf"
)

// InstallRekindle applies the checkout's manifests, and starts the checkout's controller.
func InstallRekindle(ctx context.Context) error {
	root, err := checkout.Root()
	if err != nil {
		return err
	}
	m, _ := machine.Current()
	if err := InstallRelease(ctx, root, m.Bin(string(Controller))); err != nil {
		return err
	}
	return applyPolicies(ctx, filepath.Join(root, "install", "admission"))
}

// applyPolicies does what the manifest says to do before Kubernetes 1.36.
func applyPolicies(ctx context.Context, dir string) error {
	const group = "admissionregistration.k8s.io/"
	mutating, err := os.ReadFile(filepath.Join(dir, "namespace-label.yaml"))
	if err != nil {
		return err
	}
	apply := command.New(ctx, "kubectl", "apply", "-f", filepath.Join(dir, "own-inventories.yaml"), "-f", "-")
	apply.Stdin = strings.NewReader(strings.ReplaceAll(string(mutating), group+"v1", group+"v1beta1"))
	return command.Run(apply)
}

// InstallRelease applies the manifests of the source tree at root, and starts a controller under its service account.
func InstallRelease(ctx context.Context, root, controller string) error {
	crds := filepath.Join(root, "install", "crds")
	for _, args := range [][]string{
		{"apply", "-f", crds},
		{"wait", "--for=condition=Established", "-f", crds},
		{"apply", "-f", filepath.Join(root, "install", "cluster")},
	} {
		if err := command.Run(command.New(ctx, "kubectl", args...)); err != nil {
			return err
		}
	}
	args := []string{controller, "--kubeconfig=" + controllerKubeconfig, "--metrics-address=" + ControllerMetrics}
	if err := Controller.DefineCommand(ctx, nil, args); err != nil {
		return err
	}
	if err := Controller.Client().Stop(ctx); err != nil {
		return err
	}
	if err := writeControllerIdentity(ctx); err != nil {
		return err
	}
	return Controller.Client().Start(ctx)
}

func writeControllerIdentity(ctx context.Context) error {
	client, err := adminClient()
	if err != nil {
		return err
	}
	const year = 365 * 24 * 60 * 60
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(year))}}
	accounts := client.CoreV1().ServiceAccounts("rekindle-system")
	token, err := accounts.CreateToken(ctx, string(Controller), request, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("making the controller's token: %w", err)
	}
	config := kubeconfig(adminCredential)
	config.AuthInfos[config.CurrentContext] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	return clientcmd.WriteToFile(config, controllerKubeconfig)
}
