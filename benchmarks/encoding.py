"""`space.embed` against `SentenceTransformer.encode` in one process, on a GPU if there is one.

The baseline truncates a text at the model's limit, and so does Lexloom here. No text is repeated.
"""

import argparse
import timeit
from functools import partial

import numpy as np
import torch
from corpora import sample_passages
from measure import get_data_directory
from sentence_transformers import SentenceTransformer

from lexloom.arrays import normalize_rows
from lexloom.methods import sentence_transformer


def time_encoder(name: str, encode, texts: list[str], reference: np.ndarray) -> None:
    cosine = (normalize_rows(encode(texts).astype(np.float32)) * reference).sum(axis=1).min()
    seconds = min(timeit.repeat(partial(encode, texts), number=1, repeat=2))
    print(f"  {name}: {seconds:.2f} s, min cosine {cosine:.5f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--words", type=int, default=1_000_000, help="in each of the two corpora")
    options = parser.parse_args()
    space = sentence_transformer.train(sentence_transformer.Settings(model=options.model, long_texts="truncate"))
    baseline = SentenceTransformer(options.model)
    for kind, word_counts in ("short", range(8, 33)), ("long", range(120, 260)):
        texts = sample_passages(get_data_directory("enwiki"), int(options.words / np.mean(word_counts)), word_counts)
        print(f"{len(texts):,} {kind} texts on {baseline.device}")
        reference = normalize_rows(baseline.encode(texts, batch_size=256))
        time_encoder("Lexloom", partial(space.embed, precision="auto"), texts, reference)
        time_encoder("encode, by default", baseline.encode, texts, reference)
        if torch.cuda.is_available():
            float16_baseline = SentenceTransformer(options.model).half()
            for batch_size in 256, 1024:
                time_encoder(
                    f"encode in float16, batches of {batch_size}",
                    partial(float16_baseline.encode, batch_size=batch_size),
                    texts,
                    reference,
                )


if __name__ == "__main__":
    main()
