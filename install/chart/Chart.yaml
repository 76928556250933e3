apiVersion: v2
name: rekindle
description: Start Kubernetes containers already warm
type: application
# `make dist` sets both.
version: 0.0.0
appVersion: 0.0.0
kubeVersion: ">=1.29.0-0"
