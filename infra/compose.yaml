# No port is published, and no secret has a default. See docs/cluster.md.
name: lexloom

x-storage: &storage
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: ${S3_KEY:?set it in infra/.env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in infra/.env}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-engines: &engines
  SPARK_SECRET: ${SPARK_SECRET:?set it in infra/.env}
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in infra/.env}

x-lexloom: &lexloom
  image: lexloom:0.1.0
  pull_policy: never
  environment:
    <<: [*storage, *engines]
  restart: unless-stopped

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    # Its other ports take no keys, so they stay inside the container.
    command: server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -volume.max=0
      -master.volumeSizeLimitMB=1024 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *storage
    volumes: [s3:/data]
    restart: unless-stopped

  bucket:
    <<: *lexloom
    command:
      - python
      - -c
      - import boto3; s3 = boto3.resource("s3"); s3.Bucket("lexloom").creation_date or s3.create_bucket(Bucket="lexloom")
    depends_on: [s3]
    restart: on-failure

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
      interval: 5s
    restart: unless-stopped

  mlflow:
    <<: *lexloom
    command: mlflow server --host 0.0.0.0 --allowed-hosts mlflow:5000,127.0.0.1:5000 --no-serve-artifacts
      --backend-store-uri postgresql+psycopg://mlflow@postgres/mlflow --default-artifact-root s3://lexloom/mlflow
    environment:
      <<: *storage
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 5000))"]
      interval: 5s
      start_period: 2m
    depends_on:
      postgres: {condition: service_healthy}

  spark-master:
    <<: *lexloom
    command: spark-class org.apache.spark.deploy.master.Master --host spark-master

  spark-worker:
    <<: *lexloom
    command: spark-class org.apache.spark.deploy.worker.Worker --work-dir /tmp/spark spark://spark-master:7077
    deploy: {replicas: 2}

  ray-head:
    <<: *lexloom
    command: python /opt/lexloom/ray_node.py --head --num-cpus 0 --include-dashboard=false --object-store-memory 200000000

  ray-worker:
    <<: *lexloom
    command: python /opt/lexloom/ray_node.py --address ray-head:6379 --object-store-memory 200000000

  job:
    <<: *lexloom
    profiles: [job]
    command: lexloom run /pipeline/pipeline.yaml
    environment:
      <<: [*storage, *engines]
      LEXLOOM_STORE: s3://lexloom/store
      LEXLOOM_SPARK: spark://spark-master:7077
      LEXLOOM_RAY: ray://ray-head:10001
      MLFLOW_TRACKING_URI: http://mlflow:5000
    volumes: ["${PIPELINE:-./kubernetes/pipeline.yaml}:/pipeline/pipeline.yaml:ro"]
    depends_on:
      bucket: {condition: service_completed_successfully}
      mlflow: {condition: service_healthy}
    restart: "no"

volumes:
  s3:
  postgres:
