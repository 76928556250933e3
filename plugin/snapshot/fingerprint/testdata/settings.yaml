name: main
checkpointReadinessProbe:
  httpGet: {path: /warm, port: 8080}
  initialDelaySeconds: 2
  periodSeconds: 3
  timeoutSeconds: 4
  successThreshold: 5
lifecycle:
  preCheckpoint: {exec: {command: [pause, --now]}, periodSeconds: 2, timeoutSeconds: 3}
  postCheckpoint: {signal: {name: SIGUSR1, process: python3}}
  postRestore: {file: {path: /snapshot-control/go}}
onRestoreFailure: Fail
memory: Copy
perPodEnv: [POD_NAME]
allow: [Connections]
ignoreVolumes: [logs]
maxAge: 7d
checkpointTimeoutSeconds: 60
restoreTimeoutSeconds: 30
