// Package cluster runs Kubernetes on the node that this process is in.
package cluster

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/rekindle-dev/rekindle/test/internal/node"
	"github.com/rekindle-dev/rekindle/test/internal/service"
)

// Boot starts Kubernetes, and returns once a pod can be created and run.
func Boot(ctx context.Context) error {
	if err := node.AddAddress(apiServiceIP + "/32"); err != nil {
		return err
	}
	if err := writeIdentities(); err != nil {
		return err
	}
	if err := errors.Join(defineControlPlane(ctx), defineKubelet(ctx, node.First)); err != nil {
		return err
	}
	if err := etcd.Client().Start(ctx); err != nil {
		return err
	}
	if err := StartAPIServer(ctx); err != nil {
		return err
	}
	for _, name := range []service.Name{kubelet, controllerManager, scheduler} {
		if err := name.Client().Start(ctx); err != nil {
			return err
		}
	}

	client, err := adminClient()
	if err != nil {
		return err
	}
	if err := InstallRekindle(ctx); err != nil {
		return err
	}
	if err := controllerManager.Await(ctx, func(ctx context.Context) error { return namespaceUsable(ctx, client) }); err != nil {
		return err
	}
	return kubelet.Await(ctx, func(ctx context.Context) error { return Schedulable(ctx, node.First) })
}

func adminClient() (*kubernetes.Clientset, error) {
	config, err := AdminConfig()
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}

// namespaceUsable looks for the two objects that every pod's token volume needs.
func namespaceUsable(ctx context.Context, client kubernetes.Interface) error {
	_, accountErr := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
	_, caErr := client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
	return errors.Join(accountErr, caErr)
}
