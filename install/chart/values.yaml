image:
  # Where you have pushed the image of `make dist`.
  repository: rekindle
  # The default is the chart's version. The chart works only with its own image.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Turns capture and restore off on every node. Pods start cold, and snapshots stay.
disabled: false

runtimeClass:
  # The labels of the nodes that take its pods, as KEY=VALUE with commas between them. "" selects every node.
  # A node autoscaler adds a node only for labels that the node's pool defines.
  nodeSelector: rekindle.dev/ready=true

# The label rekindle.dev/snapshot=auto opts a namespace in, where the cluster has MutatingAdmissionPolicy.
namespaceLabel:
  enabled: true
  # Gives its pods a RuntimeClass while they can reach no node without Rekindle. With node.defaultRuntime they need none.
  assignRuntimeClass: true

monitoring:
  # These two need the Prometheus Operator. The first has each node serve its metrics on its own address, at this port.
  serviceMonitor: false
  alerts: false
  port: 9464
  # A ConfigMap with the label grafana_dashboard, for Grafana's sidecar.
  dashboard: false
  # Labels for those objects, by which your Prometheus or Grafana selects them.
  labels: {}

# The key of a taint that new nodes come with. The controller takes it off once a node's checks have passed.
startupTaint: ""

# The spec of the ClusterLifecycle "default".
defaultLifecycle: {}

registry:
  # Nodes share snapshots through this repository, which is for one cluster alone. "" keeps them local.
  repository: ""
  # A Secret of the type kubernetes.io/dockerconfigjson, for an account that may pull, push and delete.
  credentialsSecret: ""
  # A private CA, in PEM.
  ca: ""
  keysSecret: rekindle-keys
  # Makes that Secret if there is none. Turn it off where the chart is rendered without a cluster,
  # which would draw new keys each time, and run `rekindle keys create`.
  createKeys: true

controller:
  # 0 suspends it: restores go on, and PodSnapshots wait. null leaves the number to others.
  replicas: 1
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {cpu: "1", memory: 512Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  priorityClassName: ""

node:
  # false leaves out the DaemonSet, for nodes that come from an image.
  enabled: true
  # Has `helm uninstall` run `rekindle uninstall` on each node first.
  removeOnUninstall: true
  # These are the flags of `rekindle install`. null and "" keep what a node has.
  defaultRuntime: null
  runtime: ""
  prefix: ""
  containerdConfig: ""
  containerdUnit: ""
  timeout: 100s
  # Keys of /etc/rekindle/config.toml.
  settings: {}
  maxUnavailable: 1
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {cpu: "1", memory: 256Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  # On k3s and RKE2 a restart of containerd is one of the control plane. null includes those nodes.
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  priorityClassName: ""
