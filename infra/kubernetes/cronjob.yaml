apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: 79200
      # A retry cannot fix invalid input or a version that is not promoted.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          containers:
            - name: job
              image: lexloom
              args: [/opt/lexloom/nightly.sh, /pipeline/pipeline.yaml]
              envFrom: [{configMapRef: {name: addresses}}, {secretRef: {name: lexloom}}]
              securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              resources: {requests: {cpu: "4", memory: 16Gi}, limits: {memory: 16Gi}}
              volumeMounts: [{name: pipeline, mountPath: /pipeline, readOnly: true}]
          volumes: [{name: pipeline, configMap: {name: pipeline}}]
