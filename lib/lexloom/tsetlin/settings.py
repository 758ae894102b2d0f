"""The settings of one ensemble member of a classifier."""

from collections import defaultdict
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lexloom.settings import StrictSettings
from lexloom.tsetlin.clause_bank import LiteralKind

_COMMON_DEFAULTS = {"features": 20_000, "clauses": 1000, "specificity": 1.0, "literals": "absent", "window": 0}
_DEFAULTS_BY_INPUT: dict[str, dict[str, Any]] = {
    "words": {"window": 1},
    "joint": {"window": 3},
    "hypervectors": {"features": 5000, "bits": 8192},
    "bayes": {},
    "windows": {"features": 1000, "specificity": 20.0, "literals": "present", "max_literals": 2, "window": 2},
    "tokens": {"features": 2000, "clauses": 16, "specificity": 3.0, "literals": "both", "window": 2},
}
_MARGIN_PER_CLAUSE = defaultdict(lambda: 10, windows=2)
_INPUTS_BY_KEY = {
    "space": ("hypervectors", "windows", "bayes"),
    "bits": ("hypervectors", "windows"),
    "ones": ("hypervectors", "windows"),
    "positions": ("bayes",),
    "window": ("words", "joint", "windows", "tokens"),
}


class MemberSettings(StrictSettings):
    """None selects the default for `input`."""

    input: Literal["words", "joint", "hypervectors", "bayes", "windows", "tokens"] = "words"
    space: str | None = None
    features: int | None = Field(None, ge=1, le=200_000)
    window: int | None = Field(None, ge=0, le=10)
    bits: int | None = Field(None, ge=8, le=200_000)
    ones: int = Field(2, ge=1, le=8)
    positions: bool | None = None
    clauses: int | None = Field(None, ge=2, le=100_000)
    margin: int | None = Field(None, ge=1, le=1_000_000)
    specificity: float | None = Field(None, ge=1, le=100)
    literals: LiteralKind | None = None
    max_literals: int | None = Field(None, ge=1, le=400_000)
    epochs: int | None = Field(None, ge=1, le=1000)

    def apply_defaults(self) -> Any:
        """Return a copy in which the defaults for `input` replace None."""
        space_defaults = {"bits": _DEFAULTS_BY_INPUT["hypervectors"]["bits"]} if self.space else {}
        overrides = self.model_dump(exclude_none=True)
        values: dict[str, Any] = _COMMON_DEFAULTS | space_defaults | _DEFAULTS_BY_INPUT[self.input] | overrides
        return self.model_copy(update={"margin": _MARGIN_PER_CLAUSE[self.input] * values["clauses"]} | values)

    def validate_input_options(self) -> None:
        self.reject_unused_keys("input", _INPUTS_BY_KEY)
        if self.input == "bayes" and not self.space:
            raise ValueError("the input bayes requires `space`, the name of a bayes space")
        if self.window == 0 and self.input != "words":
            raise ValueError(f"the input {self.input} requires a window of at least 1, got 0")


class EnsembleSettings(MemberSettings):
    """The inherited keys are the defaults for `members`. If `members` is empty, they define a single member."""

    members: list[MemberSettings] = Field([], max_length=32)

    @model_validator(mode="after")
    def _validate_members(self) -> Self:
        for member in self.resolve_members():
            member.validate_input_options()
        return self

    def resolve_members(self) -> list[MemberSettings]:
        defaults = self.model_dump(include=set(MemberSettings.model_fields))
        members = self.members or [MemberSettings()]
        return [MemberSettings(**defaults | member.model_dump(exclude_unset=True)) for member in members]
