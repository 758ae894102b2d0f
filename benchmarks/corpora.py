"""Tokenized corpora for the benchmarks, read from directories of zstd JSON Lines."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from measure import get_data_directory

from lexloom.text.blocks import TokenBlock
from lexloom.text.compiled_tokenizer import tokenize_compiled
from lexloom.text.tokenizer import Tokenizer

FIXED_WORD_COUNT = 1000  # the most frequent words are not permuted


def sample_passages(directory: Path, count: int, word_counts: Sequence[int]) -> list[str]:
    """Return `count` distinct passages, each of a length drawn from `word_counts`."""
    rng, passages = np.random.default_rng(0), {}
    for text in iter_texts(directory):
        words, start = text.split(), 0
        while len(passages) < count and (stop := start + rng.choice(word_counts)) <= len(words):
            passages[" ".join(words[start:stop])], start = None, stop
        if len(passages) == count:
            return list(passages)
    raise ValueError(f"{directory} has too little text for {count:,} passages.")


def read_records(file: Path) -> Iterator[dict]:
    return map(json.loads, pa.input_stream(file).read().splitlines())


def iter_texts(directory: Path) -> Iterator[str]:
    return (
        text
        for file in sorted(directory.glob("*.jsonl.zst"))
        for record in read_records(file)
        if (text := record["text"])
    )


def load_imdb() -> dict[str, tuple[list[str], list[str]]]:
    """Return the texts and labels of the training and test splits."""
    splits = {
        split: list(read_records(get_data_directory("imdb") / f"{split}.jsonl.zst")) for split in ("train", "test")
    }
    return {
        split: ([record["text"] for record in records], [str(record["label"]) for record in records])
        for split, records in splits.items()
    }


def load_reuters(split: str | None = None) -> tuple[list[str], list[str]]:
    """Return the stories with one label and a text: those of one ModApte `split`, or all."""
    stories = read_records(get_data_directory("reuters") / "stories.jsonl.zst")
    selected = [
        story for story in stories if len(story["topics"]) == 1 and story["text"] and split in (None, story["modapte"])
    ]
    return [f"{story['title']}.\n{story['text']}" for story in selected], [story["topics"][0] for story in selected]


class SyntheticCorpus:
    """Writes copies of a corpus as text with one document a line and single spaces between words.

    Copy 0 is the real text. The others are synthetic: each permutes the words within bands of ranks
    [r, 2r), so frequencies stay natural while distinct pairs keep growing, which plain copies would not.
    """

    def __init__(self, directory: Path) -> None:
        words, block = tokenize_compiled(list(iter_texts(directory)), Tokenizer())
        order = np.argsort(-np.bincount(block.tokens), kind="stable")
        self._words = pa.array(words, pa.large_string()).take(order)
        self.block: TokenBlock = block.remap_ids(np.argsort(order).astype(np.uint32))

    def append_copy(self, path: Path, copy: int, tokens: int | None = None) -> int:
        """Append the documents of one copy that fit in `tokens`, and return the number of tokens written."""
        offsets = self.block.offsets[self.block.offsets <= (tokens or np.inf)]
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            for texts in self.iter_copy_texts(copy, offsets):
                file.write("\n".join([*texts.to_pylist(), ""]).encode())
        return int(offsets[-1])

    def iter_copy_texts(self, copy: int, offsets: np.ndarray) -> Iterator[pa.Array]:
        """Yield batches of the texts of one copy, which is split at these token offsets."""
        permutation, rng, start = np.arange(len(self._words)), np.random.default_rng(copy), FIXED_WORD_COUNT
        while copy and start < len(permutation):
            rng.shuffle(permutation[start : 2 * start])
            start *= 2
        for batch_start in range(0, len(offsets) - 1, 2000):
            batch_offsets = offsets[batch_start : batch_start + 2001]
            words = self._words.take(permutation[self.block.tokens[batch_offsets[0] : batch_offsets[-1]]])
            word_lists = pa.LargeListArray.from_arrays(batch_offsets - batch_offsets[0], words)
            yield pc.binary_join(word_lists, pa.scalar(" ", words.type))

    def get_or_create_file(self, millions: int | None, directory: Path) -> Path:
        """Return a file of about `millions` million tokens, or of the real text for None. It is written only once."""
        if not (path := directory / f"{millions or 'real'}" / "text.txt").exists():
            tokens_per_copy, temporary_path = len(self.block.tokens), path.with_name(".unfinished")
            tokens = millions * 10**6 if millions else tokens_per_copy
            temporary_path.unlink(missing_ok=True)
            for copy in range(-(-tokens // tokens_per_copy)):
                self.append_copy(temporary_path, copy, tokens - copy * tokens_per_copy)
            temporary_path.rename(path)
        return path
