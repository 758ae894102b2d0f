"""The algorithms of Lexloom. They take arrays and strings, and depend on no store or engine."""

import os

# Each library reads its variable at import time, so the defaults must be set first.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
