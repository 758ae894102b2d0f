import pytest

from lexloom.errors import InputError
from lexloom.poems.templates import Template
from tests.lib.poems.helpers import build_template

DOUBLING_RULES = [f"r{index}: {{r{index + 1}}}{{r{index + 1}}}" for index in range(40)]
INVALID_TEMPLATES = {
    "unconditional-recursion": ("document: a {document}", "document may not terminate"),
    "mutual-recursion": ("document: x | {a}\na: {b}\nb: y {a}", "rule a may not terminate"),
    "critical-branching": ("document: x | {document} {document}", "may not terminate"),
    "exponential-length": ("\n".join(["document: {r0}", *DOUBLING_RULES, "r40: ha"]), "limit"),
    "undefined-rule": ("document: {wrod}", "Did you mean 'word'"),
    "unclosed-brace": ("document: a {word", "line 1: braces"),
    "malformed-line": ("document: a\njust text", "line 2: expected"),
    "missing-start-rule": ("start: a", "no rule named document"),
}


def test_seed_determines_documents_for_any_count():
    template = Template.read()
    documents = list(template.documents(3))
    assert documents == list(Template.read().documents(150))[:3]
    assert documents != list(template.documents(3, seed=1))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_template_generates_exactly_its_language(tmp_path, encoding, newline):
    rules = "# comment\ndocument: {x} and {x}. é\n\nx: {word}\n  | old {kind}".replace("\n", newline)
    words = "sun\n[kind: sea]\ngull\n[kind: farm]\ncow; e\u0301lan".replace("\n", newline)
    themes = ["sun", "old gull"], ["sun", "old cow", "old élan"]
    expected = {f"{first.capitalize()} and {second}. É" for theme in themes for first in theme for second in theme}
    assert set(build_template(tmp_path, rules, words, encoding).documents(500)) == expected


@pytest.mark.parametrize(("rules", "message"), INVALID_TEMPLATES.values(), ids=INVALID_TEMPLATES)
def test_read_rejects_invalid_template(tmp_path, rules, message):
    with pytest.raises(InputError, match=message):
        build_template(tmp_path, rules)
