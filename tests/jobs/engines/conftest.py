import importlib

import pytest


@pytest.fixture
def ray_engine():
    """The engine's module, which sets the variables that Ray reads on import."""
    return importlib.import_module("lexloom_jobs.engines.ray_engine")
