"""The memory and disk that stages need, in bytes. `benchmarks/scale.py` compares the formulas with real runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lexloom.numerics.tiled_matrix import DEFAULT_TILE_SIZE
from lexloom.settings import Footprint
from lexloom_jobs.corpus.shards import BYTES_PER_TOKEN

DRIVER_BYTES, JVM_BYTES = 0.35e9, 0.65e9
IDLE_BYTES = DRIVER_BYTES + JVM_BYTES
MAX_COUNTS_MEMORY_FRACTION = 0.7  # counts that need more stay in the store
_TORCH_BYTES = 1.5e9  # with a model's activations
_RAY_BYTES = 0.8e9
_WORKER_BYTES = 0.25e9
_CPU_TOKENS_PER_SECOND = 1.5e6  # of an actor whose model costs nothing
_MAX_GPU_TOKENS_PER_SECOND, _SMALL_MODEL_BYTES = 6e6, 1e8  # assumed, for a model like MiniLM
_CHUNK_FILL = 0.7  # measured by benchmarks/chunking.py
_TYPICAL_SUBWORD_COUNT = 50_000  # in a model's tokenizer
_TOKENS_PER_BLOCK = 6_000_000
_TEXT_COMPRESSION_RATIO = 2.7  # zstd, on English
_BYTES_PER_CELL = 6  # stored: a column index, and a count that mostly fits two bytes
_VOCABULARY_HINT = "cooccurrence.vocabulary"
_STUDY_HINT = "study.documents"
_EVALUATION_HINT = "the evaluation's documents"


@dataclass(frozen=True)
class ResourceEstimate:
    """What computing one stage needs."""

    memory_bytes: float = 0  # including the tasks that it starts
    stored_bytes: float = 0
    scratch_bytes: float = 0  # in the store, until it has finished
    published_bytes: float = 0  # copied into a version
    hint: str = ""  # the settings that reduce it


def estimate_distinct_words(token_count: float) -> float:
    """Heaps' law, fitted to Wikipedia."""
    return min(token_count, 24 * token_count**0.56)


def estimate_cell_count(token_count: float, word_count: int, window: int) -> int:
    """Treat word pairs as independent draws from Zipf's law, which steepens after the most frequent words.

    Real text repeats its pairs, and so counts as fewer draws. Fitted to ten corpora of 60,000 to a billion tokens.
    """
    bin_edges = np.unique(np.geomspace(1, word_count + 1, 200).round())
    ranks, bin_widths = np.sqrt(bin_edges[:-1] * bin_edges[1:]), np.diff(bin_edges)
    frequencies = 0.1 / (ranks + 1) * np.minimum(1, (ranks / 7000) ** -0.55)
    probabilities = -np.expm1(-5.5 * (window * token_count) ** 0.925 * np.outer(frequencies, frequencies))
    return int(bin_widths @ probabilities @ bin_widths / 2) + 1


def estimate_block_sizes(token_count: int) -> list[int]:
    block_count = -(-token_count // _TOKENS_PER_BLOCK)
    return [len(range(start, token_count, block_count)) for start in range(block_count)]


def estimate_tokenization(block_sizes: Sequence[int], document_count: int) -> ResourceEstimate:
    word_table_bytes = sum(24 * estimate_distinct_words(size) for size in block_sizes)
    stored_bytes = 4 * sum(block_sizes) + 12 * document_count + word_table_bytes
    return ResourceEstimate(_WORKER_BYTES + 45 * block_sizes[0], stored_bytes)


def estimate_pair_counting(block_sizes: Sequence[int]) -> ResourceEstimate:
    stored_bytes = sum(24 * estimate_distinct_words(size) + 10 * _estimate_distinct_pairs(size) for size in block_sizes)
    return ResourceEstimate(_WORKER_BYTES + 75 * block_sizes[0], stored_bytes)


def estimate_phrase_scoring(token_count: int, tokens_per_task: int, limit: int, slot_count: int) -> ResourceEstimate:
    task_count = max(slot_count, math.ceil(token_count / tokens_per_task))
    task_token_count = token_count / task_count
    pairs_per_task = sum(map(_estimate_distinct_pairs, estimate_block_sizes(math.ceil(task_token_count))))
    return ResourceEstimate(
        memory_bytes=slot_count * (_WORKER_BYTES + 70 * pairs_per_task) + 150 * estimate_distinct_words(token_count),
        stored_bytes=20 * min(limit, token_count / 500),
        scratch_bytes=10 * task_count * _estimate_distinct_pairs(task_token_count),
    )


def _estimate_distinct_pairs(token_count: float) -> float:
    """Heaps' law for adjacent words, fitted to film reviews."""
    return min(token_count, 5 * token_count**0.8)


def estimate_vocabulary(token_count: int, word_count: int, slot_count: int) -> ResourceEstimate:
    distinct_count = estimate_distinct_words(token_count)
    memory_bytes = slot_count * (_WORKER_BYTES + 100 * min(token_count / 30, 4e6)) + 150 * distinct_count
    return ResourceEstimate(memory_bytes, 24 * (distinct_count + word_count))


def estimate_counting(
    token_count: int, word_count: int, window: int, task_count: int, slot_count: int
) -> ResourceEstimate:
    tokens_per_task = token_count / task_count
    bytes_per_task = _BYTES_PER_CELL * estimate_cell_count(tokens_per_task, word_count, window) + 8 * word_count
    return ResourceEstimate(
        memory_bytes=min(task_count, slot_count) * (_WORKER_BYTES + 12 * tokens_per_task),
        stored_bytes=_BYTES_PER_CELL * estimate_cell_count(token_count, word_count, window) + 8 * word_count,
        scratch_bytes=task_count * bytes_per_task,
        hint=f"{_VOCABULARY_HINT} or cooccurrence.window",
    )


def estimate_count_import(cell_count: int) -> ResourceEstimate:
    return ResourceEstimate(0.5e9, 12 * cell_count)


def estimate_vector_import(text_bytes: float, max_words: int | None) -> ResourceEstimate:
    vector_bytes = min(0.45 * text_bytes, 1200 * (max_words or np.inf))
    return ResourceEstimate(0.3e9 + 3 * vector_bytes, vector_bytes, hint="its words")


def estimate_in_memory_counts_training(space: Footprint, cell_count: int, slot_count: int) -> ResourceEstimate:
    memory_bytes = space.memory_bytes + 12 * cell_count + slot_count * _WORKER_BYTES
    return ResourceEstimate(memory_bytes, space.storage_bytes, hint=f"its dim or {_VOCABULARY_HINT}")


def estimate_band_task_bytes(cell_count: int, word_count: int) -> float:
    return 40 * min(cell_count, 8e6) + 1500 * word_count


def estimate_distributed_counts_training(
    space: Footprint, cell_count: int, word_count: int, slot_count: int, concurrency: int
) -> ResourceEstimate:
    task_bytes = concurrency * estimate_band_task_bytes(cell_count, word_count)
    return ResourceEstimate(
        memory_bytes=space.memory_bytes + slot_count * _WORKER_BYTES + task_bytes,
        stored_bytes=space.storage_bytes,
        scratch_bytes=max(_BYTES_PER_CELL * cell_count / 5, 3200 * word_count),
        hint=f"its dim or {_VOCABULARY_HINT}",
    )


def estimate_actor_training(space: Footprint) -> ResourceEstimate:
    return ResourceEstimate(_RAY_BYTES + space.memory_bytes, space.storage_bytes, hint="its dim or model")


def estimate_model_loading(weight_bytes: int) -> ResourceEstimate:
    return estimate_actor_training(Footprint(_TORCH_BYTES + 2 * weight_bytes, weight_bytes))


def estimate_group_actor_bytes(training_bytes: float) -> float:
    return 2 * _WORKER_BYTES + training_bytes


def estimate_group_training(space: Footprint, actor_bytes: float) -> ResourceEstimate:
    """The actors end before the driver builds the space."""
    return ResourceEstimate(
        memory_bytes=_RAY_BYTES + max(space.memory_bytes, 2 * space.storage_bytes + actor_bytes),
        stored_bytes=3 * space.storage_bytes,  # a checkpoint is twice the weights, and the last one stays until `gc`
        scratch_bytes=3 * space.storage_bytes,  # the initial weights, and a second checkpoint
        published_bytes=space.storage_bytes,
        hint="its dim, rank or words",
    )


def estimate_training_actor_bytes(space: Footprint, token_count: int) -> float:
    return 2 * _WORKER_BYTES + space.memory_bytes + 2 * token_count


def estimate_parallel_token_training(space: Footprint, token_count: int, actor_count: int) -> ResourceEstimate:
    actor_bytes = actor_count * estimate_training_actor_bytes(space, token_count)
    memory_bytes = _RAY_BYTES + space.memory_bytes + 16 * token_count + actor_bytes
    return ResourceEstimate(memory_bytes, space.storage_bytes, 7 * token_count, hint="its dim or words")


def estimate_records(token_count: int, document_count: int) -> ResourceEstimate:
    memory_bytes = _WORKER_BYTES + 20 * token_count + 300 * document_count
    return ResourceEstimate(memory_bytes, BYTES_PER_TOKEN * token_count + 50 * document_count)


def estimate_classifier_training(
    per_label: Footprint, token_count: int, label_count: int, actor_count: int, dependency_bytes: float
) -> ResourceEstimate:
    driver_bytes = _RAY_BYTES + 130 * token_count + 3 * label_count * per_label.storage_bytes + 2 * dependency_bytes
    actor_bytes = min(actor_count, label_count) * estimate_training_actor_bytes(per_label, token_count)
    stored_bytes = label_count * per_label.storage_bytes + dependency_bytes
    return ResourceEstimate(driver_bytes + actor_bytes, stored_bytes, 8 * token_count, hint="its clauses or features")


def estimate_topic_training(
    space: Footprint, token_count: int, text_count: int, dim: int, neighbor_count: int, slot_count: int
) -> ResourceEstimate:
    driver_bytes = space.memory_bytes + 60 * token_count + text_count * (300 + 40 * dim + 40 * neighbor_count)
    task_bytes = slot_count * (_WORKER_BYTES + 4 * token_count)
    stored_bytes = space.storage_bytes + text_count * (4 * dim + 100)
    return ResourceEstimate(driver_bytes + task_bytes, stored_bytes, 8 * token_count, hint="its texts or dim")


def estimate_graph_training(
    estimate_footprint: Callable[[int], Footprint], steps_per_node: int, text_bytes: float
) -> ResourceEstimate:
    node_count = int(text_bytes / 60) + 2  # at about 12 bytes an edge, and 5 edges a node
    space = estimate_footprint(node_count)
    memory_bytes = space.memory_bytes + 10 * text_bytes + 16 * steps_per_node * node_count
    return ResourceEstimate(memory_bytes, space.storage_bytes, hint="its dim or rank")


def estimate_passage_sample(text_bytes: float) -> ResourceEstimate:
    return ResourceEstimate(_WORKER_BYTES + 4 * text_bytes, text_bytes / _TEXT_COMPRESSION_RATIO)


def estimate_contrastive_training(space: Footprint, sample_bytes: float) -> ResourceEstimate:
    return estimate_actor_training(Footprint(space.memory_bytes + 12 * sample_bytes, space.storage_bytes))


def estimate_distillation(dim: int, span_count: int, sample_bytes: float, actor_bytes: float) -> ResourceEstimate:
    vector_bytes = 4 * dim * (span_count + _TYPICAL_SUBWORD_COUNT)
    memory_bytes = actor_bytes + 3 * sample_bytes + 3 * vector_bytes
    return ResourceEstimate(memory_bytes, 2 * dim * _TYPICAL_SUBWORD_COUNT, vector_bytes, hint="its spans")


def estimate_open_space_bytes(stored_bytes: float, is_pretrained: bool) -> float:
    return stored_bytes + (_RAY_BYTES + _TORCH_BYTES if is_pretrained else 2 * _WORKER_BYTES)


def estimate_cpus_per_gpu(weight_bytes: float) -> int:
    """One CPU launches the kernels, and the others read and tokenize. A GPU's rate falls with the model's size."""
    gpu_tokens_per_second = _MAX_GPU_TOKENS_PER_SECOND * min(1, _SMALL_MODEL_BYTES / weight_bytes)
    return 1 + math.ceil(gpu_tokens_per_second / _CPU_TOKENS_PER_SECOND)


def estimate_candidates(token_count: int, document_count: int, sample_size: int) -> ResourceEstimate:
    text_bytes = BYTES_PER_TOKEN * token_count * min(1, sample_size / document_count)
    return ResourceEstimate(_WORKER_BYTES + 4 * text_bytes, text_bytes, hint=_STUDY_HINT)


def estimate_features(document_count: int, has_diagrams: bool, space_memory_bytes: float) -> ResourceEstimate:
    feature_bytes = document_count * (3000 + 12_000 * has_diagrams)
    return ResourceEstimate(space_memory_bytes + 3 * feature_bytes, 2 * feature_bytes, hint=_STUDY_HINT)


def estimate_distances(document_count: int, is_dense: bool, slot_count: int) -> ResourceEstimate:
    dense_bytes = 8 * document_count**2
    matrix_bytes = dense_bytes if is_dense else dense_bytes / 2
    return ResourceEstimate(
        memory_bytes=slot_count * (_WORKER_BYTES + 10_000 * document_count) + 2 * dense_bytes * is_dense,
        stored_bytes=matrix_bytes + dense_bytes / 2,  # the tasks' sub-tiles stay until `gc`
        published_bytes=matrix_bytes,
        hint=_STUDY_HINT,
    )


def estimate_statistics(document_count: int, cpu_count: int) -> ResourceEstimate:
    tested_entries, tile_entries = min(document_count, 2500) ** 2, min(document_count, DEFAULT_TILE_SIZE) ** 2
    return ResourceEstimate(
        60 * tested_entries + cpu_count * 150 * tile_entries + 10_000 * document_count, hint=_STUDY_HINT
    )


def estimate_listing(row_count: float) -> ResourceEstimate:
    """A row takes the hash of its id, or the offsets of its chunk."""
    return ResourceEstimate(_WORKER_BYTES, 1000 + 8 * row_count)


def estimate_row_bytes(dim: int) -> int:
    """In a segment: the vector, and the compressed text hash and id."""
    return 4 * dim + 24


def estimate_chunk_count(word_count: int, document_count: int, size: int, overlap: int, has_subwords: bool) -> int:
    """A document has at least one chunk."""
    token_count = word_count * (1.3 if has_subwords else 1)
    return max(document_count, round(token_count / (_CHUNK_FILL * (size - overlap))))


def estimate_attribute_bytes(row_count: float, column_count: int, text_bytes: float) -> float:
    return row_count * (estimate_row_bytes(0) + 6 * column_count) + text_bytes / _TEXT_COMPRESSION_RATIO


def estimate_embedding(
    text_count: float,
    dim: int,
    attribute_bytes: float,
    pending_text_bytes: float,
    space_memory_bytes: float,
    slot_count: int,
) -> ResourceEstimate:
    """`pending_text_bytes` wait in the store for a transformer's actors. A version takes over the segments' files."""
    vector_bytes = text_count * estimate_row_bytes(dim)
    process_count = 1 if pending_text_bytes else max(1, slot_count)
    # An open space's estimate allows for the buffers of full segments, which a small update does not fill.
    unused_buffer_bytes = max(0, process_count * _WORKER_BYTES - 4 * vector_bytes)
    return ResourceEstimate(
        memory_bytes=process_count * space_memory_bytes - unused_buffer_bytes,
        stored_bytes=vector_bytes + attribute_bytes,
        scratch_bytes=pending_text_bytes + 60 * text_count * bool(pending_text_bytes),
    )


def estimate_evaluation_texts(read_bytes: float, written_bytes: float) -> ResourceEstimate:
    """Texts are in memory as JSON and as strings, both when they are read and when they are written."""
    return ResourceEstimate(_WORKER_BYTES + 3 * (read_bytes + written_bytes), written_bytes, hint=_EVALUATION_HINT)


def estimate_evaluation_vectors(vector_bytes: float, text_bytes: float, space_memory_bytes: float) -> ResourceEstimate:
    memory_bytes = space_memory_bytes + 4 * (vector_bytes + text_bytes)
    return ResourceEstimate(memory_bytes, 2 * vector_bytes, hint=_EVALUATION_HINT)  # the batches stay until `gc`


def estimate_item_scores(item_count: int, text_bytes: float, vector_bytes: float | None) -> ResourceEstimate:
    """`vector_bytes` is None for the baseline, which holds a string for each token."""
    feature_bytes = 12 * text_bytes if vector_bytes is None else 8 * vector_bytes
    memory_bytes = _WORKER_BYTES + 3 * text_bytes + feature_bytes + 5000 * item_count
    return ResourceEstimate(memory_bytes, 1000 + 72 * item_count, hint=_EVALUATION_HINT)
