"""Whether more text or more rank helps: small `mpo` spaces of Wikipedia, with the same words and number of steps."""

import tempfile
from pathlib import Path

import numpy as np
from corpora import iter_texts
from measure import get_data_directory
from mpo_grammar import compute_pair_accuracy, link_files, sample_swapped_spans

from lexloom.methods import mpo
from lexloom.text.blocks import Vocabulary
from lexloom.text.compiled_tokenizer import tokenize_compiled
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import GroupTokenInput

SETTINGS = {"words": 8000, "dim": 64, "steps": 100}
TOKEN_COUNTS = 4_000_000, 16_000_000
SPAN_COUNT = 40_000


def measure_spaces(work_directory: Path) -> None:
    words, corpus = tokenize_compiled(list(iter_texts(work_directory / "train")), Tokenizer())
    ids = np.argsort(-np.bincount(corpus.tokens[: TOKEN_COUNTS[0]]), kind="stable")[: SETTINGS["words"]]
    pairs = None
    for token_count in TOKEN_COUNTS:
        block = corpus.slice_tokens(range(token_count))
        counts = np.bincount(block.tokens)
        ids = ids[np.argsort(-counts[ids], kind="stable")]
        vocabulary = Vocabulary([words[word_id] for word_id in ids], counts[ids])
        data = GroupTokenInput(lambda block=block: [(words, block)], token_count, vocabulary, Tokenizer())
        for rank in 2, None:
            space = mpo.train(mpo.Settings(**SETTINGS, rank=rank), data)
            pairs = pairs or sample_swapped_spans(space, work_directory / "test", SPAN_COUNT)
            accuracy = compute_pair_accuracy(lambda texts, space=space: space.score(list(map(" ".join, texts))), pairs)
            print(f"{token_count:,} tokens, rank {rank or 'by frequency'}: swaps {accuracy:.4f}", flush=True)


def main() -> None:
    files = sorted(get_data_directory("enwiki").glob("*.jsonl.zst"))
    with tempfile.TemporaryDirectory() as name:
        link_files(Path(name, "train"), files[:5])
        link_files(Path(name, "test"), files[-1:])
        measure_spaces(Path(name))


if __name__ == "__main__":
    main()
