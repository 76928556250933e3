package probe

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-dev/rekindle/hooks"
)

// checkGRPC passes if the standard health service answers SERVING.
func checkGRPC(ctx context.Context, pod hooks.Pod, addr netip.AddrPort, action *corev1.GRPCAction) error {
	security := insecure.NewCredentials()
	if action.Mode != nil && *action.Mode == corev1.GRPCProbeModeTLS {
		security = credentials.NewTLS(unverifiedTLS())
	}
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return pod.Dial(ctx, addr) }
	conn, err := grpc.NewClient("passthrough:///"+addr.String(),
		grpc.WithContextDialer(dial), grpc.WithTransportCredentials(security), grpc.WithUserAgent(userAgent),
		grpc.WithMaxHeaderListSize(maxHeaderBytes), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxBodyBytes)))
	if err != nil {
		return err
	}
	defer conn.Close()

	var request health.HealthCheckRequest
	if action.Service != nil {
		request.Service = *action.Service
	}
	response, err := health.NewHealthClient(conn).Check(ctx, &request)
	switch {
	case err != nil:
		// The error's text may repeat the container's answer.
		return fmt.Errorf("gRPC health check on port %d: %s", addr.Port(), status.Code(err))
	case response.GetStatus() != health.HealthCheckResponse_SERVING:
		return fmt.Errorf("gRPC health check on port %d: %s", addr.Port(), response.GetStatus())
	}
	return nil
}
