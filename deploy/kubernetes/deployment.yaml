# docs/serve/deployment.md shows how to create the ConfigMap and the Secrets that this file names.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: loe-serve
spec:
  replicas: 3
  # An old pod stops only when callers have had time to find its successor. That takes up to
  # LOE_MAX_CONNECTION_SECONDS plus a tenth, and then the cluster's DNS cache of 30 seconds.
  minReadySeconds: 65
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: loe-serve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: loe-serve}
    spec:
      automountServiceAccountToken: false
      # Service links would add LOE_SERVE_* variables, which share the settings' LOE_ prefix.
      enableServiceLinks: false
      # Covers the preStop sleep and the server's drain.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: loe-serve}
      containers:
        - name: loe
          image: loe-serve:0.2.0
          env:
            - name: LOE_AUDIT
              valueFrom:
                secretKeyRef: {name: loe-audit, key: url}
            - {name: LOE_TLS_CERT, value: /secrets/tls/tls.crt}
            - {name: LOE_TLS_KEY, value: /secrets/tls/tls.key}
            - {name: LOE_TOKENS_FILE, value: /secrets/tokens/tokens}
            - {name: LOE_METRICS_PORT, value: "9090"}
            - {name: LOE_RELOAD_SECONDS, value: "10"}
            - {name: LOE_MAX_CONNECTION_SECONDS, value: "30"}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
            - {name: health, containerPort: 50052}
            - {name: metrics, containerPort: 9090}
          # The kubelet's gRPC probes speak no TLS, so they use the health port.
          startupProbe:
            grpc: {port: 50052, service: liveness}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            grpc: {port: 50052}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          # Liveness ignores the audit store, because restarting the pod would not repair it.
          livenessProbe:
            grpc: {port: 50052, service: liveness}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # Time for the pod to leave the Service before it refuses new calls.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: 500m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
            - {name: tokens, mountPath: /secrets/tokens, readOnly: true}
      volumes:
        - name: models
          configMap: {name: loe-models}
        - name: tls
          secret: {secretName: loe-tls, defaultMode: 0440}
        - name: tokens
          secret: {secretName: loe-tokens, defaultMode: 0440}
