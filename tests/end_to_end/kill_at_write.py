"""`python kill_at_write.py N ARGUMENTS` runs the CLI, and kills it at its Nth durable write. With 0, it counts them."""

import atexit
import os
import signal
import sys
from pathlib import Path

from lexloom_jobs.cli.main import main
from lexloom_registry.storage.location import LocalLocation

os.environ["MLFLOW_LOGGING_LEVEL"] = "ERROR"

from mlflow import MlflowClient

WRITE_PREFIXES = {LocalLocation: ("write", "create", "move_from", "copy_from"), MlflowClient: ("create_", "set_")}
fatal_write_number, write_count = int(sys.argv.pop(1)), 0


def wrap_write(method):
    def write(self, *arguments, **options):
        global write_count
        write_count += "/leases/" not in getattr(self, "uri", "")
        if fatal_write_number and write_count == fatal_write_number:
            os.kill(os.getpid(), signal.SIGKILL)
        return method(self, *arguments, **options)

    return write


for writer_class, prefixes in WRITE_PREFIXES.items():
    for name in [name for name in vars(writer_class) if name.startswith(prefixes)]:
        setattr(writer_class, name, wrap_write(getattr(writer_class, name)))
atexit.register(lambda: Path("write_count.txt").write_text(str(write_count)))
main()
