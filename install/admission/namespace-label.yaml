# Opts in the pods of each namespace with the label rekindle.dev/snapshot=auto.
# Before Kubernetes 1.36, turn on MutatingAdmissionPolicy, and change v1 to v1beta1 in the last two objects.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: rekindle-auto
  annotations:
    rekindle.dev/assign: "true"
# It selects no nodes, so a pod is scheduled as it was before.
handler: rekindle
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: rekindle
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  paramKind: {apiVersion: node.k8s.io/v1, kind: RuntimeClass}
  matchConstraints:
    namespaceSelector:
      matchLabels: {rekindle.dev/snapshot: auto}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: leftOut
      expression: >-
        [variables.annotations, variables.labels].exists(m,
          m[?'rekindle.dev/snapshot'].orValue('').trim().lowerAscii() in ['never', 'off'])
        || !(object.spec.?runtimeClassName.orValue('rekindle') in ['rekindle', 'rekindle-auto'])
        || 'kubernetes.io/config.mirror' in variables.annotations
        || object.spec.?os.name.orValue('linux') != 'linux'
    - name: optedIn
      expression: >-
        variables.annotations.exists(k, k.lowerAscii().startsWith('rekindle.dev/') && k != 'rekindle.dev/revision'
          && !(k == 'rekindle.dev/keep-state' && variables.annotations[k].trim().lowerAscii() in ['false', 'no', 'off']))
    - name: suitable
      expression: >-
        !object.spec.?hostPID.orValue(false) && !object.spec.?hostNetwork.orValue(false) && object.spec.?hostUsers.orValue(true)
        && size(object.spec.?resourceClaims.orValue([])) == 0
        && !object.spec.containers.exists(c, c.?resources.limits.orValue({}).exists(k, k.contains('/')))
        && !('batch.kubernetes.io/job-name' in variables.labels || 'job-name' in variables.labels)
        && object.spec.containers.exists(c, has(c.readinessProbe) || has(c.startupProbe))
    # A pod with the class would never start on a node without the handler. The controller lists the taints that keep pods off those.
    - name: fences
      expression: params.metadata.?annotations[?'controller.rekindle.dev/fences'].orValue('*')
    - name: assignable
      expression: >-
        !has(object.spec.runtimeClassName)
        && params.metadata.?annotations[?'rekindle.dev/assign'].orValue('') != 'false'
        && variables.fences != '*'
        && object.spec.?nodeName.orValue('') == ''
        && !object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet')
        && (variables.fences == '' || !object.spec.?tolerations.orValue([]).exists(t,
          t.?key.orValue('') in variables.fences.split(',') + ['']))
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          !variables.leftOut && !variables.optedIn && variables.suitable
          ? Object{metadata: Object.metadata{annotations: {'rekindle.dev/snapshot': 'auto'}}} : Object{}
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          !variables.leftOut && (variables.optedIn || variables.suitable) && variables.assignable
          ? Object{spec: Object.spec{runtimeClassName: 'rekindle-auto'}} : Object{}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: rekindle
spec:
  policyName: rekindle
  paramRef: {name: rekindle-auto, parameterNotFoundAction: Allow}
