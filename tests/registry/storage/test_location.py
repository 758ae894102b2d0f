import pytest

from lexloom.errors import InputError
from lexloom_registry.storage.factory import parse_location


@pytest.mark.engine
def test_missing_bucket_raises_input_error(bucket):
    with pytest.raises(InputError, match="NoSuchBucket"):
        list(parse_location("s3://no-such-bucket/x").walk(bool))


def test_unsupported_scheme_raises_input_error():
    with pytest.raises(InputError, match="not gs://"):
        parse_location("gs://bucket/x")


@pytest.mark.parametrize("root", ["local", pytest.param("s3", marks=pytest.mark.engine)], indirect=True)
def test_copy_replaces_the_target_and_outlives_its_source(root):
    (root / "a b/source").write(b"new")
    (root / "shared/target").write(b"old")
    (root / "shared/target").copy_from(root / "a b/source")
    (root / "a b").remove_tree()
    assert (root / "shared/target").read() == b"new"
