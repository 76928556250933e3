# If only some nodes have the handler, add a scheduling.nodeSelector for them.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: rekindle
handler: rekindle
