"""Epochs of a Tsetlin classifier on IMDB, against other libraries on the same features and settings."""

import argparse
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from corpora import load_imdb
from scipy.sparse import csr_matrix, save_npz
from tsetlin_baselines import CLAUSE_COUNT, MARGIN, SPECIFICITY

from lexloom.text.tokenized_texts import TokenizedTexts
from lexloom.text.tokenizer import Tokenizer
from lexloom.tsetlin.clause_bank import LiteralLayout, TsetlinMachine
from lexloom.tsetlin.inputs.ngrams import NgramEncoder
from lexloom.tsetlin.settings import MemberSettings
from lexloom.utils.threads import map_threads

FEATURE_COUNT = 10_000


def time_lexloom_epochs(literals: str, examples: dict, labels: dict, epochs: int) -> None:
    rngs, layout = [np.random.default_rng(label) for label in (0, 1)], LiteralLayout(FEATURE_COUNT, literals)
    machines = [TsetlinMachine(layout, CLAUSE_COUNT, margin=MARGIN, specificity=SPECIFICITY, rng=rng) for rng in rngs]

    def train_class(epoch: int, label: int) -> None:
        order = rngs[label].permutation(len(labels["train"]))
        machines[label].train_on_examples(
            examples["train"],
            order,
            labels["train"][order] == label,
            progress_range=(epoch / epochs, (epoch + 1) / epochs),
        )

    for epoch in range(epochs):
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        list(map_threads(partial(train_class, epoch), (0, 1)))
        seconds = f"{time.perf_counter() - start_time:.1f} s ({time.process_time() - start_cpu_time:.1f} core-seconds)"
        votes = [machine.bank.compute_votes(examples["test"], np.arange(len(labels["test"]))) for machine in machines]
        print(
            f"  Lexloom, {literals}: {seconds}, {np.mean(np.argmax(votes, axis=0) == labels['test']):.4f}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", help="an interpreter that has the baselines; tmu needs numpy 1")
    parser.add_argument("--baselines", nargs="+", default=["green_tsetlin", "tmu", "pytsetlinmachine"])
    parser.add_argument("--epochs", type=int, default=1)
    options, texts, labels = parser.parse_args(), {}, {}
    for split, (split_texts, label_names) in load_imdb().items():
        order = np.random.default_rng(0).permutation(len(split_texts))
        texts[split], labels[split] = (
            TokenizedTexts.from_texts([split_texts[index] for index in order], Tokenizer()),
            np.unique_inverse(label_names)[1][order],
        )
    encoder = NgramEncoder.fit(
        MemberSettings(features=FEATURE_COUNT).apply_defaults(), texts["train"], labels["train"], None, 0
    )[0]
    examples = {split: encoder.encode(split_texts).examples for split, split_texts in texts.items()}
    for literals in "absent", "both":
        time_lexloom_epochs(literals, examples, labels, options.epochs)
    with tempfile.TemporaryDirectory() as directory:
        for split, (features, row_offsets, _) in examples.items():
            save_npz(
                f"{directory}/{split}.npz",
                csr_matrix((np.ones(len(features)), features, row_offsets), (len(row_offsets) - 1, FEATURE_COUNT)),
                compressed=False,
            )
            np.save(f"{directory}/{split}.npy", labels[split])
        for baseline in options.baselines if options.python else ():
            subprocess.run(
                [
                    options.python,
                    Path(__file__).with_name("tsetlin_baselines.py"),
                    baseline,
                    directory,
                    str(options.epochs),
                ]
            )


if __name__ == "__main__":
    main()
