"""The settings of `compose`."""

from pydantic import Field

from lexloom.settings import StrictSettings
from lexloom.topics.collocations import CollocationFinder

MIN_LINE_WORDS = 3
MAX_LINE_WORDS = 12


class GoalWeights(StrictSettings):
    """The weight of each goal in the fitness function."""

    coherence: float = Field(2.0, ge=0, le=1000)
    variety: float = Field(1.5, ge=0, le=1000)
    length: float = Field(0.5, ge=0, le=1000)
    reading: float = Field(0.5, ge=0, le=1000)
    grammar: float = Field(1.0, ge=0, le=1000)


class PoemSettings(StrictSettings):
    topic: int | None = Field(None, ge=0)
    threshold: float = Field(0.5, ge=0, le=1)
    lines: int = Field(12, ge=2, le=100)
    stanza: int = Field(4, ge=1, le=100)
    line_length: int = Field(6, ge=MIN_LINE_WORDS, le=MAX_LINE_WORDS)
    reading_level: float = Field(4.0, ge=0, le=20)
    goals: GoalWeights = GoalWeights()
    collocations: CollocationFinder = CollocationFinder(measure="pmi")
    seed: int = Field(0, ge=0, lt=2**63)
