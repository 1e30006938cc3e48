# Every pod in "agents" reaches Postern's proxy port and nothing else. That leaves out DNS, which could carry data.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: only-postern, namespace: agents }
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: postern }
          podSelector:
            matchLabels: { app: postern }
      ports:
        - { protocol: TCP, port: 8877 }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: postern, namespace: postern }
spec:
  podSelector:
    matchLabels: { app: postern }
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: agents }
      ports:
        - { protocol: TCP, port: 8877 }
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports:
        - { protocol: TCP, port: 8878 }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: valkey, namespace: postern }
spec:
  podSelector:
    matchLabels: { app: valkey }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: postern }
      ports:
        - { protocol: TCP, port: 6379 }
