# The restricted level forbids hostNetwork, which no NetworkPolicy covers.
apiVersion: v1
kind: Namespace
metadata:
  name: postern
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
apiVersion: v1
kind: Namespace
metadata:
  name: agents
  labels: { pod-security.kubernetes.io/enforce: restricted }
