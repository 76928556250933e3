---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: podsnapshots.rekindle.dev
spec:
  group: rekindle.dev
  names:
    categories:
    - rekindle
    kind: PodSnapshot
    listKind: PodSnapshotList
    plural: podsnapshots
    singular: podsnapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.source.podRef.name
      name: Pod
      type: string
    - jsonPath: .status.node
      name: Node
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Shared")].status
      name: Shared
      type: string
    - jsonPath: .status.sizeBytes
      name: Bytes
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PodSnapshot captures a running pod under its own name. Pods in its namespace restore it with the
          annotation rekindle.dev/restore-from. Deleting it removes the snapshot.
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
          spec:
            description: PodSnapshotSpec says what to capture. It cannot be changed.
            properties:
              containers:
                description: Settings for this capture and its clones, which override
                  the pod's field by field.
                items:
                  description: ContainerSettings are the settings of one container.
                  properties:
                    allow:
                      description: What the user vouches for, because Rekindle cannot
                        check it.
                      items:
                        enum:
                        - Connections
                        - PostStart
                        - SharedRandom
                        - SharedHostname
                        type: string
                      maxItems: 16
                      type: array
                    checkpointReadinessProbe:
                      description: Says when to capture. Without one, a capture waits
                        for the container to be Ready.
                      properties:
                        exec:
                          description: Passes when the command exits with 0.
                          properties:
                            command:
                              description: The program and its arguments. No shell
                                reads them.
                              items:
                                maxLength: 32768
                                type: string
                              maxItems: 256
                              minItems: 1
                              type: array
                          required:
                          - command
                          type: object
                        file:
                          description: Passes once this is a regular file.
                          properties:
                            path:
                              description: An absolute, clean path.
                              maxLength: 4096
                              type: string
                              x-kubernetes-validations:
                              - message: give an absolute path
                                rule: self.startsWith('/')
                          required:
                          - path
                          type: object
                        httpGet:
                          description: Passes on a 2xx status.
                          properties:
                            path:
                              description: The path, with an optional query. The default
                                is /.
                              maxLength: 4096
                              type: string
                            port:
                              anyOf:
                              - type: integer
                              - type: string
                              description: A number, or the name of one of the container's
                                TCP ports.
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: give a number from 1 to 65535, or a port's
                                  name
                                rule: self >= 1 && self <= 65535 || size(self) >=
                                  1 && size(self) <= 15
                          required:
                          - port
                          type: object
                        initialDelaySeconds:
                          description: From the container's start to the first try.
                          format: int32
                          maximum: 86400
                          minimum: 0
                          type: integer
                        periodSeconds:
                          description: Between tries. The default is 1.
                          format: int32
                          maximum: 3600
                          minimum: 0
                          type: integer
                        signal:
                          description: Passes once the process has a handler for the
                            signal.
                          properties:
                            name:
                              description: Such as SIGUSR1.
                              maxLength: 32
                              minLength: 1
                              type: string
                            process:
                              description: A program's name. The default is the container's
                                init.
                              maxLength: 255
                              type: string
                          required:
                          - name
                          type: object
                        successThreshold:
                          description: The passes that are needed in a row. The default
                            is 1.
                          format: int32
                          maximum: 1000
                          minimum: 0
                          type: integer
                        tcpSocket:
                          description: Passes once a connection is accepted.
                          properties:
                            port:
                              anyOf:
                              - type: integer
                              - type: string
                              description: A number, or the name of one of the container's
                                TCP ports.
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: give a number from 1 to 65535, or a port's
                                  name
                                rule: self >= 1 && self <= 65535 || size(self) >=
                                  1 && size(self) <= 15
                          required:
                          - port
                          type: object
                        timeoutSeconds:
                          description: For one try. The default is 1.
                          format: int32
                          maximum: 3600
                          minimum: 0
                          type: integer
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of file, httpGet, tcpSocket, exec
                          and signal
                        rule: '[has(self.file), has(self.httpGet), has(self.tcpSocket),
                          has(self.exec), has(self.signal)].exists_one(x, x)'
                    checkpointTimeoutSeconds:
                      description: The deadline of preCheckpoint, and that of postCheckpoint.
                        The default is 600.
                      format: int32
                      maximum: 86400
                      minimum: 0
                      type: integer
                    gpu:
                      description: What a capture does about a GPU. The default is
                        Closed, which needs it unopened. Checkpoint is experimental.
                      enum:
                      - Closed
                      - Checkpoint
                      type: string
                    ignoreVolumes:
                      description: The pod's volumes whose content the process does
                        not remember, by name or by mount path.
                      items:
                        maxLength: 4096
                        type: string
                      maxItems: 128
                      type: array
                    lifecycle:
                      description: What the application is told around a capture and
                        after a restore.
                      properties:
                        postCheckpoint:
                          description: Runs after a capture, and in place of one that
                            is skipped or fails.
                          properties:
                            exec:
                              description: Runs a command in the container.
                              properties:
                                command:
                                  description: The program and its arguments. No shell
                                    reads them.
                                  items:
                                    maxLength: 32768
                                    type: string
                                  maxItems: 256
                                  minItems: 1
                                  type: array
                              required:
                              - command
                              type: object
                            file:
                              description: Creates this file, empty.
                              properties:
                                path:
                                  description: An absolute, clean path.
                                  maxLength: 4096
                                  type: string
                                  x-kubernetes-validations:
                                  - message: give an absolute path
                                    rule: self.startsWith('/')
                              required:
                              - path
                              type: object
                            httpPost:
                              description: Sends an empty POST with the header Rekindle-Event.
                              properties:
                                path:
                                  description: The path, with an optional query. The
                                    default is /.
                                  maxLength: 4096
                                  type: string
                                port:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: A number, or the name of one of the
                                    container's TCP ports.
                                  x-kubernetes-int-or-string: true
                                  x-kubernetes-validations:
                                  - message: give a number from 1 to 65535, or a port's
                                      name
                                    rule: self >= 1 && self <= 65535 || size(self)
                                      >= 1 && size(self) <= 15
                              required:
                              - port
                              type: object
                            periodSeconds:
                              description: Between tries. The default is 1.
                              format: int32
                              maximum: 3600
                              minimum: 0
                              type: integer
                            signal:
                              description: Sends a signal.
                              properties:
                                name:
                                  description: Such as SIGUSR1.
                                  maxLength: 32
                                  minLength: 1
                                  type: string
                                process:
                                  description: A program's name. The default is the
                                    container's init.
                                  maxLength: 255
                                  type: string
                              required:
                              - name
                              type: object
                            timeoutSeconds:
                              description: For one try. The default is 1.
                              format: int32
                              maximum: 3600
                              minimum: 0
                              type: integer
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of file, httpPost, exec and signal
                            rule: '[has(self.file), has(self.httpPost), has(self.exec),
                              has(self.signal)].exists_one(x, x)'
                        postRestore:
                          description: Runs in a restored container, which is not
                            Running until this succeeds.
                          properties:
                            exec:
                              description: Runs a command in the container.
                              properties:
                                command:
                                  description: The program and its arguments. No shell
                                    reads them.
                                  items:
                                    maxLength: 32768
                                    type: string
                                  maxItems: 256
                                  minItems: 1
                                  type: array
                              required:
                              - command
                              type: object
                            file:
                              description: Creates this file, empty.
                              properties:
                                path:
                                  description: An absolute, clean path.
                                  maxLength: 4096
                                  type: string
                                  x-kubernetes-validations:
                                  - message: give an absolute path
                                    rule: self.startsWith('/')
                              required:
                              - path
                              type: object
                            httpPost:
                              description: Sends an empty POST with the header Rekindle-Event.
                              properties:
                                path:
                                  description: The path, with an optional query. The
                                    default is /.
                                  maxLength: 4096
                                  type: string
                                port:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: A number, or the name of one of the
                                    container's TCP ports.
                                  x-kubernetes-int-or-string: true
                                  x-kubernetes-validations:
                                  - message: give a number from 1 to 65535, or a port's
                                      name
                                    rule: self >= 1 && self <= 65535 || size(self)
                                      >= 1 && size(self) <= 15
                              required:
                              - port
                              type: object
                            periodSeconds:
                              description: Between tries. The default is 1.
                              format: int32
                              maximum: 3600
                              minimum: 0
                              type: integer
                            signal:
                              description: Sends a signal.
                              properties:
                                name:
                                  description: Such as SIGUSR1.
                                  maxLength: 32
                                  minLength: 1
                                  type: string
                                process:
                                  description: A program's name. The default is the
                                    container's init.
                                  maxLength: 255
                                  type: string
                              required:
                              - name
                              type: object
                            timeoutSeconds:
                              description: For one try. The default is 1.
                              format: int32
                              maximum: 3600
                              minimum: 0
                              type: integer
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of file, httpPost, exec and signal
                            rule: '[has(self.file), has(self.httpPost), has(self.exec),
                              has(self.signal)].exists_one(x, x)'
                        preCheckpoint:
                          description: Runs before the freeze. It needs the other
                            two.
                          properties:
                            exec:
                              description: Runs a command in the container.
                              properties:
                                command:
                                  description: The program and its arguments. No shell
                                    reads them.
                                  items:
                                    maxLength: 32768
                                    type: string
                                  maxItems: 256
                                  minItems: 1
                                  type: array
                              required:
                              - command
                              type: object
                            file:
                              description: Creates this file, empty.
                              properties:
                                path:
                                  description: An absolute, clean path.
                                  maxLength: 4096
                                  type: string
                                  x-kubernetes-validations:
                                  - message: give an absolute path
                                    rule: self.startsWith('/')
                              required:
                              - path
                              type: object
                            httpPost:
                              description: Sends an empty POST with the header Rekindle-Event.
                              properties:
                                path:
                                  description: The path, with an optional query. The
                                    default is /.
                                  maxLength: 4096
                                  type: string
                                port:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: A number, or the name of one of the
                                    container's TCP ports.
                                  x-kubernetes-int-or-string: true
                                  x-kubernetes-validations:
                                  - message: give a number from 1 to 65535, or a port's
                                      name
                                    rule: self >= 1 && self <= 65535 || size(self)
                                      >= 1 && size(self) <= 15
                              required:
                              - port
                              type: object
                            periodSeconds:
                              description: Between tries. The default is 1.
                              format: int32
                              maximum: 3600
                              minimum: 0
                              type: integer
                            signal:
                              description: Sends a signal.
                              properties:
                                name:
                                  description: Such as SIGUSR1.
                                  maxLength: 32
                                  minLength: 1
                                  type: string
                                process:
                                  description: A program's name. The default is the
                                    container's init.
                                  maxLength: 255
                                  type: string
                              required:
                              - name
                              type: object
                            timeoutSeconds:
                              description: For one try. The default is 1.
                              format: int32
                              maximum: 3600
                              minimum: 0
                              type: integer
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of file, httpPost, exec and signal
                            rule: '[has(self.file), has(self.httpPost), has(self.exec),
                              has(self.signal)].exists_one(x, x)'
                      type: object
                    maxAge:
                      description: The age after which an automatic snapshot is replaced,
                        such as 90m or 7d.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: write a duration such as 30m, 24h or 7d
                        rule: self.matches('^([0-9]+([.][0-9]+)?(d|h|m|s|ms))+$')
                    memory:
                      description: How a restore brings memory back. The default is
                        Auto.
                      enum:
                      - Auto
                      - Copy
                      - Map
                      type: string
                    name:
                      description: The container's name.
                      maxLength: 63
                      minLength: 1
                      type: string
                    onRestoreFailure:
                      description: What follows a restore that failed. The default
                        is ColdStart.
                      enum:
                      - ColdStart
                      - Fail
                      type: string
                    perPodEnv:
                      description: The variables that the application reads again
                        after a restore.
                      items:
                        maxLength: 256
                        type: string
                      maxItems: 128
                      type: array
                    restoreTimeoutSeconds:
                      description: The deadline of a restore with its postRestore.
                        The default is 100.
                      format: int32
                      maximum: 115
                      minimum: 0
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              source:
                description: Source is what a PodSnapshot captures.
                properties:
                  podRef:
                    description: PodReference names a pod in the same namespace, which
                      opted in when it was created.
                    properties:
                      containers:
                        description: The containers to capture. The default is those
                          that the pod selects, and those in spec.containers.
                        items:
                          maxLength: 63
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: set
                      name:
                        description: The pod's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      uid:
                        description: Rules out any other pod of that name.
                        maxLength: 64
                        type: string
                    required:
                    - name
                    type: object
                required:
                - podRef
                type: object
            required:
            - source
            type: object
            x-kubernetes-validations:
            - message: the spec cannot be changed; create another PodSnapshot
              rule: self == oldSelf
          status:
            description: PodSnapshotStatus ends with either Ready or Failed being
              True.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              containers:
                items:
                  description: ContainerSnapshot is the snapshot of one container.
                  properties:
                    imageDigest:
                      description: The digest of the image's config, which a clone's
                        must equal.
                      type: string
                    name:
                      description: The container's name.
                      type: string
                    settings:
                      description: |-
                        The settings that were saved, with their defaults. They are not validated, because a node
                        may be of a later release than this definition.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    sizeBytes:
                      format: int64
                      type: integer
                    snapshotID:
                      description: The ID that `rekindle snapshots` shows on the node.
                      type: string
                  required:
                  - name
                  - sizeBytes
                  - snapshotID
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              node:
                description: The node that was asked, and that has the snapshot.
                type: string
              podUID:
                description: The pod that the request is bound to.
                type: string
              sizeBytes:
                description: The size of all the containers' snapshots.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
