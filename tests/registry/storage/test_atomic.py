import pytest

from lexloom_registry.storage.atomic import write_atomically


def write_file(path):
    path.write_text("new")


def write_directory(path):
    path.mkdir()
    (path / "file").write_text("new")


def test_target_is_replaced_only_when_block_ends(tmp_path):
    target = tmp_path / "target"
    target.write_text("old")
    with write_atomically(target) as temporary_path:
        write_file(temporary_path)
        assert target.read_text() == "old"
    assert target.read_text() == "new"
    assert list(tmp_path.iterdir()) == [target]


def test_directory_is_written_with_missing_parents(tmp_path):
    target = tmp_path / "parent" / "target"
    with write_atomically(target) as temporary_path:
        write_directory(temporary_path)
    assert (target / "file").read_text() == "new"


@pytest.mark.parametrize("write_output", [write_file, write_directory])
def test_failed_write_leaves_only_the_old_target(tmp_path, write_output):
    target = tmp_path / "target"
    target.write_text("old")
    with pytest.raises(OSError, match="disk full"), write_atomically(target) as temporary_path:
        write_output(temporary_path)
        raise OSError("disk full")
    assert target.read_text() == "old"
    assert list(tmp_path.iterdir()) == [target]
