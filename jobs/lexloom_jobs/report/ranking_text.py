"""The wording of an evaluation, which the report and the command line share."""

from typing import Any

METRIC_LABELS = {
    "ndcg_at_10": "nDCG@10",
    "recall_at_100": "Recall@100",
    "mrr_at_10": "MRR@10",
    "accuracy": "Accuracy",
    "knn_accuracy": "kNN",
    "spearman": "Spearman",
}
_SIZE_KEYS = "queries", "documents", "labels", "pairs"


def format_dataset_size(evaluation: dict[str, Any]) -> str:
    return ", ".join(f"{evaluation['counts'][key]:,} {key}" for key in _SIZE_KEYS if key in evaluation["counts"])


def list_omissions(evaluation: dict[str, Any], show_ids: bool = False) -> list[str]:
    """A stored page must not have `show_ids`, since a missing document may be one that was erased."""
    is_classification = evaluation["task"] == "classification"
    descriptions = {
        "missing_documents": "Judged documents missing from the corpus",
        "missing_queries": "Judged queries missing from the queries",
        "skipped_queries": "Queries skipped, with no relevant document in the corpus",
        "skipped_documents": f"Documents skipped, with {'a rare label' if is_classification else 'only a query'}",
        "multilabel_documents": "Documents skipped, with several labels",
    }
    ids = {"missing_documents": evaluation["missing_document_ids"], "missing_queries": evaluation["missing_query_ids"]}
    lines = []
    for key, description in descriptions.items():
        if count := evaluation["counts"].get(key):
            examples = ", ".join(repr(text[:40]) for text in ids.get(key, ())) if show_ids else ""
            lines.append(f"{description}: {count:,}{examples and f', such as {examples}'}")
    return lines
