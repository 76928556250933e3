- name: main
  checkpointReadinessProbe:
    httpGet: {path: /warm, port: http}
  lifecycle:
    preCheckpoint:
      httpPost: {path: /pre-checkpoint, port: http}
    postCheckpoint:
      httpPost: {path: /post-checkpoint, port: http}
    postRestore:
      httpPost: {path: /post-restore, port: http}
      timeoutSeconds: 5
  perPodEnv: [POD_NAME]
