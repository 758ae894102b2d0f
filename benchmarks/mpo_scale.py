"""The default `mpo` on a synthetic corpus, from files to a registered space, beside its `--dry-run` estimate."""

import argparse
import tempfile
from pathlib import Path

from corpora import SyntheticCorpus
from measure import get_data_directory, run_pipeline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, default=1000)
    parser.add_argument("--steps", type=int, help="instead of the default")
    parser.add_argument("--corpora", type=Path, help="a directory that caches the corpus")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        corpora_directory = (options.corpora or Path(name)).resolve()
        corpus = SyntheticCorpus(get_data_directory("enwiki")).get_or_create_file(options.millions, corpora_directory)
        space = {"method": "mpo"} | ({"steps": options.steps} if options.steps else {})
        pipeline = {"name": "bench", "corpus": {"path": str(corpus)}, "spaces": {"order": space}}
        _, estimate = run_pipeline(pipeline, Path(name), "--dry-run")
        measurement, result = run_pipeline(pipeline, Path(name))
    print(f"{result['corpus']['tokens']:,} tokens: {measurement.seconds:.0f} s, registered {result['registered']}")
    print("  ", *(f"{stage['name']} {stage['seconds']:.0f} s," for stage in result["stages"]))
    print(f"   memory {measurement.peak_memory_gb:.1f} GB, estimated {estimate['needs']['memory'] / 1e9:.1f}")


if __name__ == "__main__":
    main()
