package controller

import (
	"context"
	"errors"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
)

// awaitCluster waits for the API server, the CRDs and the controller's rights, in whatever order they come.
func awaitCluster(ctx context.Context, access *rest.Config, scheme *runtime.Scheme) error {
	lists := []client.ObjectList{
		&v1alpha1.PodSnapshotList{}, &v1alpha1.ClusterLifecycleList{}, &corev1.PodList{}, &corev1.NodeList{},
	}
	var last string
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		c, err := client.New(access, client.Options{Scheme: scheme})
		if err != nil {
			return false, err
		}
		// The API server serves a resource once its CRD is Established.
		for _, list := range lists {
			err = errors.Join(err, c.List(ctx, list, client.Limit(1)))
		}
		if err != nil && err.Error() != last {
			last = err.Error()
			slog.Warn("waiting for the API server, the CRDs and the rights to them", "error", err)
		}
		return err == nil, nil
	})
}
