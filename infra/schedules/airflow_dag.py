"""The nightly run for Airflow 3. Its workers need `lexloom` on PATH, and the service URIs in their environment."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

WORKING_DIRECTORY = "/var/lib/lexloom"  # otherwise the default store would be in a directory that Airflow deletes

with DAG(
    "lexloom", schedule="0 2 * * *", start_date=datetime(2027, 1, 1, tzinfo=UTC), max_active_runs=1, catchup=False
):
    # A version that is not promoted shows as a skipped task, which is not retried.
    run = BashOperator(
        task_id="run",
        bash_command="lexloom run /etc/lexloom/pipeline.yaml",
        cwd=WORKING_DIRECTORY,
        skip_on_exit_code=3,
        retries=3,
        retry_delay=timedelta(minutes=10),
    )
    run >> BashOperator(task_id="gc", bash_command="lexloom gc", cwd=WORKING_DIRECTORY, trigger_rule="none_failed")
