"""What the adapter assumes of Ray's private API. No test here starts Ray."""

import inspect
import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest

RAY_NODE_SCRIPT = Path(__file__).parents[3] / "infra" / "ray_node.py"


@pytest.fixture
def start_api_server(ray_engine, monkeypatch):
    """A replacement for Ray's entry points, which makes the call that a head node makes. `ray.shutdown` is a no-op."""
    from ray._private.node import Node

    monkeypatch.setattr("ray.shutdown", lambda: None)
    # The unpatched method would raise AttributeError on this node, before it starts a process.
    return mock.Mock(
        side_effect=lambda *_, **__: Node.start_api_server(object(), include_dashboard=False, raise_on_failure=False)
    )


def find_ray_modules(text):
    """Return the modules that a local node can load whose source contains `text`."""
    root = Path(find_spec("ray").origin).parent
    packages = ("_private", "_common", "dashboard", "scripts", "util")
    paths = (path for package in packages for path in (root / package).rglob("*.py"))
    return {path.relative_to(root).as_posix() for path in paths if text.encode() in path.read_bytes()}


def test_ray_queries_cloud_provider_only_in_api_server():
    usage_library = "_common/usage/usage_lib.py"
    assert find_ray_modules("get_cloud_from_metadata_requests") == {usage_library}
    assert find_ray_modules("get_cluster_config_to_report") == {
        usage_library,
        "dashboard/modules/usage_stats/usage_stats_head.py",
    }


def test_ray_starts_api_server_only_through_node_method(ray_engine):
    from ray._private.node import Node

    assert find_ray_modules(".start_api_server(") <= {"_private/node.py", "dashboard/head.py"}  # a comment in the last
    launcher_call = "services.start_api_server("
    assert inspect.getsource(sys.modules[Node.__module__]).count(launcher_call) == 1
    assert launcher_call in inspect.getsource(Node.start_api_server)


def test_local_ray_disables_api_server_before_init(ray_engine, start_api_server, monkeypatch):
    monkeypatch.setattr("ray.init", start_api_server)
    with ray_engine.open_local_ray(1, 0, 1 << 30):
        start_api_server.assert_called_once()


def test_cluster_address_disables_api_server_before_init(ray_engine, start_api_server, monkeypatch):
    monkeypatch.setattr("ray.init", start_api_server)
    with ray_engine.open_remote_ray("local", 1, 0):
        start_api_server.assert_called_once()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from importing Ray's commands
def test_node_script_disables_api_server_before_start(start_api_server, monkeypatch):
    monkeypatch.setattr("ray.scripts.scripts.start", start_api_server)
    monkeypatch.setattr(sys, "argv", ["ray_node.py", "--head"])
    runpy.run_path(str(RAY_NODE_SCRIPT), run_name="__main__")
    start_api_server.assert_called_once_with(["--block", "--disable-usage-stats", "--head"])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_ray_start_reads_cluster_flag_from_constants(ray_engine):
    from ray.scripts import scripts

    assert "ray_constants.ENABLE_RAY_CLUSTER:" in inspect.getsource(scripts.start.callback)


def test_ray_init_accepts_temporary_directory(ray_engine):
    import ray

    assert re.search(r'kwargs\.pop\(\s*"_temp_dir"', inspect.getsource(ray.init))
