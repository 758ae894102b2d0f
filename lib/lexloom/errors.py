"""User-facing errors, which commands print without a traceback."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from string.templatelib import Template, convert
from typing import Any, NamedTuple, Self

# The top-level modules that each extra of pyproject.toml adds. `jobs` includes `serve`.
MODULES_BY_EXTRA = {
    "serve": ("huggingface_hub", "pandas", "safetensors", "sentence_transformers", "torch", "transformers"),
    "jobs": (
        *("fsspec", "gensim", "jinja2", "joblib", "PIL", "plotly", "psutil", "py4j", "pyspark", "ray"),
        *("prometheus_client", "ripser", "ruamel", "selectolax", "sklearn", "stop_words"),
    ),
    "pgvector": ("pgvector", "psycopg"),
    "lancedb": ("lancedb",),
}


class Setting(NamedTuple):
    """A reference to a setting in a message, as in `t"Check {Setting('corpus.unit')}."`."""

    text: str  # the wording for a pipeline file, normally the dotted key
    option_text: str | None = None  # the wording for a command's options, if it is not just the option's name


type Message = str | Template


class StructuredError(Exception):
    """An error that stores `Setting` references separately from the text, so that a command can show option names."""

    def __init__(self, message: Message) -> None:
        self.parts = list(_iter_parts(message))
        super().__init__("".join(part if isinstance(part, str) else part.text for part in self.parts))

    def format_with_options(self, options: Mapping[str, str]) -> str:
        """Return the message for a command. `options` maps dotted keys to option names."""

        def format_setting(setting: Setting) -> str:
            return options.get(setting.text, setting.text) if setting.option_text is None else setting.option_text

        return "".join(part if isinstance(part, str) else format_setting(part) for part in self.parts)


def _iter_parts(message: Message) -> Iterator[str | Setting]:
    """Flatten nested templates and StructuredErrors, preserving each `Setting`. Format other values as f-strings do."""
    for item in [message] if isinstance(message, str) else message:
        if isinstance(item, str):
            yield item
        elif isinstance(item.value, Setting):
            yield item.value
        elif isinstance(item.value, Template):
            yield from _iter_parts(item.value)
        elif isinstance(item.value, StructuredError):
            yield from item.value.parts
        else:
            yield format(convert(item.value, item.conversion), item.format_spec)


class LexloomError(Exception):
    """The base of Lexloom's errors. Raised directly for a failure that is not caused by input (exit status 1)."""


class InputError(StructuredError, LexloomError, ValueError):
    """A setting, file, word or reference is invalid (exit status 2).

    The attributes locate the error, and add nothing to the message.

    Attributes:
        setting: The key path of the invalid setting, such as `("corpus", "path")`, or an empty tuple.
        path: The invalid file, or None.
        line: The 1-based line number in `path` (the row number for Parquet), or None.
    """

    def __init__(
        self, message: Message, *, setting: Sequence[str] = (), path: object = None, line: int | None = None
    ) -> None:
        super().__init__(message)
        self.setting = tuple(setting)
        self.path = None if path is None else str(path)
        self.line = line

    @classmethod
    def from_setting(cls, keys: Sequence[str], message: Message) -> Self:
        """Return an error whose message starts with the dotted `keys`."""
        return cls(t"{Setting('.'.join(keys))}: {message}" if keys else message, setting=keys)

    @classmethod
    def from_dict(cls, serialized: Mapping[str, Any]) -> Self:
        message = t""
        for part in serialized["parts"]:
            message += t"{part if isinstance(part, str) else Setting(*part)}"
        return cls(message, setting=serialized["setting"], path=serialized["path"], line=serialized["line"])

    def to_dict(self) -> dict[str, Any]:
        """Return the message and the fields as JSON-serializable values."""
        return {"parts": self.parts, "setting": self.setting, "path": self.path, "line": self.line}


class ParseError(StructuredError):
    """A malformed line. `translate_file_errors` converts it to an InputError that names the file."""

    def __init__(self, line: int, message: Message) -> None:
        super().__init__(message)
        self.line = line


def format_suggestion(invalid_name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest valid name, or lists the first 20 if none is close."""
    choices = list(valid_names)
    if matches := get_close_matches(invalid_name, choices, n=1, cutoff=0.5):
        return f"Did you mean {matches[0]!r}?"
    return f"Valid names: {', '.join(choices[:20]) or 'none'}."


def describe_missing_package(error: ModuleNotFoundError) -> str:
    """Return a message that names the missing module, and the extra that installs it if there is one."""
    module = (error.name or "").partition(".")[0]
    for extra, modules in MODULES_BY_EXTRA.items():
        if module in modules:
            return f'{module} is not installed. It comes with the {extra} extra. In a clone: pip install ".[{extra}]"'
    return f"A required package is not installed: {error}"


@contextmanager
def translate_missing_package() -> Iterator[None]:
    """Convert a ModuleNotFoundError to a LexloomError that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise LexloomError(describe_missing_package(error)) from error


@contextmanager
def translate_file_errors(path: object) -> Iterator[None]:
    """Convert the errors from reading a user-provided file to an InputError that names `path`."""
    try:
        yield
    except ParseError as error:
        raise InputError(t"{path}, line {error.line}: {error}.", path=path, line=error.line) from error
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Convert it to UTF-8.", path=path) from error
    except InputError:
        raise
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}", path=path) from error
