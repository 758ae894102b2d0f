"""`embed_batches` with a model that costs nothing, against `encode_batch_fast` of the `tokenizers` library alone.

The first pass starts with an empty cache, and the second shows the limit for a long corpus. Rates are per CPU second
of the process. Exits with 1 unless all token ids are identical.
"""

import argparse
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import transformers
from corpora import iter_texts
from measure import get_data_directory

from lexloom.methods import transformer
from lexloom.text.packed_texts import PackedTexts
from lexloom.utils.batching import batch_by_weight

TOKENIZERS = {
    "WordPiece": ["sentence-transformers/all-MiniLM-L6-v2"],
    "byte-level BPE": ["openai-community/gpt2", "FacebookAI/roberta-base"],
    "Unigram": ["sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "google-t5/t5-small"],
}
BATCH_CHARACTERS = 4_000_000


def save_zero_cost_model(tokenizer_name: str, directory: Path) -> None:
    """Save a model for the `transformer` method with the named tokenizer, no layers and 8 dimensions."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_name, model_max_length=256)
    # With this option OPT has no final layer norm, so it only adds a token's embedding to that of its position.
    config = transformers.OPTConfig(
        vocab_size=len(tokenizer), hidden_size=8, num_hidden_layers=0, num_attention_heads=1, do_layer_norm_before=False
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def read_batches(corpus: str, max_characters: float) -> list[PackedTexts]:
    batches = []
    for texts in batch_by_weight(iter_texts(get_data_directory(corpus)), len, BATCH_CHARACTERS):
        batches.append(PackedTexts.from_texts(texts))
        if len(batches) * BATCH_CHARACTERS >= max_characters:
            break
    return batches


def compare_with_library(tokenizer_name: str, batches: list[PackedTexts]) -> bool:
    """Print both rates, and return whether the windows hold exactly the library's ids."""
    with tempfile.TemporaryDirectory() as directory:
        save_zero_cost_model(tokenizer_name, Path(directory))
        space = transformer.train(transformer.Settings(model=directory))
        backend = transformers.AutoTokenizer.from_pretrained(directory).backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    embed_seconds = []
    for _ in range(2):
        start_time = time.process_time()
        vector_count = sum(map(len, space.embed_batches(batches)))
        embed_seconds.append(time.process_time() - start_time)

    library_seconds, token_count, is_identical = 0.0, 0, vector_count == sum(map(len, batches))
    for batch in batches:
        texts = list(batch)
        start_time = time.process_time()
        encodings = backend.encode_batch_fast(texts, add_special_tokens=False)
        library_seconds += time.process_time() - start_time
        expected_ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.uint32)
        windows = space.route.split(batch)
        actual_ids = np.concatenate(list(map(windows.get_content_ids, range(len(windows.lengths)))))
        is_identical &= np.array_equal(actual_ids, expected_ids)
        token_count += len(expected_ids)
    library_rate, rate, cached_rate = token_count / 1e6 / np.array([library_seconds, *embed_seconds])
    print(
        f"  {tokenizer_name}: {token_count / 1e6:.1f} M tokens, ids {'identical' if is_identical else 'DIFFER'}\n"
        f"    M tokens per CPU second: encode_batch_fast {library_rate:.2f}, embed_batches {rate:.2f} "
        f"({rate / library_rate:.1f} times), second pass {cached_rate:.2f} ({cached_rate / library_rate:.1f} times)",
        flush=True,
    )
    return is_identical


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default="enwiki")
    parser.add_argument("--characters", type=float, default=np.inf, help="the whole corpus by default")
    parser.add_argument("--tokenizer", default="", help="only the tokenizers whose name contains this")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    batches, results = read_batches(options.corpus, options.characters), []
    for family, names in TOKENIZERS.items():
        if selected_names := [name for name in names if options.tokenizer in name]:
            print(family)
            results += [compare_with_library(name, batches) for name in selected_names]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
