"""Nightly runs on a Wikipedia that grows by 5% per run and ends at `--millions`, then three corrupted corpora."""

import argparse
import codecs
import json
import random
import tempfile
from pathlib import Path

import numpy as np
from corpora import iter_texts
from measure import get_data_directory

from lexloom_jobs.job import run
from lexloom_registry import load, pull, resolve

EVALUATED_WORD_COUNT = 10_000
CORRUPTIONS = {
    "truncated": lambda texts: texts[: len(texts) // 2],
    "shuffled": lambda texts: [" ".join(random.Random(0).sample(words := text.split(), len(words))) for text in texts],
    "enciphered": lambda texts: [codecs.encode(text, "rot13") for text in texts],
}


def compute_top1_recall(old: str, new: str, store: Path) -> float:
    """Return the fraction of old vectors whose nearest new vector is the same word. A dropped word is a miss."""
    before, after = load(old, store), load(new, store)
    nearest = after.nearest(before.vectors[:EVALUATED_WORD_COUNT], 1)
    return float(np.mean([neighbors[0][0] == word for neighbors, word in zip(nearest, before.words, strict=False)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--millions", type=float, default=10, help="of words, in the last run")
    parser.add_argument("--vocabulary", type=int, default=20_000)
    parser.add_argument("--space", type=json.loads, default={"method": "svd", "dim": 100}, help="as JSON")
    parser.add_argument("--skip-corruptions", action="store_true")
    parser.add_argument("--output", type=Path, help="the directory to pull the last champion into")
    options = parser.parse_args()
    texts = [" ".join(text.split()) for text in iter_texts(get_data_directory("enwiki"))]
    random.Random(0).shuffle(texts)
    cumulative_words = np.cumsum([text.count(" ") + 1 for text in texts])
    ends = (
        cumulative_words.searchsorted(
            min(cumulative_words[-1], options.millions * 1e6) / 1.05 ** np.arange(options.runs, -1, -1)
        )
        + 1
    )
    with tempfile.TemporaryDirectory() as temporary_name:
        work_directory, store = Path(temporary_name), Path(temporary_name, "store")
        (work_directory / "corpus").mkdir()

        def run_and_print(title: str, corpus: str) -> None:
            settings = {"corpus": {"path": corpus}, "cooccurrence": {"vocabulary": options.vocabulary}}
            (work_directory / "pipeline.yaml").write_text(
                json.dumps({"name": "bench", "spaces": {"words": options.space}} | settings)
            )
            result = run(work_directory / "pipeline.yaml", store, quiet=True)
            version = resolve(result["registered"]["words"], store)
            line = f"{title}: {result['corpus']['tokens']:,} tokens, id {version.compatibility}"
            metadata = version.artifact.metadata
            if version.number > 1:
                recalls = [
                    compute_top1_recall(f"bench-words/{old}", version.reference, store)
                    for old in (metadata["alignment"]["to"], 1)
                ]
                errors = [metadata["alignment"][target]["error"] for target in ("champion", "first")]
                line += ", recall {:.4f} (from the first {:.4f}), error {:.3f} ({:.3f})".format(*recalls, *errors)
                line += f", kept {metadata['changes']['kept']:.3f}, overlap {metadata['changes']['overlap']:.3f}"
            print(line, *result["held"].get("words", ()), sep="\n    not promoted: ", flush=True)

        for number, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
            (work_directory / "corpus" / f"{number:03}.txt").write_text("\n".join(texts[start:stop]))
            run_and_print(f"Run {number}", "corpus")
        if options.output:
            pull("bench-words", options.output, store)
        for title, corrupt in {} if options.skip_corruptions else CORRUPTIONS.items():
            (work_directory / f"{title}.txt").write_text("\n".join(corrupt(texts[: ends[-1]])))
            run_and_print(title, f"{title}.txt")


if __name__ == "__main__":
    main()
