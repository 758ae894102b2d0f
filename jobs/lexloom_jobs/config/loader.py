"""Reads a pipeline file."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError
from ruamel.yaml import YAML, MappingNode, Node, SequenceNode
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import YAMLError

from lexloom.errors import InputError
from lexloom.settings import convert_validation_error
from lexloom.text.files import read_text
from lexloom_jobs.config.pipeline import Pipeline

MAX_FILE_BYTES = 64 << 10
MAX_DEPTH = 20


def read_pipeline(path: Path) -> Pipeline:
    """Parse and validate the YAML file at `path`. Raise InputError with the setting and the line of the first error."""
    if path.is_dir():
        raise InputError(
            f"{path} is a directory, expected a pipeline file. To create one for a corpus, run `lexloom init`.",
            path=path,
        )
    text = read_text(path, MAX_FILE_BYTES)
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH
    try:
        settings = yaml.load(text)
    except MaxDepthExceededError as error:
        raise InputError(f"{path} is nested too deeply: the limit is {MAX_DEPTH} levels.", path=path) from error
    except (YAMLError, ValueError, TypeError) as error:
        raise _convert_yaml_error(error, path) from error
    try:
        return Pipeline.model_validate({} if settings is None else settings)
    except ValidationError as error:
        cause = convert_validation_error(error)
        line = _find_line(cause.setting, yaml.compose(text))
        message = t"{_format_location(path, line)}: {cause}"
        raise InputError(message, setting=cause.setting, path=path, line=line) from error


def _convert_yaml_error(error: Exception, path: Path) -> InputError:
    message = str(getattr(error, "problem", None) or error).splitlines()[0][:200]
    if "alias" in message:
        message += ". Quote a value that starts with *"
    position = getattr(error, "problem_mark", None)
    line = position.line + 1 if position else None
    return InputError(f"{_format_location(path, line)}: invalid YAML: {message}.", path=path, line=line)


def _format_location(path: Path, line: int | None) -> str:
    return str(path) if line is None else f"{path}, line {line}"


def _find_line(keys: Sequence[str], node: Node | None) -> int | None:
    """Return the line, from 1, of the last of the nested `keys` that the file has."""
    if not keys:
        return None
    children = []
    if isinstance(node, MappingNode):
        children = [(str(key.value), key, value) for key, value in node.value if key.id == "scalar"]
    elif isinstance(node, SequenceNode):
        children = [(str(index), item, item) for index, item in enumerate(node.value)]
    for name, key_node, value_node in children:
        if name == keys[0]:
            return _find_line(keys[1:], value_node) or key_node.start_mark.line + 1
    return None
