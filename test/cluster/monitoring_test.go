package cluster_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/rekindle-dev/rekindle/test/testenv/assert"
	"github.com/rekindle-dev/rekindle/test/testenv/kube"
)

const prometheusAddress = "127.0.0.1:19090"

// monitoring is what the chart renders for Prometheus and Grafana.
type monitoring struct {
	// relabelings are those of the nodes' ServiceMonitor.
	relabelings     json.RawMessage
	alerts, queries []string
}

func renderMonitoring(t *testing.T) (m monitoring) {
	output, err := exec.CommandContext(t.Context(), "helm", "template", "rekindle", "../../install/chart",
		"--set=monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true").Output()
	assert.Must(t, err)
	type query struct{ Expr string }
	var dashboard struct{ Panels []struct{ Targets []query } }
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(output)); ; {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
			Data     map[string]string
			Spec     struct {
				Endpoints []struct{ Relabelings json.RawMessage }
				Groups    []struct{ Rules []query }
			}
		}
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			break
		}
		assert.Must(t, err)
		switch object.Kind + " " + object.Metadata.Name {
		case "ServiceMonitor rekindle-node":
			m.relabelings = object.Spec.Endpoints[0].Relabelings
		case "PrometheusRule rekindle":
			for _, rule := range object.Spec.Groups[0].Rules {
				m.alerts = append(m.alerts, rule.Expr)
			}
		case "ConfigMap rekindle-dashboard":
			assert.Must(t, json.Unmarshal([]byte(object.Data["rekindle.json"]), &dashboard))
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			m.queries = append(m.queries, target.Expr)
		}
	}
	if len(m.relabelings) == 0 || len(m.alerts) == 0 || len(m.queries) == 0 {
		t.Fatalf("the chart renders %+v", m)
	}
	return m
}

func TestAlertsPassPromtool(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", "testdata/alerts_test.yaml").CombinedOutput()
	if err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

// startPrometheus gives the relabelings a target as the Prometheus Operator would: a pod of the DaemonSet.
func startPrometheus(t *testing.T, relabelings json.RawMessage) {
	spelt := strings.NewReplacer("sourceLabels", "source_labels", "targetLabel", "target_label").Replace(string(relabelings))
	config := fmt.Sprintf(`
scrape_configs:
  - job_name: rekindle-node
    scrape_interval: 200ms
    honor_labels: true
    relabel_configs: %s
    static_configs:
      - targets: ["127.0.0.9:1"]
        labels:
          {__meta_kubernetes_pod_host_ip: 127.0.0.1, __meta_kubernetes_pod_node_name: node-1, namespace: rekindle-system}`, spelt)
	server := exec.CommandContext(t.Context(), "prometheus", "--config.file="+inFile(t, config),
		"--storage.tsdb.path="+t.TempDir(), "--web.listen-address="+prometheusAddress)
	assert.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it has been killed
}

// awaitValue waits until a query has a result that is a number.
func awaitValue(t *testing.T, s *kube.Space, query string) {
	t.Helper()
	s.Eventually(query, func() error {
		address := "http://" + prometheusAddress + "/api/v1/query?query=" + url.QueryEscape(query)
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil) // the address is sound
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if !regexp.MustCompile(`"value":\[[\d.]+,"\d`).Match(answer) {
			return fmt.Errorf("the answer is %s (%w)", answer, err)
		}
		return nil
	})
}

func TestDashboardAndAlertsOnPrometheus(t *testing.T) {
	t.Parallel()
	s := kube.NewSpace(t)
	m := renderMonitoring(t)
	startPrometheus(t, m.relabelings)
	awaitValue(t, s, `up{node="node-1", namespace=""} == 1`)

	// Prometheus sees a rise only from a series' first sample on, so the workload starts cold twice.
	s.Deploy(kube.Template())
	pod := s.NewPods(1)[0].Captured()
	awaitValue(t, s, fmt.Sprintf(`rekindle_workload_ready_seconds_count{namespace=%q, result="cold"} == 1`, s.Name))
	pod = rollOut(t, s, pod, "set", "env", "deploy/web", "VERSION=2").Captured()
	s.Kubectl("scale", "deploy/web", "--replicas=2")
	s.NewPods(1, pod)[0].Restored().Ready()

	variables := strings.NewReplacer("$namespace", s.Name, "$__rate_interval", "10m", "$__range", "10m")
	for _, query := range m.queries {
		awaitValue(t, s, variables.Replace(query))
	}
	// Nothing has failed, so this shows that each series which an alert needs is there before it rises.
	for _, alert := range m.alerts {
		for _, selector := range regexp.MustCompile(`\w+\{.*?\}`).FindAllString(alert, -1) {
			awaitValue(t, s, selector)
		}
	}
}
