import pytest

from lexloom.errors import LexloomError
from lexloom_jobs.engines import ray_engine


def test_startup_timeout_raises_lexloom_error(monkeypatch):
    def raise_timeout(*arguments, **options):
        raise Exception("The current node timed out during startup.")

    monkeypatch.setattr(ray_engine, "initialize_ray", raise_timeout)
    with pytest.raises(LexloomError, match=r"Ray did not start: .* timed out"), ray_engine.open_local_ray(1, 0, 10**9):
        pass
