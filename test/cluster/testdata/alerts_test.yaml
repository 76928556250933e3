# For `promtool test rules`. Each alert fires for its cause, and not for the ordinary case beside it.
rule_files: [../../../install/chart/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="rekindle-node", node="down"}', values: 1x5 0x30}
      - {series: 'up{job="rekindle-node", node="upgraded"}', values: 1x5 0x2 1x30}
      - {series: 'rekindle_workload_starts_total{namespace="shop", workload="deployment/broken", result="failed"}', values: 0x10 1 2 3x20}
      - {series: 'rekindle_workload_starts_total{namespace="shop", workload="deployment/web", result="failed"}', values: 0x10 1x22}
      - {series: 'rekindle_workload_starts_total{namespace="shop", workload="deployment/web", result="cold"}', values: 0+1x9 9x30}
      - {series: 'rekindle_workload_starts_total{namespace="shop", workload="deployment/web", result="restored"}', values: 0+1x40}
      - {series: 'rekindle_workload_starts_total{namespace="shop", workload="deployment/cold", result="cold"}', values: 0+1x9 9x30}
      - {series: 'rekindle_workload_starts_total{namespace="shop", workload="deployment/cold", result="restored"}', values: 0x40}
      - {series: 'rekindle_captures_total{node="a", reason="CaptureFailed"}', values: 0x10 1 2 3x20}
      - {series: 'rekindle_captures_total{node="a", reason="OpenedConnections"}', values: 0+1x40}
      - {series: 'rekindle_captures_total{node="a", reason="StoreFull"}', values: 0x40}
      - {series: 'rekindle_fetches_total{node="a", reason="StoreFull"}', values: 0x20 1x20}
      - {series: 'rekindle_captures_total{node="b", reason="StoreFull"}', values: 0x40}
      - {series: 'rekindle_fetches_total{node="b", reason="StoreFull"}', values: 0x40}
      - {series: 'rekindle_fallbacks_total{node="a", reason="SnapshotDamaged"}', values: 0x20 1x20}
      - {series: 'rekindle_fallbacks_total{node="b", reason="NoSnapshot"}', values: 0+1x40}
      - {series: 'rekindle_pushes_total{node="a", reason="PushFailed"}', values: 0+1x40}
      - {series: 'rekindle_pushes_total{node="b", reason="PushFailed"}', values: 0 1x40}
      - {series: 'rekindle_fallbacks_total{node="c", reason="RegistryUnavailable"}', values: 0+1x40}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 1m
        exp_samples: []
      - expr: sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="RekindleDown", node="down"}', value: 1}
          - {labels: '{alertname="RekindleRestoresFail", namespace="shop", workload="deployment/broken"}', value: 1}
          - {labels: '{alertname="RekindleWorkloadStaysCold", namespace="shop", workload="deployment/cold"}', value: 1}
          - {labels: '{alertname="RekindleCapturesFail", node="a", reason="CaptureFailed"}', value: 1}
          - {labels: '{alertname="RekindleSnapshotDamaged", node="a"}', value: 1}
          - {labels: '{alertname="RekindleStoreFull", node="a"}', value: 1}
          - {labels: '{alertname="RekindleRegistryFails", node="a"}', value: 1}
          - {labels: '{alertname="RekindleRegistryFails", node="c"}', value: 1}
    alert_rule_test:
      - alertname: RekindleRestoresFail
        eval_time: 30m
        exp_alerts:
          - exp_labels: {namespace: shop, workload: deployment/broken, severity: warning}
            exp_annotations:
              summary: Restores of deployment/broken in shop keep failing.
              description: Its pods start cold instead. `kubectl rekindle explain` says why.
