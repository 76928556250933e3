# For a JVM server on port 8080 with an endpoint that renews its state. The image needs bash.
apiVersion: rekindle.dev/v1alpha1
kind: ClusterLifecycle
metadata:
  name: java
spec:
  checkpointReadinessProbe:
    tcpSocket: {port: 8080}
  lifecycle:
    postRestore:
      exec:
        command:
          - bash
          - -ec
          - |
            exec 3<>"/dev/tcp/127.0.0.1/${PORT:-8080}"
            printf 'POST /post-restore HTTP/1.0\r\n\r\n' >&3
            read -r _ status _ <&3
            cat <&3 >/dev/null
            test "$status" = 200
      timeoutSeconds: 10
  perPodEnv: [POD_NAME]
