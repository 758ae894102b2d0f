"""The wording and order of a study's pairs in the report."""

from lexloom_jobs.execution.stage import Metadata

VERDICT_PHRASES = {
    "identical": "are practically the same",
    "strong": "agree strongly",
    "moderate": "agree moderately",
    "weak": "agree weakly",
    "length only": "agree only through the texts’ lengths",
    "unclear": "may agree, but the evidence is too thin to say",
    "unrelated": "show little or no agreement",
    "opposed": "tend to opposite answers",
    "undefined": "cannot be compared: one is constant, or the texts are too few",
}


def sort_pairs_by_relevance(summary: Metadata) -> list[Metadata]:
    """Return pairs of one metric in two spaces, then other cross-space pairs, then the rest, each by agreement."""
    verdicts = list(VERDICT_PHRASES)

    def get_sort_key(pair: Metadata) -> tuple[int, int, float]:
        first, second = summary["distances"][pair["first"]], summary["distances"][pair["second"]]
        if first.get("space") == second.get("space"):
            group = 2
        else:
            has_same_metric = all(first.get(key) == second.get(key) for key in ("metric", "homology"))
            group = 0 if has_same_metric else 1
        return group, verdicts.index(pair["verdict"]), -(pair["partial"] or 0)

    return sorted((pair | {"index": index} for index, pair in enumerate(summary["correlations"])), key=get_sort_key)
