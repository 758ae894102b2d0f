"""A topic model as a space. A text's vector is its distribution over the topics."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from lexloom.arrays import Array, compute_offsets, load_memory_mapped
from lexloom.spaces import ReportTable, SpaceDescription
from lexloom.spaces.texts import TextSpace
from lexloom.text.blocks import TokenBlock
from lexloom.text.stored_format import write_format_file
from lexloom.text.tokenized_texts import TokenizedTexts
from lexloom.text.tokenizer import Tokenizer
from lexloom.topics.model import TopicModel
from lexloom.topics.summaries import TopicSummary
from lexloom.topics.terms import StemVocabulary, TermVocabulary

_MAX_REPORT_TOPICS = 100


class Source(NamedTuple):
    """The location of a text in its document."""

    id: str  # of the document
    start: int  # a character offset into the NFC form of the document
    stop: int


@dataclass(frozen=True)
class Sentences:
    """The training sentences, as flat arrays that can be memory-mapped."""

    utf8_bytes: Array
    byte_offsets: Array
    stem_ids: Array
    stem_offsets: Array

    @classmethod
    def from_texts(cls, texts: Sequence[str], block: TokenBlock) -> Self:
        encoded = [" ".join(text.split()).encode() for text in texts]
        byte_offsets = compute_offsets(list(map(len, encoded)))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), byte_offsets, block.tokens, block.offsets)

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(
            utf8_bytes=arrays["characters"],
            byte_offsets=arrays["bounds"],
            stem_ids=arrays["stems"],
            stem_offsets=arrays["offsets"],
        )

    def to_arrays(self) -> dict[str, Array]:
        return {
            "characters": self.utf8_bytes,
            "bounds": self.byte_offsets,
            "stems": self.stem_ids,
            "offsets": self.stem_offsets,
        }

    @property
    def block(self) -> TokenBlock:
        return TokenBlock(self.stem_ids, self.stem_offsets)

    def __getitem__(self, row: int) -> str:
        return self.utf8_bytes[self.byte_offsets[row] : self.byte_offsets[row + 1]].tobytes().decode()


@dataclass(frozen=True, eq=False, repr=False)
class TopicSpace(TextSpace):
    """A topic model. `embed` returns topic distributions of shape (texts, dim), or zeros for a text with no term.

    Attributes:
        topics: A summary of each topic.
        mixtures: The topic distribution of each training text, of shape (texts, dim).
        training: `curve` is the objective at each iteration, and `recall` is the recall of the neighbor graph.
    """

    tokenizer: Tokenizer
    model: TopicModel
    topics: list[TopicSummary]
    mixtures: Array
    source_spans: Array  # as in `Passages`, but the first column indexes `ids`
    ids: list[str]
    training: dict[str, Any] = field(default_factory=dict)
    sentences: Sentences | None = None

    @classmethod
    def open(cls, directory: Path) -> Self:
        metadata = json.loads((directory / "topics.json").read_bytes())
        arrays = {name: load_memory_mapped(directory / f"{name}.npy") for name in metadata["arrays"]}
        stems = StemVocabulary.from_dict(metadata["stems"])
        terms = TermVocabulary(stems, arrays["idf"], arrays.get("bigrams"), arrays.get("contexts"))
        return cls(
            Tokenizer.from_stored(metadata["tokenizer"]),
            TopicModel(terms, metadata["second_order"], arrays["topics"], arrays.get("centres")),
            metadata["topics"],
            arrays["mixtures"],
            arrays["places"],
            json.loads((directory / "ids.json").read_bytes()),
            metadata["training"],
            Sentences.from_arrays(arrays) if "characters" in arrays else None,
        )

    def save(self, directory: Path) -> None:
        model, terms = self.model, self.model.terms
        optional_arrays = {
            "mixtures": self.mixtures,
            "places": self.source_spans,
            "topics": model.topics,
            "centres": model.centroids,
            "idf": terms.idf,
            "bigrams": terms.bigrams,
            "contexts": terms.context_vectors,
        }
        arrays = {name: array for name, array in optional_arrays.items() if array is not None}
        if self.sentences is not None:
            arrays |= self.sentences.to_arrays()
        for name, array in arrays.items():
            np.save(directory / f"{name}.npy", np.ascontiguousarray(array))
        metadata = {
            "tokenizer": self.tokenizer.to_stored(),
            "stems": terms.stems.to_dict(),
            "second_order": self.model.is_second_order,
            "arrays": list(arrays),
            "topics": self.topics,
            "training": self.training,
        }
        (directory / "topics.json").write_text(json.dumps(metadata))
        write_format_file(directory, [self.tokenizer])
        (directory / "ids.json").write_text(json.dumps(self.ids))

    @property
    def dim(self) -> int:
        return len(self.topics)

    def source(self, row: int) -> Source:
        """Return the document id and character span of the training text whose distribution is `mixtures[row]`.

        Raises:
            IndexError: `row` is out of range.
        """
        document, start, stop, _ = self.source_spans[row].tolist()
        return Source(self.ids[document], start, stop)

    def reorder_topics(self, order: Array) -> Self:
        topics = [self.topics[index] for index in order]
        return replace(self, model=self.model.reorder_topics(order), topics=topics, mixtures=self.mixtures[:, order])

    def describe(self) -> SpaceDescription:
        rows = [
            [
                str(index),
                f"{topic['share']:.1%}",
                ", ".join(topic["words"][:10]),
                ", ".join(topic["phrases"]),
                "\n".join(f"{excerpt['text']} ({excerpt['id']})" for excerpt in topic["typical"]),
            ]
            for index, topic in enumerate(self.topics[:_MAX_REPORT_TOPICS])
        ]
        title = f"Topics of {len(self.mixtures):,} texts"
        if (recall := self.training["recall"]) < 1:
            title += f" (the graph has {recall:.0%} of the true neighbours)"
        table = ReportTable(title=title, columns=["Topic", "Fraction", "Words", "Phrases", "Most typical"], rows=rows)
        coherence = float(np.mean([topic["coherence"] for topic in self.topics]))
        pair_count = 45 * self.dim  # coherence averages over the pairs of each topic's top 10 words
        description = SpaceDescription(
            exhibits=[table], scores={"coherence": {"value": coherence, "covered": pair_count, "total": pair_count}}
        )
        if self.training["curve"]:
            description["curve"] = {"training": self.training["curve"]}
        return description

    def _embed_batch(self, texts: Sequence[str]) -> Array:
        block = self.model.terms.stems.encode_texts(TokenizedTexts.from_texts(texts, self.tokenizer))
        return self.model.infer_mixtures(block)
