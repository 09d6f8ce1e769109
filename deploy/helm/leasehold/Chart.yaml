apiVersion: v2
name: leasehold
description: Leasehold's gateways and control plane, for your own Postgres and Valkey
type: application
version: 0.1.0
# For the sleep before a pod stops, since the image has no shell.
kubeVersion: ">=1.30.0-0"
