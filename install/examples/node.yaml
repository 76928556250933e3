# For a Node.js process that adds its handler for SIGUSR2 once it is warm.
apiVersion: rekindle.dev/v1alpha1
kind: ClusterLifecycle
metadata:
  name: node
spec:
  checkpointReadinessProbe:
    signal: {name: SIGUSR2}
  lifecycle:
    postRestore:
      signal: {name: SIGUSR2}
  perPodEnv: [POD_NAME]
