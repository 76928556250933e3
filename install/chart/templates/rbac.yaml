# The rules are those of install/cluster/rbac.yaml. The names differ, so that a cluster may have both.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rekindle
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rekindle:controller
rules:
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [rekindle.dev]
    resources: [podsnapshots]
    verbs: [get, list, watch, patch]
  - apiGroups: [rekindle.dev]
    resources: [clusterlifecycles]
    verbs: [list, watch]
  - apiGroups: [rekindle.dev]
    resources: [podsnapshots/status, clusterlifecycles/status]
    verbs: [update]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    resourceNames: [rekindle-auto]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rekindle:controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rekindle:controller
subjects:
  - kind: ServiceAccount
    name: rekindle
    namespace: {{ quote .Release.Namespace }}
---
# A node learns from this which shared snapshot a name still stands for, what is revoked, and when a namespace is gone.
# It lists its own snapshots in inventories, and hands on the state of its pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rekindle:node
rules:
  - apiGroups: [rekindle.dev]
    resources: [podsnapshots, snapshotrevocations]
    verbs: [list, watch]
  - apiGroups: [rekindle.dev]
    resources: [snapshotinventories]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [rekindle.dev]
    resources: [keptstates]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rekindle:node
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rekindle:node
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
---
# A PodSnapshot's hooks run commands in the pod, so it is for those who may exec there already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rekindle:edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [rekindle.dev]
    resources: [podsnapshots]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [rekindle.dev]
    resources: [snapshotrevocations]
    verbs: [create]
  - apiGroups: [rekindle.dev]
    resources: [keptstates]
    verbs: [delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rekindle:view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [rekindle.dev]
    resources: [podsnapshots, clusterlifecycles, snapshotinventories, snapshotrevocations, keptstates]
    verbs: [get, list, watch]
