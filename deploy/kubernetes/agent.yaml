# An example, applied by itself. It gets the variables from `postern env` and certs/, and nothing else of Postern's.
apiVersion: v1
kind: Pod
metadata: { name: agent, namespace: agents }
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: agent
      image: node:24
      command: [curl, -sS, https://api.github.com/user]
      envFrom:
        - secretRef: { name: agent-env }
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: certs, mountPath: /certs, readOnly: true }
  volumes:
    - name: certs
      configMap: { name: postern-certs }
