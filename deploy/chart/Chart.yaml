apiVersion: v2
name: slipway
description: Workers that bring up Kubernetes clusters as durable Temporal workflows
type: application
version: 0.1.0
appVersion: 0.1.0
