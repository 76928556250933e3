package observe

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

// Metric reads one of the daemon's series.
func Metric(ctx context.Context, series string) (value float64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1:9464/metrics", nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(metrics), "\n"+series+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		return 0, fmt.Errorf("the daemon has no series %s", series)
	}
	return value, nil
}

// AwaitAsleep waits until so many of the node's pods sleep.
func AwaitAsleep(ctx context.Context, pods int) error {
	return wait.For(ctx, Patience, "pods to sleep", func(ctx context.Context) error {
		count, err := Metric(ctx, "rekindle_asleep_pods")
		if err == nil && int(count) != pods {
			err = fmt.Errorf("%v do, want %d", count, pods)
		}
		return err
	})
}
