import pytest

from lexloom_jobs.embedding.compaction import group_segments


def list_merged_sources(sizes, current_count=None):
    groups = group_segments(sizes, current_count or len(sizes), row_bytes=10, max_segment_rows=800)
    assert sorted(source for group in groups for source in group.sources) == list(range(len(sizes)))
    return [source for group in groups if group.should_merge for source in group.sources]


@pytest.mark.parametrize(("small_count", "expected_count"), [(7, 0), (8, 8)])
def test_small_segments_are_merged_once_there_are_eight(small_count, expected_count):
    assert len(list_merged_sources([8000] * 100 + [100] * small_count)) == expected_count


def test_merging_rewrites_a_bounded_fraction():
    assert len(list_merged_sources([100] * 1000)) == 25


def test_large_segments_are_not_merged():
    assert list_merged_sources([1000] * 1000) == []


def test_segments_that_the_newest_version_does_not_use_are_not_merged():
    assert list_merged_sources([8000] * 100 + [100] * 8, current_count=100) == []
