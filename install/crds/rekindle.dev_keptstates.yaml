---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: keptstates.rekindle.dev
spec:
  group: rekindle.dev
  names:
    categories:
    - rekindle
    kind: KeptState
    listKind: KeptStateList
    plural: keptstates
    singular: keptstate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .phase
      name: Phase
      type: string
    - jsonPath: .holder.pod
      name: Pod
      type: string
    - jsonPath: .holder.node
      name: Node
      type: string
    - jsonPath: .saved
      name: Saved
      type: date
    - jsonPath: .message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: KeptState says which pod has the state that a line of pods hands
          on. Nodes write it. Deleting it discards the state.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          containers:
            items:
              description: KeptContainer is one container's part of the state.
              properties:
                bytes:
                  format: int64
                  type: integer
                lost:
                  description: Lost is set if the pod that has spent it has gone,
                    and has left only the other containers' state.
                  type: boolean
                name:
                  type: string
                pushed:
                  description: Pushed is set once the registry has the snapshot.
                  type: boolean
                replaces:
                  description: Replaces is the ID of the container's last snapshot
                    that was pushed. The next push sends only what differs from it.
                  type: string
                snapshotID:
                  type: string
                spent:
                  description: Spent is set once the snapshot has been restored. It
                    never is again.
                  type: boolean
              required:
              - bytes
              - name
              - snapshotID
              type: object
            type: array
          holder:
            description: Holder is the pod that runs with the state, is being saved,
              has left it, or may restore it.
            properties:
              created:
                format: date-time
                type: string
              node:
                type: string
              pod:
                type: string
              podUID:
                type: string
              store:
                description: Store is the ID of the store that has the tickets of
                  a claim. A node that is made anew under its name has another.
                type: string
            required:
            - node
            - pod
            - podUID
            type: object
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          message:
            description: Message says why the last stop kept nothing, or why the registry
              does not have the state yet.
            type: string
          metadata:
            type: object
          phase:
            description: KeptPhase is where a KeptState stands.
            enum:
            - Running
            - Saving
            - Kept
            - Claimed
            type: string
          saved:
            description: Saved is when the containers were frozen.
            format: date-time
            type: string
          workload:
            description: Workload is such as deployment/web or pod/web.
            type: string
        required:
        - holder
        - phase
        type: object
    served: true
    storage: true
    subresources: {}
