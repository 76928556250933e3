// Command probed answers HTTP on port 8080, HTTPS on 8443 and gRPC on 9000.
package main

import (
	"context"
	"log"
	"net"
	"net/http"
	"net/http/httptest"

	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"
)

type healthServer struct {
	health.UnimplementedHealthServer
}

func (healthServer) Check(context.Context, *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	return &health.HealthCheckResponse{Status: health.HealthCheckResponse_SERVING}, nil
}

func listen(addr string) net.Listener {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		log.Fatal(err)
	}
	return listener
}

func main() {
	http.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})
	secure := &httptest.Server{Listener: listen(":8443"), Config: &http.Server{}, EnableHTTP2: true}
	secure.StartTLS()
	rpc := grpc.NewServer()
	health.RegisterHealthServer(rpc, healthServer{})
	go func() { log.Fatal(rpc.Serve(listen(":9000"))) }()
	log.Fatal(http.Serve(listen(":8080"), nil))
}
