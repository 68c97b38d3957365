# docs/serve/deployment.md shows how to create the Secrets that this file names.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: loe-serve
spec:
  annotations:
    prometheus.kserve.io/port: "9090"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - {name: loe, autoSelect: true}
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: loe-serve:0.2.0
      env:
        # KServe copies the files at the InferenceService's storageUri into this folder.
        - {name: LOE_MODELS, value: /mnt/models}
        - {name: LOE_HTTP_PORT, value: "8080"}
        - {name: LOE_METRICS_PORT, value: "9090"}
        - {name: LOE_TOKENS_FILE, value: /secrets/tokens/tokens}
        - name: LOE_AUDIT
          valueFrom:
            secretKeyRef: {name: loe-audit, key: url}
      ports:
        - {containerPort: 8080, protocol: TCP}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 2
      # Liveness ignores the audit store, because restarting the pod would not repair it.
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        initialDelaySeconds: 30
        periodSeconds: 10
        timeoutSeconds: 5
      resources:
        requests: {cpu: 500m, memory: 128Mi}
        limits: {cpu: "1", memory: 512Mi}
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: tokens, mountPath: /secrets/tokens, readOnly: true}
  volumes:
    - name: tokens
      secret: {secretName: loe-tokens}
