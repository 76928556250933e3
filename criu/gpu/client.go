package gpu

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// HelperName is that of the helper's program.
const HelperName = "rekindle-cuda"

// Helper returns the helper's path, which is beside the program that runs.
func Helper() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	helper := filepath.Join(filepath.Dir(self), HelperName)
	if _, err := os.Stat(helper); err != nil {
		return "", fmt.Errorf("%s is missing; install Rekindle with all of its programs", helper)
	}
	return helper, nil
}

// A DriverError is a failure that the helper has reported. After any other error, it may never have run.
type DriverError string

func (e DriverError) Error() string { return fmt.Sprintf("%s says %.300q", HelperName, string(e)) }

// A Client runs one of the node's programs in a container, and returns its output.
type Client func(ctx context.Context, program string, args ...string) ([]byte, error)

// Do has the helper carry out an action. ctx must have a deadline.
func (run Client) Do(ctx context.Context, action Action, saved Saved) (reply Reply, _ error) {
	helper, err := Helper()
	if err != nil {
		return reply, err
	}
	deadline, _ := ctx.Deadline()
	request, err := json.Marshal(Request{Action: action, Timeout: time.Until(deadline), Saved: saved})
	if err != nil {
		return reply, err
	}
	output, err := run(ctx, helper, string(request))
	if err != nil {
		return reply, fmt.Errorf("run %s in the container: %w", HelperName, err)
	}
	// The container's own libraries have run in the helper, so the reply is untrusted.
	if err := json.Unmarshal(output, &reply); err != nil {
		return reply, fmt.Errorf("read the reply of %s: %w", HelperName, err)
	}
	if reply.Failure != "" {
		return reply, DriverError(reply.Failure)
	}
	return reply, nil
}
