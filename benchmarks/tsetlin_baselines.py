"""Prints the seconds and accuracy of each epoch of a baseline Tsetlin machine, whose library must be installed."""

import sys
import time

import numpy as np
from scipy.sparse import load_npz

CLAUSE_COUNT, MARGIN, SPECIFICITY = 1000, 10_000, 1.0  # clauses for each class


def train_tmu(train, train_labels, test, test_labels):
    from tmu.models.classification.vanilla_classifier import TMClassifier

    return _iter_epochs(
        TMClassifier(CLAUSE_COUNT, MARGIN, SPECIFICITY, weighted_clauses=True, seed=1),
        train,
        train_labels,
        test,
        test_labels,
    )


def train_pytsetlinmachine(train, train_labels, test, test_labels):
    from pyTsetlinMachine.tm import MultiClassTsetlinMachine

    machine = MultiClassTsetlinMachine(CLAUSE_COUNT, MARGIN, SPECIFICITY, weighted_clauses=True)
    return _iter_epochs(machine, train, train_labels, test, test_labels, epochs=1, incremental=True)


def train_green_tsetlin(train, train_labels, test, test_labels):
    """Its classes share their clauses, so it has half as many in total. It reports its own training time."""
    import green_tsetlin

    machine = green_tsetlin.TsetlinMachine(
        train.shape[1], CLAUSE_COUNT, 2, SPECIFICITY, MARGIN, boost_true_positives=True
    )
    while True:
        trainer = green_tsetlin.Trainer(machine, n_jobs=2, n_epochs=1, seed=1, progress_bar=False)
        trainer.set_train_data(train, train_labels)
        trainer.set_eval_data(test, test_labels)
        results = trainer.train()
        yield results["train_time_of_epochs"][0], results["eval_log"][0]


def _iter_epochs(machine, train, train_labels, test, test_labels, **options):
    train = train.astype(np.uint32)
    while True:
        start_time = time.perf_counter()
        machine.fit(train, train_labels, **options)
        yield time.perf_counter() - start_time, np.mean(machine.predict(test.astype(np.uint32)) == test_labels)


if __name__ == "__main__":
    baseline, directory, epochs = sys.argv[1:]
    data = []
    for split in "train", "test":
        data += [
            load_npz(f"{directory}/{split}.npz").astype(np.uint8).toarray(),
            np.load(f"{directory}/{split}.npy").astype(np.uint32),
        ]
    for _, (seconds, accuracy) in zip(range(int(epochs)), globals()[f"train_{baseline}"](*data), strict=False):
        print(f"  {baseline}: {seconds:.1f} s, {accuracy:.4f}", flush=True)
