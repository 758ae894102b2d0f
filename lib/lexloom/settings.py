"""The base classes of all settings, and the formatting of their validation errors."""

import io
import reprlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from lexloom.errors import InputError, format_suggestion


def _validate_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError("is not an encoding like utf-8, utf-16 or cp1252") from None
    return name


EncodingName = Annotated[str, AfterValidator(_validate_encoding)]
Pooling = Literal["weighted", "mean"]


class StrictSettings(BaseModel):
    """Immutable settings that reject unknown keys and values of the wrong type."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                context = {"key": str(key), "hint": format_suggestion(str(key), cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key. {hint}", context)
        return values

    def reject_unused_keys(self, setting: str, values_by_key: Mapping[str, Collection[str]]) -> None:
        """Raise ValueError if a key has a non-default value although the value of `setting` does not use that key.

        `values_by_key` maps each key to the values of `setting` that use it.
        """
        selected_value = getattr(self, setting)
        fields = type(self).model_fields
        for key, applicable_values in values_by_key.items():
            if selected_value not in applicable_values and getattr(self, key) != fields[key].default:
                raise ValueError(f"the {setting} {selected_value} does not take the key {key!r}")


def validate_settings[Model: BaseModel](model: type[Model], values: Mapping[str, Any]) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise convert_validation_error(error) from error


def convert_validation_error(error: ValidationError) -> InputError:
    """Return an error that describes the first invalid setting, after its dotted key."""
    details = error.errors(include_url=False)[0]
    keys = [str(key) for key in details["loc"] if key != "[key]"]
    message = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    # YAML aliases can expand a short file to a huge value, so the depth is limited.
    input_repr = reprlib.Repr(maxlevel=1).repr(details["input"])
    if details["type"] == "unknown_key":
        keys.append(details["ctx"]["key"])
    elif details["type"] == "missing":
        message = "this key is required"
    elif details["type"] in ("model_type", "dict_type"):
        message = f"expected keys with values, got {input_repr}"
    elif not isinstance(details["input"], dict):
        message += f", got {input_repr}"
        if details["type"] == "string_type" and isinstance(details["input"], int | float):
            message += ". Put it in quotes"
    cause, period = details.get("ctx", {}).get("error"), "" if message[-1] in ".?" else "."
    is_verbatim = isinstance(cause, InputError) and str(cause) == message  # then its `Setting` references survive
    input_error = InputError.from_setting(keys, t"{cause if is_verbatim else message}{period}")
    if isinstance(cause, InputError):
        input_error.setting += cause.setting  # a section's validator names a key relative to that section
    return input_error


@dataclass(frozen=True)
class Footprint:
    """The estimated memory and storage size of a space."""

    memory_bytes: float = 0  # during training, excluding the training input
    storage_bytes: float = 0


class MethodSettings(StrictSettings):
    """The base of each method's `Settings`: one entry under `spaces` in a pipeline file."""

    method: str

    def check_vocabulary(self, word_count: int) -> None:
        """Raise InputError if the method cannot train on a vocabulary of `word_count` words."""

    def check_dependencies(self, spaces: Mapping[str, MethodSettings]) -> None:
        """Raise InputError if a space that this one depends on is unsuitable. `spaces` has all of the pipeline's."""

    def get_dependency_names(self) -> list[str]:
        """Return the names of the spaces that `train` needs as input."""
        return []

    def estimate_footprint(self, word_count: int) -> Footprint:
        """Estimate the size of a space with a vocabulary of `word_count` words."""
        return Footprint()


class WordSpaceSettings(MethodSettings):
    """The base for a method whose `embed` pools word vectors. Its `train` ends with `WordSpace.with_pooling`."""

    # The dump enters the keys and recipes of versions, and those of format 1 have the plain mean.
    pooling: Pooling = Field("weighted", exclude_if=lambda pooling: pooling == "mean")

    def estimate_text_table_bytes(self, word_count: int, dim: int) -> int:
        return (2 * dim + 200) * word_count if self.pooling == "weighted" else 0
