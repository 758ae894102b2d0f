"""The only module that uses Ray's private API. Every start of Ray goes through it.

Ray's API server queries cloud metadata addresses, even with the dashboard and usage statistics off. Lexloom does
not need that server, and no public setting disables it.
"""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ray
from ray._private import ray_constants
from ray._private.node import Node

from lexloom_jobs.engines.patching import replace_attribute


def initialize_ray(address: str, temporary_directory: Path | None = None, **options: Any) -> None:
    """Call `ray.init` with `options`. The API server is disabled for every `address`, since "local" starts a node."""
    if temporary_directory:
        options["_temp_dir"] = str(temporary_directory)
    with _disable_api_server():
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)


def run_node(arguments: Sequence[str]) -> None:
    """Run `ray start` with `arguments`, until the node stops."""
    from ray.scripts import scripts  # slow to import, and a driver does not need it

    # The only setting that keeps Ray on loopback also makes the command reject a second node.
    constants = SimpleNamespace(**vars(ray_constants) | {"ENABLE_RAY_CLUSTER": True})
    with _disable_api_server(), replace_attribute(scripts, "ray_constants", constants):
        scripts.start(["--block", "--disable-usage-stats", *arguments])


def _disable_api_server() -> AbstractContextManager[None]:
    return replace_attribute(Node, "start_api_server", lambda node, **options: None)
