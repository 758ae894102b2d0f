#!/usr/bin/env bash
# Validates each file in this directory. $1 is the directory into which `make check-infra` installs the validators.
set -euo pipefail
PATH=$(realpath "$1")/bin:$PATH
cd "$(dirname "$0")"

dockerfile-utils lint Dockerfile
shellcheck ./*.sh
S3_KEY=a S3_SECRET=a SPARK_SECRET=a RAY_AUTH_TOKEN=a POSTGRES_PASSWORD=a docker-compose --profile job config --quiet
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
kubectl kustomize kubernetes >"$temporary_directory/all.yaml"
kubernetes-validate --strict "$temporary_directory/all.yaml"
crontab -n schedules/crontab
systemd-analyze verify schedules/lexloom.service schedules/lexloom.timer
AIRFLOW_HOME=$temporary_directory python - <<'END'
import runpy

dag = runpy.run_path("schedules/airflow_dag.py")["run"].dag
dag.validate()
assert dag.task_ids == ["run", "gc"]
END
echo "All files pass."
