---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: snapshotinventories.rekindle.dev
spec:
  group: rekindle.dev
  names:
    categories:
    - rekindle
    kind: SnapshotInventory
    listKind: SnapshotInventoryList
    plural: snapshotinventories
    singular: snapshotinventory
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: SnapshotInventory lists a namespace's snapshots on one node.
          It has the node's name, and only that node writes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          snapshots:
            description: Snapshots are the newest first.
            items:
              description: StoredSnapshot is one copy of a snapshot. It holds nothing
                that the pod's spec does not show.
              properties:
                automatic:
                  type: boolean
                baked:
                  description: Baked is set for a snapshot that outlasts kubectl rollout
                    restart.
                  type: boolean
                bytes:
                  format: int64
                  type: integer
                coldStarts:
                  description: ColdStarts are those of the latest pods that the snapshot
                    fits.
                  items:
                    description: ColdStart is the time from a pod's creation until
                      it was Ready, less any freeze.
                    properties:
                      podUID:
                        type: string
                      took:
                        type: string
                    required:
                    - podUID
                    - took
                    type: object
                  type: array
                container:
                  type: string
                created:
                  format: date-time
                  type: string
                id:
                  type: string
                name:
                  type: string
                outline:
                  type: string
                pod:
                  type: string
                registry:
                  type: string
                restartedAt:
                  type: string
                started:
                  description: Started is when the source container started, and Created
                    when it was frozen.
                  format: date-time
                  type: string
                state:
                  description: State is as in the command rekindle snapshots.
                  type: string
                templateHash:
                  description: TemplateHash, Outline and RestartedAt tell which of
                    the workload's templates it is of.
                  type: string
                workload:
                  description: Workload is such as deployment/web. It is empty for
                    a pod that stands alone.
                  type: string
              required:
              - bytes
              - id
              - state
              type: object
            maxItems: 1000
            type: array
        type: object
    served: true
    storage: true
