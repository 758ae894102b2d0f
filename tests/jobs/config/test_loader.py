"""Parsing and validation of pipeline files."""

from pathlib import Path

import pytest

from lexloom.errors import InputError
from lexloom_jobs.config.loader import read_pipeline

PREAMBLE = "name: news\ncorpus: {path: a.txt}\n"

WITH_SPACE = PREAMBLE + "spaces: {words: {method: svd}}\n"

NESTED_ALIASES = "".join(f"  - &a{level + 1} [{', '.join([f'*a{level}'] * 9)}]\n" for level in range(12))


def parse_pipeline(text, encoding="utf-8"):
    Path("pipeline.yaml").write_text(text, encoding)
    return read_pipeline(Path("pipeline.yaml"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PREAMBLE + "spaces: {words: {method: svd, dimm: 3}}", "spaces.words.dimm: unknown key. Did you mean 'dim'?"),
        (WITH_SPACE + "coocurrence: {}", "coocurrence: unknown key. Did you mean 'cooccurrence'?"),
        (WITH_SPACE + "cooccurrence: {window: 0}", "cooccurrence.window: should be greater than or equal to 1, got 0"),
        (PREAMBLE + "spaces: {w: {method: svd, dim: true}}", "spaces.w.dim: should be a valid integer, got True"),
        (PREAMBLE + "spaces: {w: {method: svdd}}", "spaces.w: unknown method 'svdd'. Did you mean 'svd'?"),
        (PREAMBLE + "spaces: {w: svd}", "spaces.w: needs a method"),
        (PREAMBLE + "spaces: {w: {method: transformer}}", "spaces.w.model: this key is required"),
        (PREAMBLE + "spaces: {../w: {method: svd}}", "a name is up to 64 letters"),
        (PREAMBLE + "spaces: {study: {method: svd}}", "reserved for the study"),
        (
            PREAMBLE + "spaces:\n  w: {method: svd}\n  w: {method: word2vec}",
            "line 5: invalid YAML: found duplicate key",
        ),
        (WITH_SPACE + "study: {distances: {d: {metric: cosine, space: word}}}", "study.distances.d.space: no space"),
        (WITH_SPACE + "study: {distances: {d: {metric: bottleneck, space: words}}}", "needs the key 'homology'"),
        (WITH_SPACE + "study: {distances: {d: {metric: levenshtein, space: words}}}", "does not take the key 'space'"),
        ("name: n\ncorpus: {path: a, encoding: rot13}\nstudy: {}", "corpus.encoding: is not an encoding"),
        (
            WITH_SPACE + "cooccurrence: {vocabulary: 99}",
            "spaces.words: dim is 300, but the vocabulary has only 99 words",
        ),
        (PREAMBLE + "spaces: {t: {method: topics, algorithm: lda, starts: 2}}", "lda does not take the key 'starts'"),
        (PREAMBLE + "spaces: {t: {method: tsetlin-classifier, ones: 3}}", "words does not take the key 'ones'"),
        (PREAMBLE, "nothing to do"),
        ("", "name: this key is required"),
        ("- a", "expected keys with values"),
        ("name: [\n", "invalid YAML"),
        ("name: !!python/object/apply:os.getcwd []", "invalid YAML"),
        ("name: " + "[" * 2000, "nested too deeply"),
        ("name:\n  - &a0 x\n" + NESTED_ALIASES, "name: should be a valid string"),
        ("#" * 70_000, "larger than the limit of 65,536 bytes"),
    ],
    ids=lambda value: value[-40:],
)
def test_invalid_setting_gives_a_one_line_error(text, message):
    with pytest.raises(InputError) as raised:
        parse_pipeline(text)
    assert message in str(raised.value)
    assert "\n" not in str(raised.value) and len(str(raised.value)) < 400


@pytest.mark.parametrize(
    ("section", "line"),
    [
        ("  a.b:\n    method: svd\n    dimm: 3", 7),
        ("  a.b:\n    method: transformer", 5),
        ("  c:\n    method: tsetlin-classifier\n    members:\n      - {}\n      - input: x", 9),
        ("study:", 5),
        ("embeddings:\n  docs:\n    space: b", 7),
    ],
)
def test_error_message_starts_with_the_line_number(section, line):
    with pytest.raises(InputError, match=rf"^pipeline\.yaml, line {line}: "):
        parse_pipeline(PREAMBLE + "spaces:\n  a: {method: svd}\n" + section)


@pytest.mark.parametrize(
    ("section", "setting", "line"),
    [
        ("spaces:\n  words:\n    method: svd\n    dim: 0", ("spaces", "words", "dim"), 6),
        ("embeddings:\n  docs:\n    space: missing", ("embeddings", "docs", "space"), 5),
        ("study: {}\ncorpus.unit: line", ("corpus.unit",), 4),
    ],
)
def test_pipeline_error_has_setting_path_and_line(section, setting, line):
    path = Path("pipeline.yaml")
    path.write_text(f"name: news\ncorpus: {{path: a.txt}}\n{section}\n")
    with pytest.raises(InputError) as raised:
        read_pipeline(path)
    assert (raised.value.setting, raised.value.path, raised.value.line) == (setting, "pipeline.yaml", line)
    assert str(raised.value).startswith(f"pipeline.yaml, line {line}: {'.'.join(setting)}: ")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_crlf_and_byte_order_mark_are_accepted(encoding):
    assert parse_pipeline(WITH_SPACE.replace("\n", "\r\n"), encoding) == parse_pipeline(WITH_SPACE)


def test_study_without_distances_gets_the_defaults():
    assert list(parse_pipeline(WITH_SPACE + "study: {}").distances) == ["edit", "words-cosine", "words-h0", "words-h1"]
