import re
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from lexloom.errors import InputError
from lexloom.poems.composing import compose, sentence_topics
from lexloom.poems.settings import PoemSettings
from lexloom.poems.templates import Template
from tests.lib.poems.helpers import build_template
from tests.support import tokenize_reference

CUSTOM_OPTIONS = {"lines": 7, "stanza": 3, "topic": 2, "collocations": {"size": 3, "gap": 1}}


@pytest.fixture(scope="module")
def documents():
    return list(Template.read().documents(150))


@pytest.fixture(scope="module")
def space(documents):
    return sentence_topics(documents, dim=7)


@pytest.fixture(scope="module", params=[{}, CUSTOM_OPTIONS], ids=["default", "custom"])
def options(request):
    return request.param


@pytest.fixture(scope="module")
def poem(space, options):
    return compose(space, **options)


def test_seed_determines_poem(poem, space, options):
    assert compose(space, **options) == poem
    assert compose(space, **options, seed=1) != poem


def test_poem_has_requested_line_count_and_stanza_size(poem, options):
    settings = PoemSettings(**options)
    assert len(poem.lines) == settings.lines
    assert {len(stanza) for stanza in poem.stanzas[:-1]} == {settings.stanza}


def test_lines_match_their_source_spans(poem, documents):
    for line, source in zip(poem.lines, poem.sources, strict=True):
        assert tokenize_reference(line) == tokenize_reference(documents[int(source.id)][source.start : source.stop])


def test_lines_are_well_formed(poem):
    for line in poem.lines:
        assert 3 <= len(line.split()) <= 12
        assert line[0].isupper()
        assert line[-1] in ".,?"


def test_lines_reach_topic_threshold(poem, space):
    row_by_source = {space.source(row): row for row in range(len(space.mixtures))}
    for source in poem.sources:
        assert space.mixtures[row_by_source[source], poem.topic] >= 0.5


def test_lines_have_distinct_word_sets(poem):
    assert not any({*left} == {*right} for left, right in combinations(map(tokenize_reference, poem.lines), 2))


def test_title_is_capitalized_phrase_from_poem(poem):
    assert poem.title.lower() in " ".join(tokenize_reference(" ".join(poem.lines)))
    assert poem.title.split()[0].istitle()
    assert poem.title.split()[-1].istitle()


def test_byline_states_that_pen_name_is_generated(poem):
    assert "generated" in str(poem).splitlines()[1]


@pytest.mark.parametrize("goal", ["coherence", "variety", "length", "reading", "grammar"])
def test_higher_goal_weight_increases_its_score(space, goal):
    grammar = SimpleNamespace(score=lambda texts: np.array([text.count("e") / len(text) for text in texts]))
    unweighted = compose(space, grammar=grammar, goals={goal: 0})
    weighted = compose(space, grammar=grammar, goals={goal: 100})
    assert weighted.goals[goal] > unweighted.goals[goal]


@pytest.mark.parametrize(
    ("invalid_options", "message"),
    [({"threshold": 1}, "Lower the threshold"), ({"topic": 7}, "from 0 to 6"), ({"goals": {"varity": 1}}, "variety")],
)
def test_compose_rejects_invalid_options(space, invalid_options, message):
    with pytest.raises(InputError, match=message):
        compose(space, **invalid_options)


def test_boilerplate_sentences_do_not_exhaust_candidates(documents):
    boilerplate = [f"Quarterly dividend is {amount} cents." for amount in range(3000)]
    space = sentence_topics([*documents[:9], *boilerplate], dim=2)
    assert len(compose(space, threshold=0).lines) == 12


def test_documented_template_produces_poem(tmp_path):
    page = (Path(__file__).parents[3] / "docs/poems.md").read_text()
    rules, words = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    documents = list(build_template(tmp_path, rules, words).documents(600))
    assert compose(sentence_topics(documents, dim=2), lines=4).lines
