// Package cri runs pods on the environment's node the way kubelet does.
package cri

import (
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/rekindle-dev/rekindle/test/internal/machine"
	"github.com/rekindle-dev/rekindle/test/internal/node"
)

// A Client is a connection to containerd. It lasts through containerd's restarts.
type Client struct {
	// Runtime and Images are the raw services, for what the helpers do not cover.
	Runtime runtimeapi.RuntimeServiceClient
	Images  runtimeapi.ImageServiceClient

	conn       *grpc.ClientConn
	cgroupRoot string
}

// Connect works only inside an environment, so that it never reaches the host's containerd.
func Connect() (*Client, error) {
	m, inside := machine.Current()
	if !inside {
		return nil, errors.New("not inside a test environment")
	}
	const retry = 50 * time.Millisecond
	conn, err := node.Dial(
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: retry, Multiplier: 1, MaxDelay: retry},
			MinConnectTimeout: 10 * time.Second,
		}),
	)
	if err != nil {
		return nil, err
	}
	return &Client{
		Runtime:    runtimeapi.NewRuntimeServiceClient(conn),
		Images:     runtimeapi.NewImageServiceClient(conn),
		conn:       conn,
		cgroupRoot: string(m.Cgroup()),
	}, nil
}

// Close ends the connection, and leaves the pods running.
func (c *Client) Close() error { return c.conn.Close() }
