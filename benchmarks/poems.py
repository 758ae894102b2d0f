"""Fits the topics of a million Wikipedia sentences through `lexloom run`, then times poems and scores them.

The evaluation model is not used in the search: a text's coherence is the mean cosine of its lines.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from measure import get_data_directory, run_command, run_pipeline
from sentence_transformers import SentenceTransformer

from lexloom.poems.composing import compose, sentence_topics
from lexloom.poems.templates import Template
from lexloom_registry import load, pull

POEM_COUNT, LINE_COUNT = 30, 12


def print_coherence(space, model: SentenceTransformer) -> None:
    rng, is_candidate = np.random.default_rng(0), (space.source_spans[:, 3] >= 3) & (space.places[:, 3] <= 12)
    poems = [compose(space, seed=seed) for seed in range(POEM_COUNT)]

    def sample_lines(mask: np.ndarray) -> list[str]:
        return [space.sentences[row] for row in rng.choice(np.flatnonzero(mask), LINE_COUNT, replace=False)]

    for name, texts in {
        "poems": [poem.lines for poem in poems],
        "random lines of the same topic": [
            sample_lines(is_candidate & (space.mixtures[:, poem.topic] >= 0.5)) for poem in poems
        ],
        "random lines": [sample_lines(is_candidate) for _ in poems],
    }.items():
        vectors = (model.encode(lines, normalize_embeddings=True) for lines in texts)
        values = [(line_vectors @ line_vectors.T)[np.triu_indices(LINE_COUNT, 1)].mean() for line_vectors in vectors]
        print(f"  {name}: {np.mean(values):.3f} ± {np.std(values, ddof=1) / POEM_COUNT**0.5:.3f}")
    print(poems[0], flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="the directory to pull the space into")
    options, model = parser.parse_args(), SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    print("Generated text")
    print_coherence(sentence_topics(list(Template.read().documents(600))), model)
    spaces = {"topics": {"method": "topics", "unit": "sentence", "min_words": 3}}
    with tempfile.TemporaryDirectory() as temporary_name:
        store, output_directory = Path(temporary_name, "store"), options.output or Path(temporary_name, "pulled")
        pipeline = {"name": "bench", "corpus": {"path": str(get_data_directory("enwiki"))}, "spaces": spaces}
        measurement, space = run_pipeline(pipeline, Path(temporary_name))[0], load("bench-topics", store)
        print(f"{len(space.mixtures):,} sentences: {measurement.seconds:.0f} s, {measurement.peak_memory_gb:.1f} GB")
        print(f"  recall {space.training['recall']:.3f}, {len(space.training['curve'])} iterations")
        print(*(f"  {topic['share']:.0%} {' '.join(topic['words'][:8])}" for topic in space.topics), sep="\n")
        pull("bench-topics", output_directory, store)
        for label, source in ("registered", ["bench-topics", "--store", store]), ("pulled", [output_directory]):
            seconds = np.median([run_command("poem", *source, "--seed", seed)[0].seconds for seed in range(5)])
            print(f"  lexloom poem, {label}: {seconds:.2f} s")
        print_coherence(space, model)


if __name__ == "__main__":
    main()
