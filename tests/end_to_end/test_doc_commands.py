"""Run the reference pages' commands verbatim, on small input files with the documented names."""

import csv
import json
import shutil
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from ruamel.yaml import YAML
from typer.testing import CliRunner

from lexloom.poems.templates import Template
from lexloom_jobs import job
from lexloom_jobs.cli import main
from tests.end_to_end.doc_pages import PAGES, extract_code_blocks, extract_commands
from tests.support import load_news_documents, write_pipeline

pytestmark = pytest.mark.long

# test_docs.py, test_sync.py and `make test-paper` run these, and test_object_storage.py covers the store on S3.
EXCLUDED_COMMANDS = [
    arguments for page in ("tutorial", "paper", "store") for arguments in extract_commands(f"docs/{page}.md")
]
EXCLUDED_COMMANDS += [*extract_commands("docs/pgvector.md"), *extract_commands("docs/sync.md")]
EXCLUDED_COMMANDS += extract_commands("docs/embeddings.md")[-3:]  # erasure, in test_incremental_embedding.py
EXCLUDED_COMMANDS += extract_commands("docs/changes.md")  # in test_changes.py
EXCLUDED_COMMANDS += extract_commands("docs/search.md")  # in test_search.py
OVERRIDES_BY_METHOD = {
    "mpo": {"dim": 4, "passes": 3},
    "mpo-graph": {"passes": 3},
    "bayes": {"dim": 8, "threshold": 0.0},
    "topics": {"iterations": 5},
    "tsetlin": {"dim": 8, "examples": 10},
    "tsetlin-classifier": {"clauses": 10, "epochs": 3},
}
REVIEW_LABELS = {"A dull plot.": "negative", "A fine plot.": "positive"}
QUERY_WORDS_TEXT = (
    "The woman and the man met a nurse, a pilot and a teacher. The red money left the bank by the new river. "
)


def write_input_files(models_directory):
    texts = [
        *(text[:700] for text in load_news_documents()[:20]),
        *Template.read().documents(20),
        3 * QUERY_WORDS_TEXT + "The prime minister went to the city.",
    ]
    reviews = [("text", "label")]
    # The reviews are distinct, since the gates reject a corpus of repeated texts.
    for text, (phrase, label) in zip(load_news_documents()[:10], cycle(REVIEW_LABELS.items())):
        reviews.append((f"{phrase} {text[:60]}", label))
    files = {
        "news/a.txt": "\n".join(texts),
        "edges.tsv": "a\tb\nb\tc\nc\ta",
        "mine.txt": "man woman pilot nurse",
        "ratings.csv": "bank,money,8\nbank,nurse,1\nriver,red,2",
        "faq.jsonl": "\n".join(
            json.dumps({"id": index, "question": text[:30], "text": text[30:]}) for index, text in enumerate(texts)
        ),
        "clicks.csv": "query,doc_id\nbush fires,0\nprime minister,40",
        "mine/a.txt": "Tide\nThe boat drifts.",
        **dict.fromkeys(("reader-1.csv", "reader-2.csv"), "1,human\n2,computer"),
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    with open("reviews.csv", "w") as file:
        csv.writer(file).writerows(reviews)
    Image.fromarray(np.random.default_rng(0).integers(256, size=(150, 150), dtype=np.uint8)).save("picture.gif")
    shutil.copytree(
        models_directory / "sbert", "sentence-transformers/all-MiniLM-L6-v2"
    )  # a directory takes precedence over the hub


def run_merged_pipeline(pages, extra_spaces, **sections):
    """Run the spaces of all the pages' pipeline files at a reduced size, on the last page's corpus."""
    pipelines = [YAML(typ="safe").load(*extract_code_blocks(f"docs/{page}.md", "yaml")) for page in pages]
    spaces = dict(extra_spaces)
    for pipeline in pipelines:
        for name, settings in pipeline["spaces"].items():
            spaces[name] = settings | OVERRIDES_BY_METHOD.get(settings["method"], {})
    path = write_pipeline(Path(), name=pipelines[-1]["name"], corpus=pipelines[-1]["corpus"], spaces=spaces, **sections)
    job.run(path, quiet=True)


def test_documented_commands_succeed(tiny_models, in_process_engines):
    write_input_files(tiny_models)
    run_merged_pipeline(["tsetlin"], {})
    spaces = {"words": {"method": "svd", "dim": 8}, "texts": {"method": "static", "dim": 8}}
    run_merged_pipeline(["embeddings", "mpo", "bayes", "topics"], spaces, embeddings={"docs": {"space": "texts"}})
    for page in PAGES:
        for arguments in extract_commands(page):
            if arguments not in EXCLUDED_COMMANDS:
                result = CliRunner().invoke(main.app, arguments, catch_exceptions=False)
                assert (result.exit_code, bool(result.stdout.strip())) == (0, True), (arguments, result.output)
