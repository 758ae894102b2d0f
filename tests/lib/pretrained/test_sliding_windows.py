import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexloom.pretrained.input_tokenizer import InputTokenizer
from lexloom.pretrained.sliding_windows import WindowSplitter, plan_windows
from lexloom.pretrained.token_sequences import Template

with_token_counts = given(st.lists(st.integers(0, 400), min_size=1, max_size=4), st.integers(1, 70))


def iter_planned_texts(token_counts, capacity):
    offsets, visible_spans, content_spans = plan_windows(np.array(token_counts), np.full(len(token_counts), capacity))
    return zip(
        token_counts, np.split(visible_spans, offsets[1:-1]), np.split(content_spans, offsets[1:-1]), strict=True
    )


@with_token_counts
def test_content_spans_partition_the_tokens(token_counts, capacity):
    for token_count, _, content_spans in iter_planned_texts(token_counts, capacity):
        assert [token for span in content_spans for token in range(*span)] == list(range(token_count))


@with_token_counts
def test_each_window_is_full_and_contains_its_content(token_counts, capacity):
    for token_count, visible_spans, content_spans in iter_planned_texts(token_counts, capacity):
        for visible, content in zip(visible_spans, content_spans, strict=True):
            assert len(range(*visible)) == min(token_count, capacity)
            assert set(range(*content)) <= set(range(*visible))


@pytest.mark.parametrize(
    ("ids", "expected_windows", "expected_content"),
    [
        ([1, 2, 7, 3], [[1, 2, 7, 3]], [7]),
        ([1, 2, 3], [[1, 2, 3]], []),
        ([], [[0]], []),
        ([1, 2, 7, 8, 9, 3], [[1, 2, 7, 8, 3], [1, 2, 8, 9, 3]], [7, 8, 9]),
        ([1, 6, 7, 8, 3], [[1, 6, 7, 8, 3]], [6, 7, 8]),  # the prompt's last token has merged with the text
        ([1, 6, 7, 8, 9, 3], [[1, 6, 7, 3], [1, 2, 8, 9, 3]], [6, 7, 8, 9]),
    ],
)
def test_windows_surround_the_content_with_the_template(ids, expected_windows, expected_content):
    tokenizer = InputTokenizer(lambda texts, max_length: [ids], None, "", "right")
    windows = WindowSplitter(tokenizer, Template([1, 2], [3]), 5, truncate=False)(["text"])
    assert [ids.tolist() for ids in np.split(windows.block.tokens, windows.block.offsets[1:-1])] == expected_windows
    content = [token for index in range(len(expected_windows)) for token in windows.get_content_ids(index)]
    assert content == expected_content
