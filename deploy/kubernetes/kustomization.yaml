# Create the namespaces and secrets first: docs/deployment.md has the commands.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespaces.yaml, postern.yaml, valkey.yaml, network-policy.yaml]
images:
  - { name: postern, newName: registry.example.com/postern, newTag: 0.1.0 }
configMapGenerator:
  - name: postern-rules
    namespace: postern
    files: [rules.yaml]
    # Under one name, a change reaches running replicas, which reload.
    options: { disableNameSuffixHash: true }
