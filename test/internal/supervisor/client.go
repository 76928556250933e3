package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
)

// A Client gives orders about one service.
type Client struct {
	Socket  string
	Service string
}

// Define sets how the service is run from its next start on.
func (c Client) Define(ctx context.Context, spec Spec) error {
	_, err := c.send(ctx, request{Verb: verbDefine, Spec: spec})
	return err
}

// Status returns the service's present state.
func (c Client) Status(ctx context.Context) (Status, error) {
	return c.send(ctx, request{Verb: verbStatus})
}

// Start runs the service, and runs it again whenever it ends by itself.
func (c Client) Start(ctx context.Context) error {
	_, err := c.send(ctx, request{Verb: verbStart})
	return err
}

// Stop sends SIGTERM and waits for the exit.
func (c Client) Stop(ctx context.Context) error {
	_, err := c.send(ctx, request{Verb: verbStop})
	return err
}

// Kill sends SIGKILL and waits for the exit.
func (c Client) Kill(ctx context.Context) error {
	_, err := c.send(ctx, request{Verb: verbKill})
	return err
}

func (c Client) send(ctx context.Context, req request) (Status, error) {
	req.Service = c.Service
	answer, err := c.exchange(ctx, req)
	if err == nil && answer.Error != "" {
		err = errors.New(answer.Error)
	}
	if err != nil {
		return Status{}, fmt.Errorf("%s %s: %w", req.Verb, c.Service, err)
	}
	return answer.Status, nil
}

func (c Client) exchange(ctx context.Context, req request) (answer reply, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", c.Socket)
	if err != nil {
		return answer, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := json.NewEncoder(conn).Encode(req); err != nil {
		return answer, err
	}
	err = json.NewDecoder(conn).Decode(&answer)
	return answer, err
}
