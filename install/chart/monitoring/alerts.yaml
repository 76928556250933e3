groups:
  - name: rekindle
    rules:
      - alert: RekindleDown
        expr: |-
          up{job="rekindle-node"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Rekindle's daemon on {{ $labels.node }} does not answer."
          description: "Pods there start cold. Run `rekindle doctor` on the node."
      - alert: RekindleRestoresFail
        expr: |-
          sum by (namespace, workload) (increase(rekindle_workload_starts_total{result="failed"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: "Restores of {{ $labels.workload }} in {{ $labels.namespace }} keep failing."
          description: "Its pods start cold instead. `kubectl rekindle explain` says why."
      - alert: RekindleWorkloadStaysCold
        expr: |-
          sum by (namespace, workload) (increase(rekindle_workload_starts_total{result="cold"}[2h])) > 4
          and sum by (namespace, workload) (increase(rekindle_workload_starts_total{result="restored"}[2h])) == 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.workload }} in {{ $labels.namespace }} has opted in, and always starts cold."
          description: "`kubectl rekindle explain` has the obstacles, and a patch."
      - alert: RekindleCapturesFail
        expr: |-
          sum by (node, reason) (increase(rekindle_captures_total{reason=~"CaptureFailed|P(re|ost)CheckpointFailed"}[1h])) > 2
        labels: {severity: warning}
        annotations:
          summary: "Captures on {{ $labels.node }} keep ending in {{ $labels.reason }}."
          description: "The pods' events have the cause."
      - alert: RekindleSnapshotDamaged
        expr: |-
          sum by (node) (increase(rekindle_fallbacks_total{reason=~"SnapshotDamaged|SnapshotUntrusted"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A snapshot for {{ $labels.node }} was damaged, or not signed with its keys."
          description: "Check the node's disk, and who can write to the registry."
      - alert: RekindleStoreFull
        expr: |-
          sum by (node) (increase(rekindle_captures_total{reason="StoreFull"}[1h]) + increase(rekindle_fetches_total{reason="StoreFull"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} has no room for new snapshots."
          description: "Revoke some, free disk space, or raise store_quota_mib."
      - alert: RekindleRegistryFails
        expr: |-
          sum by (node) (increase(rekindle_pushes_total{reason=~"PushFailed|PushRefused"}[30m])) > 2
          or sum by (node) (increase(rekindle_fallbacks_total{reason="RegistryUnavailable"}[30m])) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} cannot use the snapshot registry."
          description: "Run `rekindle doctor` on the node."
