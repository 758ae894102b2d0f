"""`split_into_chunks` against other chunkers, with the same tokenizer and size, and no overlap.

The peers are not dependencies: pip install chonkie semchunk semantic-text-splitter langchain-text-splitters.
Rates are per CPU second on one thread. Each chunker is new, so its caches are empty, and imports are not timed.
An edit inserts a sentence into a long document, and a chunk counts as changed if its text is new.
"""

import argparse
import os
import random
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from corpora import iter_texts, read_records
from huggingface_hub import hf_hub_download
from measure import get_data_directory
from tokenizers import Tokenizer

from lexloom.pretrained.input_tokenizer import MIN_TOTAL_CHARACTERS
from lexloom.pretrained.subword_tokenizer import SubwordTokenizer
from lexloom.text.chunking import ChunkSettings, split_into_chunks
from lexloom.text.sentences import iter_sentence_spans
from lexloom.utils.batching import batch_by_weight

type Chunker = Callable[[list[str]], list[str]]

EDIT_COUNT = 10
EDITED_DOCUMENT_CHARACTERS = 30_000
INSERTED_SENTENCE = " This sentence was inserted later, and it moves all of the text that comes after it."


def build_lexloom(tokenizer: Tokenizer, size: int) -> Chunker:
    counter = SubwordTokenizer(tokenizer.to_str().encode()).count_tokens
    counter(["a " * MIN_TOTAL_CHARACTERS])  # loads the compiled kernels, which a process does once

    def split_texts(texts: list[str]) -> list[str]:
        spans = split_into_chunks(texts, ChunkSettings(size=size), counter)
        rows = zip(spans.text_indices, spans.starts, spans.ends, strict=True)
        return [texts[text_index][start:end] for text_index, start, end in rows]

    return split_texts


def build_chonkie(class_name: str, tokenizer: Tokenizer, size: int) -> Chunker:
    import chonkie

    chunker = getattr(chonkie, class_name)(tokenizer, chunk_size=size)
    return lambda texts: [chunk.text for text in texts for chunk in chunker.chunk(text)]


def build_semchunk(tokenizer: Tokenizer, size: int) -> Chunker:
    import semchunk

    chunker = semchunk.chunkerify(partial(count_tokens, tokenizer), size)
    return lambda texts: [chunk for chunks in chunker(texts) for chunk in chunks]


def build_semantic_text_splitter(tokenizer: Tokenizer, size: int) -> Chunker:
    from semantic_text_splitter import TextSplitter

    splitter = TextSplitter.from_huggingface_tokenizer(tokenizer, size)
    return lambda texts: [chunk for text in texts for chunk in splitter.chunks(text)]


def build_langchain(tokenizer: Tokenizer, size: int) -> Chunker:
    from langchain_text_splitters import RecursiveCharacterTextSplitter

    length_function = partial(count_tokens, tokenizer)
    splitter = RecursiveCharacterTextSplitter(chunk_size=size, chunk_overlap=0, length_function=length_function)
    return lambda texts: [chunk for text in texts for chunk in splitter.split_text(text)]


BUILDERS = {
    "lexloom": build_lexloom,
    "chonkie recursive": partial(build_chonkie, "RecursiveChunker"),
    "chonkie sentence": partial(build_chonkie, "SentenceChunker"),
    "chonkie token": partial(build_chonkie, "TokenChunker"),  # fixed windows, which ignore all boundaries
    "semchunk": build_semchunk,
    "semantic-text-splitter": build_semantic_text_splitter,
    "langchain recursive": build_langchain,
}


def count_tokens(tokenizer: Tokenizer, text: str) -> int:
    return len(tokenizer.encode_batch_fast([text], add_special_tokens=False)[0])


def read_documents(corpus: str, max_characters: float) -> list[str]:
    name, _, language = corpus.partition("/")
    if not language:
        return next(batch_by_weight(iter_texts(get_data_directory(name)), len, max_characters))
    paragraphs = [record["text"] for record in read_records(get_data_directory(name) / f"{language}.jsonl.zst")]
    return ["\n\n".join(batch) for batch in batch_by_weight(paragraphs, len, 5000)]


def measure_changed_chunks(chunker: Chunker, document: str) -> float:
    """Return the mean number of new chunks after inserting a sentence at the end of a random one."""
    original_chunks = set(chunker([document]))
    offsets = random.Random(0).choices([end for _, end in iter_sentence_spans(document)], k=EDIT_COUNT)
    edited_documents = [document[:offset] + INSERTED_SENTENCE + document[offset:] for offset in offsets]
    return float(np.mean([len(set(chunker([edited])) - original_chunks) for edited in edited_documents]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="enwiki", help="or one language of xquad, as in xquad/zh")
    parser.add_argument("--characters", type=float, default=3e6)
    parser.add_argument("--tokenizer", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=BUILDERS, default=BUILDERS)
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    tokenizer = Tokenizer.from_file(hf_hub_download(options.tokenizer, "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    documents = read_documents(options.corpus, options.characters)
    megabytes = sum(len(document.encode()) for document in documents) / 1e6
    long_document = "\n\n".join(documents)[:EDITED_DOCUMENT_CHARACTERS]
    counter = SubwordTokenizer(tokenizer.to_str().encode()).count_tokens

    print(f"{len(documents):,} documents, {megabytes:.1f} MB, size {options.size}, {options.tokenizer}")
    print(f"{'':24}{'MB/s':>7}{'fill':>7}{'over size':>11}{'changed per edit':>18}{'without paragraphs':>20}")
    for name in options.only:
        try:
            chunker = BUILDERS[name](tokenizer, options.size)
        except ModuleNotFoundError as error:
            print(f"{name:24}skipped: {error}")
            continue
        start_time = time.process_time()
        chunks = chunker(documents)
        rate = megabytes / (time.process_time() - start_time)
        fills = counter(chunks) / options.size
        changed, changed_without_paragraphs = (
            measure_changed_chunks(chunker, document) for document in (long_document, " ".join(long_document.split()))
        )
        print(
            f"{name:24}{rate:7.2f}{fills.mean():7.0%}{(fills > 1).mean():11.1%}"
            f"{changed:18.1f}{changed_without_paragraphs:20.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
