package parts

import (
	"context"
	"errors"
)

// ErrNoKubernetes means that Kubernetes is neither there nor can be installed.
var ErrNoKubernetes = errors.New("no Kubernetes: put micromamba on PATH, or else all of " +
	"etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubelet, kubectl and helm")

// GetKubernetes returns the paths of a cluster's programs.
func GetKubernetes(ctx context.Context) ([]string, error) {
	cluster, err := fromConda(ctx, "kubernetes",
		[]string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"},
		"kubernetes-server="+kubernetesVersion, "kubernetes-node="+kubernetesVersion,
		"kubernetes-client="+kubernetesVersion, "etcd="+etcdVersion)
	if err != nil {
		return nil, err
	}
	helm, err := fromConda(ctx, "helm", []string{"helm"}, "kubernetes-helm="+helmVersion)
	return append(cluster, helm...), err
}
