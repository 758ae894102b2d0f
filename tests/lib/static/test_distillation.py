import numpy as np
import pytest

from lexloom.arrays import normalize_rows
from lexloom.methods import sentence_transformer, static
from lexloom.pretrained.subword_tokenizer import SubwordTokenizer
from lexloom.static.distillation import cut_text_spans
from lexloom.training_inputs import TeacherInput
from tests.lib.pretrained.helpers import load_space
from tests.lib.static.helpers import DOCUMENTS


@pytest.mark.slow
def test_student_approximates_the_teacher_on_unseen_queries(tiny_models):
    teacher = load_space(sentence_transformer, tiny_models / "sbert", prompts={"query": "the police said "})
    tokenizer = SubwordTokenizer((tiny_models / "sbert/tokenizer.json").read_bytes())
    student = static.distill(
        static.StudentSettings(teacher="sbert"), TeacherInput(DOCUMENTS[:200], tokenizer, teacher.embed_queries)
    )
    queries = [" ".join(text.split()[5:15]) for text in DOCUMENTS[200:]]
    actual, expected = student.embed_queries(queries), teacher.embed_queries(queries)
    assert np.vecdot(actual, expected).mean() > max(0.95, np.vecdot(actual, teacher.embed(queries)).mean())
    # A random model's vectors are nearly parallel, so what tells the queries apart is checked too.
    actual, expected = (normalize_rows(vectors - vectors.mean(axis=0)) for vectors in (actual, expected))
    assert np.vecdot(actual, expected).mean() > 0.5


def test_spans_consist_of_complete_words():
    spans = cut_text_spans(DOCUMENTS[:5], 300, np.random.default_rng(0))
    corpus = f" {' '.join(' '.join(DOCUMENTS[:5]).split())} "
    assert len(spans) > 250
    assert all(f" {span} " in corpus for span in spans)


def test_text_without_spaces_gives_short_spans():
    text = "".join(map(chr, range(0x4E00, 0x5E00)))
    spans = cut_text_spans([text], 50, np.random.default_rng(0))
    assert all(span in text and 0 < len(span) <= 140 for span in spans)
