"""From text to stored counts, at 100,000 words and window 5, against GloVe and Spark SQL.

Lexloom's time is that of a fresh process which starts Spark and runs the job's stages up to the counts.
"""

import argparse
import json
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow.dataset
from corpora import SyntheticCorpus
from measure import CommandMeasurement, get_data_directory, measure_command, measure_spark_baseline

VOCABULARY_SIZE, WINDOW = 100_000, 5


def measure_lexloom_counting(corpus: Path, store: Path) -> CommandMeasurement:
    pipeline = store.with_suffix(".yaml")
    settings = {
        "cooccurrence": {"vocabulary": VOCABULARY_SIZE, "window": WINDOW},
        "spaces": {"words": {"method": "svd"}},
    }
    pipeline.write_text(json.dumps({"name": "bench", "corpus": {"path": str(corpus)}, **settings}))
    return measure_command([sys.executable, Path(__file__).with_name("counting_job.py"), pipeline, store])


def measure_glove_counting(build_directory: Path, text: Path, work_directory: Path) -> CommandMeasurement:
    tools, text, words, counts = (
        shlex.quote(str(path)) for path in (build_directory, text, work_directory / "words", work_directory / "counts")
    )
    script = f"""set -e; exec 2>/dev/null; cd {shlex.quote(str(work_directory))}
        {tools}/vocab_count -max-vocab {VOCABULARY_SIZE} -min-count 1 -verbose 0 < {text} > {words}
        {tools}/cooccur -vocab-file {words} -window-size {WINDOW} -verbose 0 < {text} > {counts}"""
    measurement = measure_command(["bash", "-c", script])
    (work_directory / "counts").unlink()
    return measurement


def print_measurement(
    name: str, measurement: CommandMeasurement, lexloom_measurement: CommandMeasurement | None = None
) -> None:
    ratio = f"{measurement.seconds / lexloom_measurement.seconds:6.2f} times Lexloom's" if lexloom_measurement else ""
    print(
        f"  {name:<28}{measurement.seconds:7.1f} s {measurement.peak_memory_gb:5.1f} GB {ratio}",
        measurement.output.strip(),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--glove", type=Path, help="the directory with GloVe's built vocab_count and cooccur")
    parser.add_argument("--millions", type=int, nargs="*", default=[], help="also time synthetic corpora this large")
    parser.add_argument("--corpora", type=Path, help="a directory that caches the tokenized corpora")
    parser.add_argument("--synthetic-only", action="store_true", help="skip the real corpus")
    options = parser.parse_args()
    source = get_data_directory("enwiki")
    wikipedia = SyntheticCorpus(source)
    for millions in [None, *options.millions][options.synthetic_only :]:
        with tempfile.TemporaryDirectory() as temporary_name:
            work_directory = Path(temporary_name)
            text = wikipedia.get_or_create_file(millions, (options.corpora or work_directory).resolve())
            (corpus := work_directory / "corpus").mkdir()
            (corpus / text.name).symlink_to(text)
            print(f"{millions} million tokens, synthetic" if millions else "Wikipedia", flush=True)
            print_measurement(
                "Lexloom", lexloom_measurement := measure_lexloom_counting(corpus, work_directory / "store")
            )
            wikipedia.append_copy(corpus / "added.txt", copy=1000, tokens=(millions or 66) * 10**4)
            print_measurement(
                "Lexloom, after 1% new text",
                measure_lexloom_counting(corpus, work_directory / "store"),
                lexloom_measurement,
            )
            shutil.rmtree(work_directory / "store")
            if not millions:
                print_measurement(
                    "Lexloom, from JSON Lines",
                    measure_lexloom_counting(source, work_directory / "store"),
                    lexloom_measurement,
                )
                print_measurement(
                    "Spark SQL",
                    measure_spark_baseline("count", text, work_directory / "cells", VOCABULARY_SIZE, WINDOW),
                    lexloom_measurement,
                )
                print(f"    {pyarrow.dataset.dataset(work_directory / 'cells').count_rows():,} cells", flush=True)
            if options.glove:
                print_measurement(
                    "GloVe", measure_glove_counting(options.glove.resolve(), text, work_directory), lexloom_measurement
                )


if __name__ == "__main__":
    main()
