apiVersion: v2
name: lapse
description: A replicated cache for Redis clients, behind one Service, that fails over without losing an acknowledged write.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.25.0-0"
