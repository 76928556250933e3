# For an application written for ai-dynamo/snapshot. This probe brings the rest of that contract.
apiVersion: rekindle.dev/v1alpha1
kind: ClusterLifecycle
metadata:
  name: dynamo
spec:
  checkpointReadinessProbe:
    file: {path: /snapshot-control/ready-for-snapshot}
