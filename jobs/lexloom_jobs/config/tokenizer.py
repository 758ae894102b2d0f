"""The `tokenizer` section of a pipeline file."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, Field, field_validator

from lexloom.text.phrases import PhraseSettings
from lexloom.text.tokenizer import Tokenizer, WordSettings, check_term


class TokenizerSettings(WordSettings):
    """A step tokenizes with the result of `CorpusSteps.tokenizer`, which also has the file's terms and the phrases."""

    terms: tuple[Annotated[str, AfterValidator(check_term)], ...] = ()
    terms_file: str | None = Field(None, min_length=1)
    phrases: PhraseSettings | None = None

    @field_validator("phrases", mode="before")
    @classmethod
    def _convert_switch(cls, phrases: Any) -> Any:
        return ({} if phrases else None) if isinstance(phrases, bool) else phrases

    def create_tokenizer(self, file_terms: Sequence[str]) -> Tokenizer:
        values = self.model_dump(include=set(WordSettings.model_fields))
        return Tokenizer.model_validate(values | {"terms": tuple(dict.fromkeys([*self.terms, *file_terms]))})
