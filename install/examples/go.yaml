# For a service with HTTP endpoints for its hooks, on a port named http. It needs no shell.
apiVersion: rekindle.dev/v1alpha1
kind: ClusterLifecycle
metadata:
  name: go
spec:
  checkpointReadinessProbe:
    httpGet: {path: /warm, port: http}
  lifecycle:
    preCheckpoint:
      httpPost: {path: /pre-checkpoint, port: http}
    postCheckpoint:
      httpPost: {path: /post-checkpoint, port: http}
    postRestore:
      httpPost: {path: /post-restore, port: http}
      timeoutSeconds: 5
  perPodEnv: [POD_NAME]
