"""`ray start`, without Ray's API server, which queries cloud metadata addresses."""

import sys

from lexloom_jobs.engines.ray_adapter import run_node

if __name__ == "__main__":
    run_node(sys.argv[1:])
