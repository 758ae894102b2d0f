import pytest

from lexloom_registry.storage.store import strip_credentials


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("https://me:p@ss/w@host:5000/mlflow", "https://host:5000/mlflow"),
        ("postgresql://host/db?password=secret", "postgresql://host/db"),
        ("postgresql://db/ml?user=me&password=p@ss&sslmode=require", "postgresql://db/ml?sslmode=require"),
        ("me:secret@host:5000", "host:5000"),
        ("sqlite:////home/a@b/mlflow.db", "sqlite:////home/a@b/mlflow.db"),
    ],
)
def test_credentials_are_stripped_from_uri(uri, expected):
    assert strip_credentials(uri) == expected
