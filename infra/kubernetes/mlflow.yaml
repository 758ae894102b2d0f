apiVersion: apps/v1
kind: Deployment
metadata: {name: mlflow}
spec:
  replicas: 1
  selector: {matchLabels: {app: mlflow}}
  template:
    metadata: {labels: {app: mlflow}}
    spec:
      containers:
        - name: mlflow
          image: lexloom
          args: [mlflow, server, --host=0.0.0.0, --workers=2, --allowed-hosts=mlflow:5000, --no-serve-artifacts,
                 --default-artifact-root=s3://lexloom/mlflow]
          resources: {requests: {cpu: 500m, memory: 2Gi}, limits: {memory: 2Gi}}
          env: [{name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}]
          readinessProbe: {tcpSocket: {port: 5000}}
---
apiVersion: v1
kind: Service
metadata: {name: mlflow}
spec:
  selector: {app: mlflow}
  ports: [{port: 5000}]
