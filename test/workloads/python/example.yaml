- name: main
  checkpointReadinessProbe:
    file: {path: /snapshot-control/warm}
  lifecycle:
    postCheckpoint:
      file: {path: /snapshot-control/resumed}
    postRestore:
      file: {path: /snapshot-control/restored}
  perPodEnv: [POD_NAME]
