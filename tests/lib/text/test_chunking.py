import json
import random
import re
import subprocess
import sys
import unicodedata
from compression import zstd
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import regex

from lexloom.errors import InputError
from lexloom.settings import validate_settings
from lexloom.text import chunking, spans
from lexloom.text.chunking import ChunkSettings, split_into_chunks
from lexloom.text.sentences import iter_sentence_spans
from lexloom.text.tokenizer import Tokenizer
from lexloom.token_counting import StoredTokenizer, load_token_counter
from tests.lib.pretrained.helpers import generate_texts
from tests.support import load_news_documents

LANGUAGES = "ar", "de", "el", "en", "hi", "ru", "th", "tr", "vi", "zh"
MODELS = {
    "wordpiece": "sentence-transformers/all-MiniLM-L6-v2",
    "byte-level-bpe": "openai-community/gpt2",
    "unigram": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
NEWS = [" ".join(document.split()) for document in load_news_documents()[:60]]
BOILERPLATE = "This sentence is repeated between all of the others."
LONG_DOCUMENTS = {
    "paragraphs": "\n\n".join(NEWS),
    "no paragraphs": " ".join(NEWS),
    "equal sentences": " ".join(f"Sentence number {index} has exactly seven words." for index in range(1000, 2500)),
    "boilerplate": " ".join(f"Record {index} ends here. {BOILERPLATE} {BOILERPLATE}" for index in range(1000, 1500)),
    "no punctuation": " ".join(re.findall(r"\w+", " ".join(NEWS))),
}


def count_words(texts):
    return np.array([len(text.split()) for text in texts])


def count_bytes(texts):
    return np.array([len(text.encode(errors="surrogatepass")) for text in texts])


@pytest.fixture(scope="module", params=["words", *(pytest.param(name, marks=pytest.mark.slow) for name in MODELS)])
def counter(request):
    if request.param == "words":
        return load_token_counter(StoredTokenizer({}, word_tokenizer=Tokenizer(characters=True)), None)
    from huggingface_hub import hf_hub_download

    tokenizer = StoredTokenizer({}, "tokenizer.json")
    return load_token_counter(tokenizer, lambda name: Path(hf_hub_download(MODELS[request.param], name)).read_bytes())


def get_offsets(texts, counter, **settings):
    """Return the (start, end) pairs of each text."""
    chunks = split_into_chunks(texts, ChunkSettings(**settings), counter)
    assert (np.diff(chunks.text_indices) >= 0).all()
    offsets = [[] for _ in texts]
    for text_index, start, end in zip(chunks.text_indices, chunks.starts, chunks.ends, strict=True):
        offsets[text_index].append((int(start), int(end)))
    return offsets


def get_chunks(text, counter=count_words, **settings):
    return [text[start:end] for start, end in get_offsets([text], counter, **settings)[0]]


def assert_valid_chunks(texts, counter, size, overlap):
    """Check what holds for every input, and return the token counts of the chunks."""
    chunks, shared_parts = [], []
    for text, offsets in zip(texts, get_offsets(texts, counter, size=size, overlap=overlap), strict=True):
        for (start, end), (next_start, next_end) in pairwise(offsets):
            assert start < next_start and end < next_end
            shared_parts.append(text[next_start:end])
        bounds = [0, *(offset for pair in offsets for offset in pair), len(text)]
        assert not any(text[start:end].strip() for start, end in zip(bounds[::2], bounds[1::2], strict=True))
        chunks += [text[start:end] for start, end in offsets]
    assert all(chunk and chunk == chunk.strip() for chunk in chunks)
    assert counter(shared_parts).max(initial=0) <= overlap
    assert counter([unicodedata.normalize("NFC", chunk) for chunk in chunks]).max() <= size
    counts = counter(chunks)
    assert counts.max() <= size
    return counts


def test_overlap_as_large_as_size_is_rejected():
    with pytest.raises(InputError, match="overlap=20 and size=20"):
        validate_settings(ChunkSettings, {"size": 20, "overlap": 20})


@pytest.mark.parametrize("values", [{}, {"size": 7}, {"size": 10**7}, {"size": 8, "overlap": -1}])
def test_setting_out_of_range_is_rejected(values):
    with pytest.raises(InputError, match=r"size|overlap"):
        validate_settings(ChunkSettings, values)


def test_import_loads_no_large_library():
    script = "import sys, lexloom.text.chunking; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "pyarrow", "scipy", "tokenizers"} & set(modules)


@pytest.mark.parametrize("texts", [[], [""], [" \n\u3000", ""]])
def test_blank_texts_have_no_chunks(texts):
    assert get_offsets(texts, count_words, size=8, overlap=2) == [[] for _ in texts]


def test_text_that_fits_is_one_chunk():
    assert get_offsets(["", " a b. c d\n\ne f g h\n"], count_words, size=8, overlap=7) == [[], [(1, 18)]]


def test_text_without_tokens_is_one_chunk():
    assert get_chunks("?!", lambda texts: np.zeros(len(texts), int), size=8) == ["?!"]


@pytest.mark.parametrize(
    ("first", "separator", "second"),
    [
        ("One two. Three four five", "\r\n\r\n", "six seven. Eight nine ten."),
        ("One two\nthree four five.", " ", "Six seven\neight nine ten."),
        ("one two, three four five", "\n", "six seven, eight nine ten"),
        ("one two three four five,", " ", "six seven eight nine ten"),
    ],
    ids=["paragraph", "sentence", "line", "clause"],
)
def test_chunk_ends_at_strongest_boundary(first, separator, second):
    assert get_chunks(first + separator + second, size=9) == [first, second]


def test_sentence_that_fits_is_not_divided():
    text = LONG_DOCUMENTS["no paragraphs"]
    [offsets] = get_offsets([text], count_words, size=100, overlap=30)
    assert {end for _, end in offsets} <= {end for _, end in iter_sentence_spans(text)}


@pytest.mark.parametrize("cluster", ["e\u0301\u0316", "🇩🇪", "👩\u200d🔬", "น้ำ"])
def test_grapheme_cluster_that_fits_is_not_divided(cluster):
    chunks = get_chunks("x" + cluster * 300, count_bytes, size=37, overlap=15)
    assert {part for chunk in chunks for part in regex.findall(r"\X", chunk)} == {"x", cluster}


def test_grapheme_cluster_over_size_is_divided():
    assert len(assert_valid_chunks(["a" + "\u0301" * 400], count_bytes, 16, 0)) > 50


def test_chunk_fits_when_nfc_is_longer():
    assert_valid_chunks(["\u0958" * 50], count_bytes, 24, 6)  # NFC decomposes this letter


def test_offsets_count_a_surrogate_as_one_code_point(counter):
    assert_valid_chunks(["A \ud800 b c. " * 20], counter, 16, 4)


def test_overlap_starts_at_sentence_that_fits():
    assert get_chunks("Aa bb cc dd. Ee ff. Gg hh.\n\nI1 j k l", size=10, overlap=5)[1] == "Ee ff. Gg hh.\n\nI1 j k l"


def test_overlap_includes_whole_previous_sentence():
    chunks = get_chunks("a b c d e f\n\nThe heading\n\ng h i j k", size=9, overlap=3)
    assert chunks == ["a b c d e f", "d e f\n\nThe heading", "The heading\n\ng h i j k"]


def test_chunk_inside_its_successor_is_dropped():
    chunks = get_chunks("The heading\n\na b c d e\n\nf g h i j k", size=9, overlap=3)
    assert chunks == ["The heading\n\na b c d e", "c d e\n\nf g h i j k"]


def test_overlap_starts_at_word_if_no_sentence_fits():
    assert get_chunks("one two three four five six.\n\na b c d", size=8, overlap=2)[1] == "five six.\n\na b c d"


def test_overlap_starts_at_cluster_in_script_without_spaces():
    assert get_chunks("一二三四五六七。八九十。", count_bytes, size=30, overlap=9)[1] == "六七。八九十。"


def test_overlap_does_not_start_inside_ordinary_word():
    assert get_chunks("an encyclopedia\n\nof words", count_bytes, size=20, overlap=5)[1] == "of words"


@pytest.mark.parametrize(("size", "overlap"), [(8, 0), (8, 7), (30, 8)])
def test_chunks_of_random_texts_are_valid(counter, size, overlap):
    fragments = generate_texts(400, seed=size + overlap)
    texts = ["".join(fragments[start : start + 4]) for start in range(0, len(fragments), 4)]
    assert_valid_chunks(texts, counter, size, overlap)


@pytest.mark.parametrize("language", LANGUAGES)
def test_chunks_of_each_language_are_valid_and_full(data, counter, language):
    with zstd.open(data / "xquad" / f"{language}.jsonl.zst") as file:
        paragraphs = [json.loads(line)["text"] for line in file][::20]
    counts = assert_valid_chunks(["\n\n".join(paragraphs[:6]), " ".join(paragraphs[6:])], counter, 64, 12)
    assert counts.mean() > 0.6 * 64


def test_chunks_do_not_depend_on_batching(counter, monkeypatch):
    texts = [*NEWS[:4], NEWS[0], "Same. " * 80, "Same. " * 90, *generate_texts(40)]
    expected = [get_offsets([text], counter, size=16, overlap=4)[0] for text in texts]
    assert get_offsets(texts, counter, size=16, overlap=4) == expected
    monkeypatch.setattr(chunking, "_BATCH_CHARACTERS", 2000)
    monkeypatch.setattr(spans, "_BATCH_CHARACTERS", 500)
    assert get_offsets(texts, counter, size=16, overlap=4) == expected


@pytest.mark.parametrize("text", LONG_DOCUMENTS.values(), ids=LONG_DOCUMENTS)
def test_edit_changes_only_nearby_chunks(text):
    original_chunks, generator = set(get_chunks(text, size=80, overlap=10)), random.Random(0)
    changed_counts = []
    for _ in range(8):
        offset = text.index(" ", generator.randrange(len(text) // 2))
        edited_text = text[:offset] + " new" * generator.randrange(1, 30) + text[offset:]
        changed_counts.append(len(set(get_chunks(edited_text, size=80, overlap=10)) - original_chunks))
    assert len(original_chunks) > 100
    assert max(changed_counts) <= 8 and np.mean(changed_counts) <= 4


def test_chunks_are_pinned_to_chunker_version():
    """Stored vectors are reused only if chunks stay the same, so a change needs a new CHUNKER_VERSION."""
    [offsets] = get_offsets([" ".join(map(str, range(60)))], count_words, size=16, overlap=3)
    assert (chunking.CHUNKER_VERSION, offsets) == (
        1,
        [(0, 11), (6, 40), (32, 58), (50, 82), (74, 112), (104, 148), (140, 169)],
    )


@pytest.mark.parametrize("repeated", ["a", " ", "\n", ".", ". ", "。", "Same sentence. ", "🇩🇪", "\u0301"])
def test_tokenized_volume_is_linear_in_repetitive_text(repeated):
    def measure_volume(repeat_count):
        lengths = []

        def count_and_record(texts):
            lengths.extend(map(len, texts))
            return (count_bytes(texts) + 3) // 4

        get_chunks(f"x{repeated * repeat_count}y", count_and_record, size=50, overlap=10)
        return sum(lengths)

    assert measure_volume(16_000) < 10 * measure_volume(2000)
