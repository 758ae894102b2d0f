"""The text form of an evaluation's ranking."""

from lexloom_jobs.cli.common import Result, format_score, format_table
from lexloom_jobs.report.ranking_text import METRIC_LABELS, format_dataset_size, list_omissions
from lexloom_jobs.utils.units import format_bytes


def format_rankings(evaluations: Result) -> str:
    return "\n\n".join(_format_ranking(name, evaluation) for name, evaluation in evaluations.items())


def format_interval(score: Result) -> str:
    return f"{format_score(score['low'])} to {format_score(score['high'])}"


def _format_ranking(name: str, evaluation: Result) -> str:
    main_metric, ranking = evaluation["metric"], evaluation["ranking"]
    metrics = [metric for metric in ranking[0]["metrics"] if metric in METRIC_LABELS and metric != main_metric]
    score_labels = [METRIC_LABELS[main_metric], "95% interval", *(METRIC_LABELS[metric] for metric in metrics)]
    rows = [["Space", *score_labels, "Dim", "Size", "Texts/s", "Better than"]]
    for entry in ranking:
        scores = [format_score(entry["metrics"][metric]["value"]) for metric in metrics]
        main_score = format_score(entry["value"]), format_interval(entry)
        rows.append([entry["name"], *main_score, *scores, *_format_cost(entry), ", ".join(entry["better_than"])])
    footer_lines = [_format_verdict(evaluation["comparisons"][0]), *list_omissions(evaluation, show_ids=True)]
    title = f"{name}: {evaluation['task']}, {format_dataset_size(evaluation)}"
    return "\n".join([title, format_table(rows, "  "), *(f"  {line}" for line in footer_lines)])


def _format_cost(entry: Result) -> list[str]:
    if entry["is_baseline"]:
        return ["", "", ""]
    speed = entry["texts_per_second"]
    speed_text = "reused" if speed is None else f"{speed:,.{int(speed < 10)}f}"
    return [str(entry["dim"]), format_bytes(entry["bytes"]), speed_text]


def _format_verdict(comparison: Result) -> str:
    """`comparison` is that of the first two."""
    first, second = comparison["first"], comparison["second"]
    evidence = f"{comparison['value']:+.3f} ({format_interval(comparison)}), p = {comparison['p_value']:.2g}"
    if comparison["significant"]:
        return f"{first} is better than {second}: {evidence}"
    return f"The difference between {first} and {second} may be noise: {evidence}"
