# Each day, verifies the log against the last checkpoint and signs a new one. A fault fails the job.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: loe-checkpoint
spec:
  schedule: "15 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 7200
      template:
        metadata:
          # Not the replicas' name, or the Service would send calls here.
          labels: {app.kubernetes.io/name: loe-jobs}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: checkpoint
              image: loe-serve:0.2.0
              command: [sh, -ec]
              args:
                - |
                  cd /checkpoints
                  previous=$(find . -maxdepth 1 -name '2*.json' | sort | tail -n 1)
                  loe audit checkpoint --key /secrets/key/audit.key ${previous:+--previous "$previous"} \
                    --out "$(date -u +%Y%m%dT%H%M%SZ).json"
              env:
                - name: LOE_AUDIT
                  valueFrom:
                    secretKeyRef: {name: loe-auditor, key: url}
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 1Gi}
              securityContext:
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - {name: key, mountPath: /secrets/key, readOnly: true}
                - {name: checkpoints, mountPath: /checkpoints}
          volumes:
            - name: key
              secret: {secretName: loe-checkpoint-key, defaultMode: 0440}
            - name: checkpoints
              persistentVolumeClaim: {claimName: loe-checkpoints}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: loe-checkpoints
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
