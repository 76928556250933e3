package cluster

import (
	"context"
	"errors"

	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/internal/service"
)

const (
	// APIServer is the service of the Kubernetes API.
	APIServer         service.Name = "kube-apiserver"
	etcd              service.Name = "etcd"
	controllerManager service.Name = "kube-controller-manager"
	scheduler         service.Name = "kube-scheduler"
)

const (
	etcdURL      = "http://127.0.0.1:2379"
	serviceCIDR  = "10.96.0.0/16"
	apiServiceIP = "10.96.0.1"
)

func defineControlPlane(ctx context.Context) error {
	controllerFlags := []string{
		"--kubeconfig=" + AdminKubeconfig,
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=500",
		"--kube-api-burst=1000",
	}
	return errors.Join(
		etcd.Define(ctx,
			// In memory, its syncs do not queue behind a snapshot's gigabytes.
			"--data-dir=/run/etcd",
			"--listen-client-urls="+etcdURL,
			"--advertise-client-urls="+etcdURL,
			"--heartbeat-interval=20",
			"--election-timeout=100",
		),
		APIServer.Define(ctx,
			"--etcd-servers="+etcdURL,
			"--advertise-address="+node.FirstIP,
			"--secure-port=443",
			"--service-cluster-ip-range="+serviceCIDR,
			"--tls-cert-file="+servingCredential.cert(),
			"--tls-private-key-file="+servingCredential.key(),
			"--client-ca-file="+caCredential.cert(),
			"--authorization-mode=Node,RBAC",
			"--enable-admission-plugins=NodeRestriction",
			"--feature-gates=MutatingAdmissionPolicy=true",
			"--runtime-config=admissionregistration.k8s.io/v1beta1=true",
			"--allow-privileged",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file="+serviceAccountCredential.cert(),
			"--service-account-signing-key-file="+serviceAccountCredential.key(),
			"--kubelet-certificate-authority="+caCredential.cert(),
			"--kubelet-client-certificate="+adminCredential.cert(),
			"--kubelet-client-key="+adminCredential.key(),
			"--kubelet-preferred-address-types=InternalIP",
			// Otherwise open watches hold up a stop for a minute.
			"--shutdown-watch-termination-grace-period=1s",
		),
		controllerManager.Define(ctx, append([]string{
			"--root-ca-file=" + caCredential.cert(),
			"--service-account-private-key-file=" + serviceAccountCredential.key(),
			"--flex-volume-plugin-dir=" + volumePluginDir,
		}, controllerFlags...)...),
		scheduler.Define(ctx, controllerFlags...),
	)
}

// StartAPIServer returns once the API is ready.
func StartAPIServer(ctx context.Context) error {
	client, err := adminClient()
	if err != nil {
		return err
	}
	if err := APIServer.Client().Start(ctx); err != nil {
		return err
	}
	return APIServer.Await(ctx, func(ctx context.Context) error {
		return client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// ResumeAPIServer is StartAPIServer for one that a test has stopped. It restarts the API server's own clients,
// which would otherwise sit out a back-off of up to a minute.
func ResumeAPIServer(ctx context.Context) error {
	status, err := APIServer.Client().Status(ctx)
	if err != nil {
		return err
	}
	if err := StartAPIServer(ctx); err != nil || status.Wanted {
		return err
	}
	for _, client := range []service.Name{controllerManager, scheduler, proxy, coreDNS} {
		if err := client.Client().Kill(ctx); err != nil {
			return err
		}
		if err := client.Client().Start(ctx); err != nil {
			return err
		}
	}
	return awaitDNS(ctx)
}
