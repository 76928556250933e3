# Applies to every pod that opts in and names no other. As shipped it changes no default.
apiVersion: rekindle.dev/v1alpha1
kind: ClusterLifecycle
metadata:
  name: default
spec: {}
