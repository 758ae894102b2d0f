import json

import pytest

from lexloom.errors import LexloomError
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.manifest import Manifest


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format": 99, "files": "anything"}, "format version 99"),
        ({"files": {"../x": {"path": "x", "size": 0, "sha256": ""}}}, "inside the directory"),
        ({"files": {"x": {"path": "/etc/passwd", "size": 0, "sha256": ""}}}, "inside the directory"),
        ({"format": "one"}, "is corrupt"),
    ],
)
def test_invalid_manifest_is_rejected(tmp_path, overrides, message):
    fields = Manifest(kind="test", key="k").model_dump() | overrides
    (tmp_path / "manifest.json").write_text(json.dumps(fields))
    with pytest.raises(LexloomError, match=message):
        Artifact.find(parse_location(tmp_path))
