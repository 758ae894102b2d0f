import numpy as np
import pytest

from lexloom.spaces.words import WordSpace
from lexloom.static import alignment, contrastive
from lexloom.static.space import open_static_space
from tests.lib.static.helpers import (
    DOCUMENTS,
    create_random_word_space,
    measure_recall,
    train_on_news,
    train_on_texts,
)

TEXTS = DOCUMENTS[:250]


def measure_mismatch(reference, space):
    return alignment.measure_mismatch(alignment.build_anchor(reference), space)


def test_table_retrieves_better_than_its_word_vectors():
    baseline = measure_recall(create_random_word_space(TEXTS).with_pooling("weighted"), TEXTS)
    assert measure_recall(train_on_news(), TEXTS) > 2 * baseline


def test_steps_raise_the_training_score():
    curve = train_on_news().curve["training"]
    assert np.mean(curve[-3:]) > curve[0] + 0.02


def test_training_stops_by_itself_and_returns_the_best_step():
    curve = train_on_news().curve["held_out"]
    best_index = int(np.argmax(curve))
    assert len(curve) == best_index + 5
    np.testing.assert_array_equal(train_on_texts(TEXTS, steps=20 * best_index).table.rows, train_on_news().table.rows)


def test_table_does_not_depend_on_the_thread_count(monkeypatch):
    tables = []
    for thread_count in "1", "3":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        tables.append(train_on_texts(TEXTS[:60], steps=20).table.rows)
    np.testing.assert_array_equal(*tables)


def test_held_out_spans_are_in_no_training_batch(monkeypatch):
    texts = [" ".join(f"p{passage}w{index}" for index in range(30)) for passage in range(30)]
    batches, pool = [], contrastive.TableOptimizer.pool
    monkeypatch.setattr(
        contrastive.TableOptimizer, "pool", lambda self, block: batches.append(block) or pool(self, block)
    )
    train_on_texts(texts, steps=5)
    held_out = batches[1]
    span_tokens = held_out.tokens[: held_out.offsets[len(held_out.offsets) // 2]]
    assert len(span_tokens) == 80
    assert not any(np.isin(batch.tokens, span_tokens).any() for batch in batches if batch is not held_out)


def test_warm_start_keeps_stored_vectors_usable():
    champion = train_on_news()
    continued, restarted = (train_on_texts(DOCUMENTS, space, word_seed=1) for space in (champion, None))
    continued_error, restarted_error = (
        measure_mismatch(champion, space)["text_error"] for space in (continued, restarted)
    )
    assert continued_error < min(0.1, restarted_error / 2)
    assert measure_recall(continued, DOCUMENTS[250:]) > 1.2 * measure_recall(champion, DOCUMENTS[250:])


@pytest.mark.parametrize(("max_words", "expected_count"), [(0, 500), (600, 600), (10**6, None)])
def test_sample_extends_the_vocabulary_of_the_word_space(max_words, expected_count):
    full = create_random_word_space(TEXTS[:40])
    word_space = WordSpace(full.words[:500], full.vectors[:500], full.frequencies[:500], full.tokenizer)
    space = contrastive.train_word_table(word_space, TEXTS[:40], max_words, 0, 0, None)
    assert space.vocabulary.frequencies.tolist() == full.frequencies[:expected_count].tolist()
    assert space.get_rows(slice(None)).any(axis=1).all()


@pytest.mark.parametrize("texts", [["cat"], ["cat dog", "dog fox"], [DOCUMENTS[0]], DOCUMENTS[:6]])
def test_tiny_corpus_gives_unit_vectors(texts):
    np.testing.assert_allclose(np.linalg.norm(train_on_texts(texts).embed(texts), axis=1), 1, atol=1e-6)


def test_saved_space_gives_the_same_vectors(tmp_path):
    train_on_news().save(tmp_path)
    np.testing.assert_array_equal(
        open_static_space(tmp_path).embed(DOCUMENTS[-9:]), train_on_news().embed(DOCUMENTS[-9:])
    )
