# Each day, compares the last 30 days' decisions with training, and prints the report as JSON.
# A breach fails the job. Outcomes are judged only for those decisions, so lengthen the period to suit your loans.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: loe-monitor
spec:
  schedule: "45 2 * * *"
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
            - name: monitor
              image: loe-serve:0.2.0
              command: [sh, -ec]
              args:
                - |
                  loe monitor --json --since "$(date -u -d '30 days ago' +%F)"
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
