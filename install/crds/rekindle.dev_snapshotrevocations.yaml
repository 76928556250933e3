---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: snapshotrevocations.rekindle.dev
spec:
  group: rekindle.dev
  names:
    categories:
    - rekindle
    kind: SnapshotRevocation
    listKind: SnapshotRevocationList
    plural: snapshotrevocations
    singular: snapshotrevocation
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: SnapshotRevocation ends the snapshot whose ID is its name. No
          node restores that any more, and each removes its copy.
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
        type: object
        x-kubernetes-validations:
        - message: name it by a snapshot's whole ID
          rule: self.metadata.name.matches('^[0-9a-f]{16}$')
    served: true
    storage: true
