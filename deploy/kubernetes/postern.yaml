# A StatefulSet, so that each replica's audit log outlives its pod.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: postern, namespace: postern }
spec:
  replicas: 2
  serviceName: postern
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: postern }
  template:
    metadata:
      labels: { app: postern }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before stopping, then 25 seconds for open exchanges.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: postern }
      containers:
        - name: postern
          image: postern
          args: [serve, --listen, "0.0.0.0:8877", --workers, "2"]
          env:
            - name: VALKEY_PASSWORD
              valueFrom:
                secretKeyRef: { name: valkey, key: password }
            - { name: VALKEY_URL, value: "redis://:$(VALKEY_PASSWORD)@valkey:6379" }
          ports:
            - { name: proxy, containerPort: 8877 }
            - { name: admin, containerPort: 8878 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          lifecycle:
            # Lets the Service stop sending new connections before the listener closes.
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: "2", memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: state, mountPath: /var/lib/postern }
            - { name: rules, mountPath: /etc/postern, readOnly: true }
            # The keys stay off the log's disk, and a renewed CA arrives without a restart.
            - { name: keys, mountPath: /var/lib/postern/keys, readOnly: true }
            - { name: credentials, mountPath: /run/secrets/credentials, readOnly: true }
      volumes:
        - name: rules
          configMap: { name: postern-rules }
        - name: keys
          secret: { secretName: postern-keys, defaultMode: 288 } # 0440
        - name: credentials
          secret: { secretName: postern-credentials, defaultMode: 288 }
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata: { name: postern, namespace: postern }
spec:
  selector: { app: postern }
  ports:
    - { name: proxy, port: 8877, targetPort: proxy }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: postern, namespace: postern }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: postern }
