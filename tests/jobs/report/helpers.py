"""The outcomes of a space, its embeddings and its study, each at version 2."""

from lexloom_jobs.report.outcome import ModelOutcome

KINDS = {"words": "svd", "other": "svd", "docs": "embeddings", "study": "study"}


def create_model(name, status, previous=1, **fields):
    reference = f"news-{name}/2"
    previous_champion = reference if status == "unchanged" else previous and f"news-{name}/{previous}"
    return ModelOutcome(
        name,
        KINDS[name],
        reference,
        previous_champion,
        decided_champion=previous_champion if status in ("held", "failed", "eligible") else reference,
        is_confirmed=status != "unconfirmed",
        blocked_reasons=["a reason"] if status in ("held", "failed") else [],
        failed_gates=status == "failed",
        space_names=[] if KINDS[name] == "svd" else ["words"],
        **fields,
    )
