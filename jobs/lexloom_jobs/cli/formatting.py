"""The text summaries of a run and of a dry run."""

from lexloom_jobs.cli.common import Result, format_command, format_score, format_table
from lexloom_jobs.cli.ranking_format import format_rankings
from lexloom_jobs.utils.units import format_bytes, format_count

_MAX_DISPLAYED_PAIRS = 21  # all pairs of the 7 default distances of two spaces
_CORRELATION_HEADER = [
    "First",
    "Second",
    "Mantel",
    "p",
    "Partial r (linear)",
    "Partial r (polynomial)",
    "p",
    "Agreement",
]


def format_run_summary(result: Result, store: str | None) -> str:
    sections = [
        format_table(build_correlation_rows(result["correlations"], _MAX_DISPLAYED_PAIRS)),
        format_rankings(result["evaluations"]),
        _format_registered_versions(result) if result["registered"] else "",
        "\n".join(_format_embedding_counts(name, counts) for name, counts in result["embeddings"].items()),
    ]
    for name, reference in result["registered"].items():
        if blocked_reasons := result["held"].get(name):
            sections.append(_format_blocked_version(reference, blocked_reasons, store))
    sections.append(_format_footer(result, store))
    return "\n" + "\n\n".join(filter(None, sections))


def _format_registered_versions(result: Result) -> str:
    rows = [["Registered", "Champion", "Scores"]]
    for name, reference in result["registered"].items():
        champion = result["champions"][name] or "none"
        scores = {
            key: value for key, value in result["scores"].get(name, {}).items() if key not in result["evaluations"]
        }
        formatted_scores = [f"{key} {format_score(value)}" for key, value in scores.items() if value is not None]
        rows.append([reference, "this version" if champion == reference else champion, "  ".join(formatted_scores)])
    return format_table(rows)


def _format_embedding_counts(name: str, counts: Result) -> str:
    text = f"{name}: {format_count(counts['documents'], 'document')}"
    if "rows" in counts:
        text += f" in {format_count(counts['rows'], 'chunk')}"
    text += f", {format_count(counts['embedded'], 'text')} embedded"
    text += f", {counts['new_parts']:,} of {format_count(counts['parts'], 'segment')} new"
    if counts["empty"]:
        unit = "chunks" if "rows" in counts else "documents"
        text += f". {counts['empty']:,} {unit} have no word in the vocabulary, so their vectors are zero"
    if "neighbors_kept" in counts:
        text += (
            f". With dim, vectors lose {1 - counts['neighbors_kept']:.1%} of their 10 nearest neighbours"
            f" among {counts['neighbor_sample']:,}"
        )
    if "columns" in counts:
        text += (
            f"\n  Columns: {', '.join(f'{column} ({data_type})' for column, data_type in counts['columns'].items())}"
        )
    return text


def format_row_changes(counts: Result) -> str:
    return f"Rows to upsert: {counts['upserts']:,}. Keys to delete: {counts['deletes']:,}."


def _format_blocked_version(reference: str, blocked_reasons: list[str], store: str | None) -> str:
    lines = [
        f"{reference} was not promoted:",
        *(f"- {reason}" for reason in blocked_reasons),
        f"To accept it: {format_command(['promote', reference], store)}",
    ]
    return "\n  ".join(lines)


def _format_footer(result: Result, store: str | None) -> str:
    lines = []
    if blank_count := result["corpus"].get("blank"):
        lines.append(f"Blank:  {blank_count:,} records have no text")
    if result["malformed"]:
        lines.append(f"Skipped {result['corpus']['malformed']:,} malformed records, logged in {result['malformed']}")
    lines.append(f"Report: {result['report']}")
    lines.append(f"Try:    {format_command(result['example'], store)}")
    return "\n".join(lines)


def build_correlation_rows(correlations: list[Result], max_rows: int | None = None) -> list[list[str]]:
    """Return a header and one row per pair, by descending correlation. Return no rows if there is no pair."""
    if not correlations:
        return []
    ranked_pairs = sorted(correlations, key=lambda pair: -(pair.get("partial") or pair["mantel"] or -2))
    rows = [
        [
            pair["first"],
            pair["second"],
            format_score(pair["mantel"]),
            format_score(pair["p_value"]),
            format_score(pair.get("partial")),
            format_score(pair.get("beyond_length")),
            format_score(pair.get("partial_p_value")),
            pair.get("verdict", ""),
        ]
        for pair in ranked_pairs[:max_rows]
    ]
    if omitted_count := len(ranked_pairs) - len(rows):
        rows.append([f"and {omitted_count} more", *[""] * (len(_CORRELATION_HEADER) - 1)])
    return [_CORRELATION_HEADER, *rows]


def format_dry_run_summary(result: Result) -> str:
    rows = [["Stage", "Status", "Memory", "Stores", "Scratch"]]
    for stage in result["stages"]:
        sizes = [format_bytes(stage[key]) if stage[key] else "" for key in ("memory", "stored", "scratch")]
        rows.append([stage["name"], stage["status"], *sizes])

    lines = [format_table(rows), ""]
    if "tokens" in result["corpus"]:
        lines.append(f"Tokens: about {result['corpus']['tokens']:,}")
    for resource, required_bytes in result["needs"].items():
        limit_bytes = result["limits"][resource]
        limit_text = f", of {format_bytes(limit_bytes)}" if limit_bytes else ""
        lines.append(f"{resource.title() + ':':<8}about {format_bytes(required_bytes)}{limit_text}")
    return "\n".join(lines)
