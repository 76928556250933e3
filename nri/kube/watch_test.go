package kube

import (
	"context"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/rekindle-dev/rekindle/plugin/config"
)

// outage fails each request until it is over, and then lists one pod.
type outage struct {
	failure error
	over    atomic.Bool
	tries   atomic.Int64
}

func (o *outage) list(context.Context, metav1.ListOptions) (runtime.Object, error) {
	if o.tries.Add(1); !o.over.Load() {
		return nil, o.failure
	}
	return &corev1.PodList{Items: []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "uid"}}}}, nil
}

func (o *outage) watch(_ context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
	if o.tries.Add(1); !o.over.Load() {
		return nil, o.failure
	}
	if options.SendInitialEvents != nil {
		return nil, apierrors.NewBadRequest("list instead")
	}
	return apiwatch.NewFake(), nil
}

func TestNewPodEndsThePauseAfterAnOutage(t *testing.T) {
	for name, failure := range map[string]error{
		"refused": syscall.ECONNREFUSED, "busy": apierrors.NewTooManyRequests("", 1), "broken": apierrors.NewServiceUnavailable(""),
		"starting": apierrors.NewForbidden(corev1.Resource("pods"), "", syscall.EPERM),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &outage{failure: failure}
				pods := newWatch[corev1.Pod](&cache.ListWatch{ListWithContextFunc: server.list, WatchFuncWithContext: server.watch})
				c := New(config.Config{Kubeconfig: "kubeconfig", StoreDir: t.TempDir()})
				c.api.Store(&connection{pods: pods})
				go pods.run(t.Context(), &c.pauses, func(_, _ *corev1.Pod) {})

				<-time.After(100 * time.Second) // on the fake clock
				if tries := server.tries.Load(); tries < 5 || tries > 20 {
					t.Errorf("%d requests during the outage, want pauses that double", tries)
				}
				server.over.Store(true)
				ctx, cancel := context.WithTimeout(t.Context(), hurryTime)
				defer cancel()
				if c.AwaitPod(ctx, PodRef{Namespace: "shop", Name: "web", UID: "uid"}) == nil {
					t.Error("the pod is still unknown")
				}
			})
		})
	}
}
