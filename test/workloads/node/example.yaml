- name: main
  checkpointReadinessProbe:
    signal: {name: SIGUSR2}
  lifecycle:
    postRestore:
      signal: {name: SIGUSR2}
  perPodEnv: [POD_NAME]
