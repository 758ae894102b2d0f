"""Starts Spark's Python workers, without two overheads that dominate a short task.

Spark adds archives of pyspark to `sys.path`. A worker then compiles pyspark on every start, and rereads the index of
each archive before every task. And after every task, a full garbage collection traverses the objects of all imports.
"""

import gc
import sys
from typing import Any

from lexloom_jobs.engines.spark_adapter import run_worker_daemon

_frozen_module_count = 0


def _freeze_imports(phase: str, info: dict[str, Any]) -> None:
    """After a full collection that follows new imports, exclude the surviving objects from later collections."""
    global _frozen_module_count
    if (phase, info["generation"]) == ("stop", 2) and len(sys.modules) > _frozen_module_count:
        _frozen_module_count = len(sys.modules)
        gc.freeze()


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    sys.path_importer_cache.clear()
    gc.set_threshold(100_000)
    gc.callbacks.append(_freeze_imports)
    run_worker_daemon()
