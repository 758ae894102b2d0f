import numpy as np

from lexloom.poems.formatting import format_stanzas


def test_line_punctuation_depends_on_cosines_and_stanza_breaks():
    sentences = ['"it rains."', "- (who knows?)", "so it goes ...", "the end;"]
    expected = [["It rains,", "Who knows?", "So it goes."], ["The end."]]
    assert format_stanzas(sentences, np.array([0.9, 0.1, 0.9]), 3) == expected


def test_non_latin_and_quoted_lines_get_single_terminator():
    sentences = ["यह एक घर है।", "「家に帰ろう。」", "he said, 'don't go.'", "-40 is cold"]
    expected = [["यह एक घर है।"], ["家に帰ろう。"], ["He said, don't go."], ["-40 is cold."]]
    assert format_stanzas(sentences, np.zeros(3), 1) == expected
