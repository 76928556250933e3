# RBAC lets every node write SnapshotInventories. This keeps each to its own, and the registry's. It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: rekindle-own-inventories
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [rekindle.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [snapshotinventories]
  matchConditions:
    - name: from-a-node
      expression: "'system:nodes' in request.userInfo.groups"
  validations:
    - expression: request.userInfo.username == 'system:node:' + request.name || request.name == 'registry.rekindle.dev'
      message: a node writes only the SnapshotInventories that have its name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: rekindle-own-inventories
spec:
  policyName: rekindle-own-inventories
  validationActions: [Deny]
