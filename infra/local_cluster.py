"""Starts and stops a cluster on loopback. Each start generates new ports and secrets, and a stop deletes its data."""

import argparse
import json
import os
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import boto3
import psutil
import psycopg

HOST = "127.0.0.1"
BUCKET = "lexloom"
_START_TIMEOUT_SECONDS = 480
_EXCLUDED_VARIABLE_PREFIXES = "AWS_", "MLFLOW_", "LEXLOOM_", "RAY_", "SPARK_", "PYSPARK_", "PG"
_STATE_FILE = "cluster.json"
_ENVIRONMENT_FILE = "env"
_RAY_READY_MESSAGE = "Ray runtime started"


class PostgresUris(NamedTuple):
    """The database that has pgvector, for two roles."""

    owner: str
    superuser: str


class Cluster:
    def __init__(self, state_directory: Path, bin_directory: Path) -> None:
        self._state_directory = state_directory
        self._bin_directory = bin_directory
        self._data_directory = Path(tempfile.mkdtemp(prefix="lexloom-", dir="/tmp"))  # Ray's sockets need a short path
        self._data_directory.chmod(0o711)
        self._processes: dict[str, psutil.Popen] = {}
        self._allocated_ports: set[int] = set()
        self._service_ports: dict[str, int] = {}
        self._s3_port = self._allocate_port()
        self._postgres_port = self._allocate_port()
        self._mlflow_port = self._allocate_port()
        self._spark_port = self._allocate_port()
        self._ray_port = self._allocate_port()
        self._ray_client_port = self._allocate_port()
        self._postgres_password = secrets.token_hex(20)
        self._variables = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self._s3_port}",
            "AWS_ACCESS_KEY_ID": secrets.token_hex(10),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(20),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "MLFLOW_TRACKING_URI": f"http://{HOST}:{self._mlflow_port}",
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "SPARK_CONF_DIR": str(self._ensure_directory("spark-conf")),
            "SPARK_LOCAL_IP": HOST,
            "SPARK_LOCAL_HOSTNAME": "localhost",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on loopback
        }

    def start(self) -> None:
        self._start_s3()
        self._start_postgres()
        self._start_mlflow()
        self._start_spark()
        self._start_ray()
        for name, port in self._service_ports.items():
            self._wait_for_port(name, port)
        self._create_bucket()
        self._wait_for_log_message("ray-node", _RAY_READY_MESSAGE)
        variables = self._variables | {
            "LEXLOOM_STORE": f"s3://{BUCKET}/store",
            "LEXLOOM_SPARK": f"spark://localhost:{self._spark_port}",
            "LEXLOOM_RAY": f"ray://{HOST}:{self._ray_client_port}",
            "PGVECTOR_URI": self._create_vector_database(),
        }
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()]
        (self._state_directory / _ENVIRONMENT_FILE).write_text("".join(lines))

    def start_postgres_only(self) -> PostgresUris:
        self._start_postgres()
        return PostgresUris(self._create_vector_database(), self._get_superuser_uri("vectors"))

    def _start_s3(self) -> None:
        credentials = {
            "accessKey": self._variables["AWS_ACCESS_KEY_ID"],
            "secretKey": self._variables["AWS_SECRET_ACCESS_KEY"],
        }
        actions = ["Admin", "Read", "Write", "List", "Tagging"]
        identity = {"name": "lexloom", "credentials": [credentials], "actions": actions}
        (self._ensure_directory("s3") / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = ["-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false", "-volume.max=0"]
        options += ["-master.volumeSizeLimitMB=1024", "-master.raftHashicorp", "-s3", "-s3.config=s3.json"]
        for component in "master", "volume", "filer":
            options += [f"-{component}.port={self._allocate_port()}", f"-{component}.port.grpc={self._allocate_port()}"]
        options += [f"-s3.port={self._s3_port}", f"-s3.port.grpc={self._allocate_port()}", "-s3.port.iceberg=0"]
        self._launch_process("s3", [self._bin_directory / "weed", "server", *options], self._s3_port)

    def _create_bucket(self) -> None:
        session = boto3.Session(
            self._variables["AWS_ACCESS_KEY_ID"], self._variables["AWS_SECRET_ACCESS_KEY"], region_name="us-east-1"
        )
        client = session.client("s3", endpoint_url=self._variables["AWS_ENDPOINT_URL"])
        self._retry_until_success("s3", lambda: client.create_bucket(Bucket=BUCKET))
        self._retry_until_success("s3", lambda: client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready"))

    def _start_mlflow(self) -> None:
        command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", self._mlflow_port]
        command += ["--workers", 1, "--no-serve-artifacts", "--default-artifact-root", f"s3://{BUCKET}/mlflow"]
        command += ["--backend-store-uri", f"postgresql+psycopg://mlflow@{HOST}:{self._postgres_port}/postgres"]
        extra_variables = {"PGPASSWORD": self._postgres_password, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self._launch_process("mlflow", command, self._mlflow_port, extra_variables)

    def _start_postgres(self) -> None:
        directory = self._ensure_directory("postgres")
        (directory / "password").write_text(self._postgres_password)
        user_options: dict[str, Any] = {}
        if os.getuid() == 0:  # PostgreSQL does not run as root
            user_options = {"user": "nobody", "group": 65534, "extra_groups": []}
            shutil.chown(directory, "nobody")
            shutil.chown(directory / "password", "nobody")
        options = ["-U", "mlflow", "--pwfile", "password", "--auth", "scram-sha-256", "-E", "UTF8", "--no-locale", "-N"]
        initdb_path = self._bin_directory / "initdb"
        subprocess.run(
            [initdb_path, "data", *options], cwd=directory, check=True, stdout=subprocess.PIPE, **user_options
        )
        command = [self._bin_directory / "postgres", "-D", "data", "-h", HOST, "-p", self._postgres_port, "-k", ""]
        self._launch_process("postgres", command, self._postgres_port, **user_options)
        self._retry_until_success("postgres", lambda: psycopg.connect(self._get_superuser_uri("postgres")).close())

    def _get_superuser_uri(self, database: str) -> str:
        return f"postgresql://mlflow:{self._postgres_password}@{HOST}:{self._postgres_port}/{database}"

    def _create_vector_database(self) -> str:
        """Return the URI of a database with pgvector, for a role that owns it and has no other privileges."""
        password = secrets.token_hex(20)
        with psycopg.connect(self._get_superuser_uri("postgres"), autocommit=True) as connection:
            connection.execute(t"CREATE ROLE lexloom LOGIN PASSWORD {password:l}")
            connection.execute("CREATE DATABASE vectors OWNER lexloom")
        with psycopg.connect(self._get_superuser_uri("vectors")) as connection:
            connection.execute("CREATE EXTENSION vector")
        return f"postgresql://lexloom:{password}@{HOST}:{self._postgres_port}/vectors"

    def _start_spark(self) -> None:
        java_options = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        settings = {
            "spark.authenticate": "true",
            "spark.authenticate.secret": secrets.token_hex(32),
            "spark.master.rest.enabled": "false",
            "spark.ui.killEnabled": "false",
            "spark.executor.extraJavaOptions": java_options,
        }
        lines = [f"{name} {value}\n" for name, value in settings.items()]
        (self._ensure_directory("spark-conf") / "spark-defaults.conf").write_text("".join(lines))
        spark_home = Path(find_spec("pyspark").origin).parent  # type: ignore[union-attr, arg-type]
        extra_variables = {"SPARK_HOME": str(spark_home), "SPARK_DAEMON_JAVA_OPTS": java_options}

        def launch_daemon(name: str, class_name: str, port: int, *options: object) -> None:
            command = [spark_home / "bin" / "spark-class", f"org.apache.spark.deploy.{class_name}"]
            network_options = ["--host", "localhost", "--port", port, "--webui-port", self._allocate_port()]
            self._launch_process(name, [*command, *network_options, *options], port, extra_variables)

        launch_daemon("spark-master", "master.Master", self._spark_port)
        master_uri = f"spark://localhost:{self._spark_port}"
        for name in "spark-worker-1", "spark-worker-2":
            worker_options = ["--cores", _count_cpus_per_node(), "--work-dir", self._ensure_directory(name)]
            launch_daemon(name, "worker.Worker", self._allocate_port(), *worker_options, master_uri)

    def _start_ray(self) -> None:
        command = [sys.executable, Path(__file__).with_name("ray_node.py"), "--node-ip-address", HOST]
        command += ["--num-cpus", str(_count_cpus_per_node()), "--object-store-memory", str(100 << 20)]
        command += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        head_options = ["--head", "--port", self._ray_port, "--ray-client-server-port", self._ray_client_port]
        head_options += ["--include-dashboard=false", "--temp-dir", self._ensure_directory("ray")]
        self._launch_process("ray-head", [*command, *head_options], self._ray_client_port)
        self._wait_for_log_message("ray-head", _RAY_READY_MESSAGE)
        self._launch_process("ray-node", [*command, "--address", f"{HOST}:{self._ray_port}", "--num-gpus=0"])

    def _launch_process(
        self,
        name: str,
        command: list[Any],
        port: int | None = None,
        extra_variables: dict[str, str] | None = None,
        **popen_options: Any,
    ) -> None:
        """Start a service in a separate directory, without the caller's configuration variables."""
        directory = self._ensure_directory(name)
        variables = {key: value for key, value in os.environ.items() if not key.startswith(_EXCLUDED_VARIABLE_PREFIXES)}
        variables |= self._variables | {"TMPDIR": str(directory), "PYTHONUNBUFFERED": "1"} | (extra_variables or {})
        with self._get_log_path(name).open("wb") as log_file:
            self._processes[name] = psutil.Popen(
                list(map(str, command)),
                cwd=directory,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,
                **popen_options,
            )
        if port:
            self._service_ports[name] = port
        self._save_state()

    def _save_state(self) -> None:
        processes = {name: [process.pid, process.create_time()] for name, process in self._processes.items()}
        state = {"home": str(self._data_directory), "processes": processes}
        (self._state_directory / _STATE_FILE).write_text(json.dumps(state))

    def _retry_until_success(self, name: str, operation: Callable[[], object]) -> None:
        """Call `operation` until it does not raise. Exit with the service's log if the service dies or times out."""
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while self._processes[name].poll() is None and time.monotonic() < deadline:
            with suppress(Exception):
                operation()
                return
            time.sleep(0.3)
        log_tail = self._get_log_path(name).read_text(errors="replace")[-3000:]
        sys.exit(f"{name} did not start:\n{log_tail}")

    def _wait_for_port(self, name: str, port: int) -> None:
        self._retry_until_success(name, lambda: socket.create_connection((HOST, port), 1).close())

    def _wait_for_log_message(self, name: str, message: str) -> None:
        self._retry_until_success(name, lambda: self._get_log_path(name).read_text().index(message))

    def _get_log_path(self, name: str) -> Path:
        return self._state_directory / f"{name}.log"

    def _ensure_directory(self, name: str) -> Path:
        directory = self._data_directory / name
        directory.mkdir(0o700, exist_ok=True)
        return directory

    def _allocate_port(self) -> int:
        """Return a free port below the ephemeral range, so that no connection takes it before the service binds it."""
        while True:
            port = 24_000 + secrets.randbelow(8000)
            if port in self._allocated_ports:
                continue
            with suppress(OSError), socket.socket() as listener:
                listener.bind((HOST, port))
                self._allocated_ports.add(port)
                return port


def _count_cpus_per_node() -> int:
    return max(1, (os.cpu_count() or 1) // 2)


def find_processes(state_directory: Path) -> dict[str, list[psutil.Process]]:
    """Return the process of each running service, then its descendants. The creation time detects a reused PID."""
    state_path = state_directory / _STATE_FILE
    if not state_path.exists():
        return {}
    process_trees = {}
    for name, (pid, created_at) in json.loads(state_path.read_text())["processes"].items():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if abs(process.create_time() - created_at) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                process_trees[name] = [process, *process.children(recursive=True)]
    return process_trees


def start_cluster(state_directory: Path, tools_directory: Path) -> None:
    if find_processes(state_directory):
        sys.exit("The cluster is already running. Stop it with: make cluster-stop")
    stop_cluster(state_directory)
    state_directory.mkdir(parents=True, exist_ok=True)
    state_directory.chmod(0o700)
    try:
        Cluster(state_directory.resolve(), tools_directory.resolve() / "bin").start()
    except BaseException:
        stop_cluster(state_directory)
        raise


@contextmanager
def run_postgres(state_directory: Path, tools_directory: Path) -> Iterator[PostgresUris]:
    """Run only PostgreSQL for the block, which starts in seconds."""
    state_directory.mkdir(parents=True, exist_ok=True)
    try:
        yield Cluster(state_directory.resolve(), tools_directory.resolve() / "bin").start_postgres_only()
    finally:
        stop_cluster(state_directory)


def stop_cluster(state_directory: Path) -> None:
    process_trees = find_processes(state_directory)
    with suppress(KeyError, psutil.Error):  # PostgreSQL leaks its shared memory on SIGKILL
        process_trees["postgres"][0].send_signal(signal.SIGQUIT)
        time.sleep(0.3)
    for process_tree in process_trees.values():
        for process in process_tree:
            with suppress(psutil.Error):
                process.kill()
    state_path = state_directory / _STATE_FILE
    if state_path.exists():
        shutil.rmtree(json.loads(state_path.read_text())["home"], ignore_errors=True)
    for name in _STATE_FILE, _ENVIRONMENT_FILE:
        (state_directory / name).unlink(missing_ok=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("--state", type=Path, default=Path("build/cluster"), help="directory for logs and settings")
    parser.add_argument(
        "--tools", type=Path, default=Path("build/tools"), help="directory that contains bin/weed and bin/postgres"
    )
    arguments = parser.parse_args()
    if arguments.action == "stop":
        stop_cluster(arguments.state)
    else:
        start_cluster(arguments.state, arguments.tools)
        print(f"The cluster is running. To use it: source {arguments.state / _ENVIRONMENT_FILE}")
