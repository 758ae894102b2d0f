# The bucket and the PostgreSQL server are yours, and so is the secret `lexloom`. See docs/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lexloom
resources: [namespace.yaml, mlflow.yaml, spark.yaml, ray.yaml, cronjob.yaml]

images:
  - {name: lexloom, newName: registry.example.com/lexloom, newTag: 0.1.0}

configMapGenerator:
  - name: pipeline
    files: [pipeline.yaml]
  - name: addresses
    literals:
      - AWS_DEFAULT_REGION=us-east-1
      - LEXLOOM_STORE=s3://lexloom/store
      - LEXLOOM_SPARK=spark://spark-master:7077
      - LEXLOOM_RAY=ray://ray-head:10001
      - MLFLOW_TRACKING_URI=http://mlflow:5000
      - MLFLOW_BACKEND_STORE_URI=postgresql+psycopg://mlflow@postgres.example.com/mlflow

# What every pod has in common.
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/automountServiceAccountToken, value: false}
      - {op: add, path: /spec/template/spec/enableServiceLinks, value: false}
      - op: add
        path: /spec/template/spec/containers/0/securityContext
        value: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      - op: add
        path: /spec/template/spec/containers/0/envFrom
        value: [{configMapRef: {name: addresses}}, {secretRef: {name: lexloom}}]
