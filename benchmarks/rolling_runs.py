"""Nightly runs on a window of Reuters stories that moves forward, with degraded corpora among the ordinary ones.

It exits with 1 if an ordinary run is held or a degraded one is not. With `--gradual`, one fault grows from run to
run in place of the sudden ones, and it exits with 1 if no run is held.
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from itertools import batched, cycle
from pathlib import Path
from unittest.mock import patch

from corpora import read_records
from measure import get_data_directory

from lexloom_jobs.engines.manager import open_engines
from lexloom_jobs.job import run

FOREIGN_LANGUAGES = "de", "ru", "tr", "vi"


@cache
def load_foreign_texts() -> list[str]:
    files = [get_data_directory("xquad") / f"{language}.jsonl.zst" for language in FOREIGN_LANGUAGES]
    return [record["text"] for file in files for record in read_records(file)]


# Each fault has the fraction of the stories that it affects when it is sudden, and maps a text to another or to None.
FAULTS: dict[str, tuple[float, Callable[[str, random.Random], str | None]]] = {
    "truncated": (0.4, lambda text, rng: None),
    "error-pages": (
        0.4,
        lambda text, rng: f"503 Service Unavailable. Try again later. Request {rng.getrandbits(32):x}",
    ),
    "shuffled": (1.0, lambda text, rng: " ".join(rng.sample(words := text.split(), len(words)))),
    "foreign": (0.5, lambda text, rng: rng.choice(load_foreign_texts())),
    "empty": (0.4, lambda text, rng: ""),
}


def degrade_stories(stories: list[dict], fault: str, fraction: float) -> list[dict]:
    """A story that is affected at one fraction is affected in the same way at any higher one."""
    degraded = []
    for story in stories:
        rng = random.Random(story["id"])
        text = FAULTS[fault][1](story["text"], rng) if rng.random() < fraction else story["text"]
        if text is not None:
            degraded.append(story | {"text": text})
    return degraded


def write_corpus(directory: Path, stories: list[dict], stories_per_file: int) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    for file_stories in batched(stories, stories_per_file, strict=False):
        lines = (json.dumps({key: story[key] for key in ("id", "title", "text")}) for story in file_stories)
        (directory / f"{file_stories[0]['id']:05}.jsonl").write_text("\n".join(lines))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--window", type=int, default=2000, help="stories in each run")
    parser.add_argument("--step", type=int, default=200, help="stories that enter and leave between runs")
    parser.add_argument("--start", type=int, default=0, help="index of the first story")
    parser.add_argument("--fault-period", type=int, default=6, help="runs from one degraded corpus to the next")
    parser.add_argument("--gradual", choices=FAULTS, help="a fault that affects more stories in each run")
    parser.add_argument("--rate", type=float, default=0.03, help="the fraction of stories that --gradual adds")
    parser.add_argument("--vocabulary", type=int, default=3000)
    parser.add_argument("--dim", type=int, default=50)
    parser.add_argument("--on-incompatible", choices=("hold", "promote"), default="promote")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    records = read_records(get_data_directory("reuters") / "stories.jsonl.zst")
    stories = [story for story in records if story["text"] and story["title"]][options.start :]
    if (options.runs - 1) * options.step + options.window > len(stories):
        sys.exit(f"--runs, --step and --window need more than the {len(stories):,} stories after --start.")
    pipeline = {
        "name": "reuters",
        "corpus": {"path": "corpus", "id_field": "id"},
        "cooccurrence": {"vocabulary": options.vocabulary},
        "spaces": {"words": {"method": "svd", "dim": options.dim, "pooling": "mean"}},
        "embeddings": {"docs": {"space": "words"}},
        "evaluations": {"titles": {"task": "retrieval", "query_field": "title", "documents": 500}},
        "gates": {"on_incompatible": options.on_incompatible},
        "resources": {"cores": 1},
    }
    sudden_faults, start_time = cycle(FAULTS), time.perf_counter()
    held_flags: dict[bool, list[bool]] = {False: [], True: []}  # by whether the corpus was degraded
    promoted_ids, ordinary_values = set(), defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as directory,
        open_engines(1) as engines,
        patch("lexloom_jobs.orchestration.run.open_engines", lambda *resources: nullcontext(engines)),
        patch.object(engines, "run_on_spark", lambda tasks: [task() for task in tasks]),  # they take milliseconds
    ):
        pipeline_path = Path(directory, "pipeline.yaml")
        pipeline_path.write_text(json.dumps(pipeline))
        for index in range(options.runs):
            window, fault, fraction = stories[index * options.step :][: options.window], None, 0.0
            if options.gradual and index:
                fault, fraction = options.gradual, min(1.0, index * options.rate)
            elif (index + 1) % options.fault_period == 0:
                fraction = FAULTS[fault := next(sudden_faults)][0]
            write_corpus(
                Path(directory, "corpus"), degrade_stories(window, fault, fraction) if fault else window, options.step
            )
            result = run(pipeline_path, Path(directory, "store"), quiet=True)

            held_flags[bool(fault)].append(
                len(result["held"]) == len(result["registered"]) if fault else bool(result["held"])
            )
            if not result["held"]:
                promoted_ids.add(result["compatibility"]["words"])
            for name, gates in result["gates"].items():
                for gate in gates if not fault else ():
                    ordinary_values[name, gate["gate"], gate["alias"] or "none"].append(gate["value"])
            print(
                f"Run {index + 1}, {f'{fraction:.0%} {fault}' if fault else 'ordinary'}: {result['outcome']}, "
                f"{result['corpus']['tokens']:,} tokens, id {result['compatibility']['words']}, "
                f"nDCG@10 {result['scores']['words']['titles']['value']:.3f}",
                *result["held"].get("words", ()),
                sep="\n    ",
                flush=True,
            )
            if options.gradual and result["held"]:
                break

    print("\nThe range of each gate's value in the ordinary runs:")
    for (name, gate, alias), values in sorted(ordinary_values.items()):
        print(f"  {name} {gate} against {alias}: {min(values):.3f} to {max(values):.3f}")
    for is_degraded, flags in held_flags.items():
        print(f"{'Degraded' if is_degraded else 'Ordinary'} runs held: {sum(flags)} of {len(flags)}")
    print(f"{len(promoted_ids)} compatibility ids were promoted. {time.perf_counter() - start_time:.0f} s in all.")
    is_caught = any(held_flags[True]) if options.gradual else all(held_flags[True])
    sys.exit(0 if is_caught and not any(held_flags[False]) else 1)


if __name__ == "__main__":
    main()
