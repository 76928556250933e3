# For a program that creates a file once it is warm, and then waits for one of two others.
apiVersion: rekindle.dev/v1alpha1
kind: ClusterLifecycle
metadata:
  name: python
spec:
  checkpointReadinessProbe:
    file: {path: /snapshot-control/warm}
  lifecycle:
    postCheckpoint:
      file: {path: /snapshot-control/resumed}
    postRestore:
      file: {path: /snapshot-control/restored}
  perPodEnv: [POD_NAME]
