import pytest

# Runs a test with both values of the `root` fixture. Only S3 needs a server.
on_each_backend = pytest.mark.parametrize(
    "root", ["local", pytest.param("s3", marks=pytest.mark.engine)], indirect=True
)
