package kube

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/rekindle-dev/rekindle/plugin/api/v1alpha1"
	"github.com/rekindle-dev/rekindle/plugin/config"
)

func TestRevocationsAreKnownOnlyUnderALease(t *testing.T) {
	// In this bubble the clock moves only while everything waits.
	synctest.Test(t, func(t *testing.T) {
		var status int32
		client := fake.NewSimpleMetadataClient(fake.NewTestScheme())
		client.PrependReactor("list", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
			if status != http.StatusOK {
				return true, nil, &apierrors.StatusError{ErrStatus: metav1.Status{Code: status}}
			}
			revoked := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "revoked"}}
			return true, &metav1.List{Items: []runtime.RawExtension{{Object: revoked}}}, nil
		})
		c := New(config.Config{Kubeconfig: "there is an API server", StoreDir: t.TempDir()})
		c.api.Store(&connection{metadata: client})
		for i, step := range []struct {
			after  time.Duration
			status int32
			want   string
		}{
			{0, http.StatusServiceUnavailable, "[] false"},
			{0, http.StatusOK, "[revoked] true"},
			{v1alpha1.RevocationLease / 2, http.StatusServiceUnavailable, "[revoked] true"},
			{v1alpha1.RevocationLease, http.StatusServiceUnavailable, "[] false"},
			// Where nothing can be revoked, an outage stops no restore.
			{0, http.StatusNotFound, "[] true"},
			{time.Hour, http.StatusServiceUnavailable, "[] true"},
			{time.Hour, http.StatusOK, "[revoked] true"},
			{time.Hour, http.StatusServiceUnavailable, "[] false"},
		} {
			time.Sleep(step.after)
			status = step.status
			c.ConfirmRevocations(t.Context(), "shop")
			if got := fmt.Sprint(c.Revocations("shop")); got != step.want {
				t.Errorf("step %d: %s, want %s", i, got, step.want)
			}
		}
	})
}
