package guest

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

const shellPort = "2200"

// Run runs a shell script as root in the guest, up to its first failure, and returns what it printed.
func Run(ctx context.Context, script string) (string, error) {
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", net.JoinHostPort(Number.IP(), shellPort))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	const success = "\nexit status 0\n"
	const withStatus = "(set -e\n%s\n) </dev/null 2>&1; printf '\\nexit status %%d\\n' $?; exit\n"
	if _, err := fmt.Fprintf(conn, withStatus, script); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	if output, ok := strings.CutSuffix(string(answer), success); ok {
		return strings.TrimSpace(output), nil
	} else if err != nil {
		return "", fmt.Errorf("in the guest: %s: %w", script, err)
	}
	return "", fmt.Errorf("in the guest: %s: %s", script, answer)
}
