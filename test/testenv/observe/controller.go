package observe

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"github.com/rekindle-dev/rekindle/test/testenv"
	"github.com/rekindle-dev/rekindle/test/testenv/wait"
)

// ControllerWork is what the controller has done since its start.
type ControllerWork struct{ Reconciles, Writes int }

// AwaitIdleController waits until the controller has reconciled so often, and has nothing left to do.
func AwaitIdleController(ctx context.Context, reconciles int) (work ControllerWork, err error) {
	err = wait.For(ctx, Patience, "the controller to be idle", func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+testenv.ControllerMetrics+"/metrics", nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		metrics, err := io.ReadAll(response.Body)
		sum := func(series string) (total int) {
			for _, match := range regexp.MustCompile(`(?m)^(?:`+series+`).* (\S+)$`).FindAllSubmatch(metrics, -1) {
				value, _ := strconv.ParseFloat(string(match[1]), 64) // Prometheus' format
				total += int(value)
			}
			return total
		}
		work = ControllerWork{
			Reconciles: sum(`controller_runtime_reconcile_total{controller="podsnapshot"`),
			Writes:     sum(`rest_client_requests_total{.*method="(?:POST|PUT|PATCH|DELETE)"`),
		}
		busy := sum(`workqueue_depth|controller_runtime_active_workers`)
		if work.Reconciles < reconciles || busy > 0 || sum(`controller_runtime_reconcile_total{controller="clusterlifecycle"`) == 0 {
			return fmt.Errorf("it has done %+v, and has %d things to do", work, busy)
		}
		return err
	})
	return work, err
}
