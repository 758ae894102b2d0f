"""Commands that move the champion or reject a version, and that show what moved."""

from typing import TYPE_CHECKING, Annotated

import typer

from lexloom.errors import InputError
from lexloom_jobs.cli.common import (
    JsonOption,
    Result,
    StoreOption,
    format_command,
    format_score,
    format_table,
    print_result,
)
from lexloom_jobs.cli.formatting import format_row_changes

if TYPE_CHECKING:
    from lexloom_registry import Version
    from lexloom_registry.catalog.promotion_history import AliasMove

app = typer.Typer()

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="A registered model, such as news-words.")]
AloneOption = Annotated[
    bool, typer.Option("--alone", help="Move only this model, without the space, embeddings or study that go with it.")
]
_MAX_DISPLAYED_VERSIONS = 10


@app.command("promote")
def promote_version(
    reference: Annotated[str, typer.Argument(metavar="REF", help="NAME/3, NAME@alias, or NAME to keep its champion.")],
    baseline: Annotated[bool, typer.Option("--baseline", help="Also make it the baseline.")] = False,
    alone: AloneOption = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make a version the champion, whatever its gates said. After a rollback, this lets runs promote again."""
    from lexloom_registry.catalog import promotion
    from lexloom_registry.catalog.mlflow_registry import Registry
    from lexloom_registry.storage.store import Store

    version = _resolve_registered_version(reference, store)
    registry = Registry.open_for_reading(Store.from_uri(store))
    result = _summarize_moves(promotion.promote(registry, version.name, version.number, baseline=baseline, alone=alone))
    lines = [_describe_moves(result), *["It is the baseline too."] * baseline]
    if version.is_rejected:
        lines.append("It is no longer rejected.")
    print_result(result, as_json, "\n".join([*lines, "A run will replace it with a version that passes the gates."]))


@app.command("reject")
def reject_version(
    reference: Annotated[str, typer.Argument(metavar="REF", help="NAME/3 or NAME@alias, but not the champion.")],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Mark a version so that no run promotes it. What was made from it is rejected too."""
    from lexloom_registry.catalog.mlflow_registry import Registry
    from lexloom_registry.catalog.rejection import reject
    from lexloom_registry.storage.store import Store

    version = _resolve_registered_version(reference, store)
    _, *dependents = reject(Registry.open_for_reading(Store.from_uri(store)), version.name, version.number)
    result = {"rejected": version.reference, "also_rejected": [dependent.reference for dependent in dependents]}
    lines = [
        f"Rejected {version.reference}. No run will promote it.",
        *(f"With it: {dependent.reference}." for dependent in dependents),
        f"To undo this and make it champion: {format_command(['promote', version.reference], store)}",
    ]
    print_result(result, as_json, "\n".join(lines))


@app.command("rollback")
def roll_back_model(
    name: NameArgument, alone: AloneOption = False, store: StoreOption = None, as_json: JsonOption = False
) -> None:
    """Return to the champion before this one. Runs then promote nothing, until the next `promote`."""
    from lexloom_registry.catalog import promotion
    from lexloom_registry.catalog.mlflow_registry import Registry
    from lexloom_registry.storage.store import Store

    result = _summarize_moves(promotion.rollback(Registry.open_for_reading(Store.from_uri(store)), name, alone=alone))
    print_result(result, as_json, f"{_describe_moves(result)}\nRuns will promote nothing until: lexloom promote {name}")


@app.command("history")
def show_history(name: NameArgument, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """List a model's promotions and rollbacks, and its versions with their scores."""
    from lexloom_registry.catalog.mlflow_registry import Registry
    from lexloom_registry.catalog.promotion_history import PromotionHistory
    from lexloom_registry.client.diff import get_scores
    from lexloom_registry.storage.store import Store

    registry = Registry.open_for_reading(Store.from_uri(store))
    history = PromotionHistory.load(registry, name)
    versions = [
        {
            "version": version.number,
            "aliases": version.aliases,
            "compatibility": version.compatibility,
            "held": version.blocked_reasons,
            "rejected": history.find_rejection(version) is not None,
            "scores": get_scores(version),
        }
        for version in registry.list_versions(name)
    ]
    print_result({"name": name, "history": history.events, "versions": versions}, as_json, _format_history)


@app.command("diff")
def show_diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="NAME, NAME@alias, NAME/3, or a pulled directory.")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    k: Annotated[int, typer.Option("-k", "--k", min=1, help="How many words to list of each kind.")] = 10,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what moved between two versions: settings, scores, words gained and lost, and shifts of meaning."""
    from lexloom_registry.client.diff import diff_versions

    print_result(diff_versions(old, new, store, k=k), as_json, _format_diff)


def _resolve_registered_version(reference: str, store: str | None) -> Version:
    from lexloom_registry import resolve

    if (version := resolve(reference, store)).artifact.manifest.pulled_from:
        raise InputError(
            f"{reference} is a pulled directory, which may be from another store. Give {version.reference}."
        )
    return version


def _summarize_moves(moves: list[AliasMove]) -> Result:
    first, *others = (
        {
            "champion": move.version.reference,
            "previous": move.history.champion and f"{move.history.name}/{move.history.champion}",
        }
        for move in moves
    )
    return first | {"also_moved": others} if others else first


def _describe_moves(result: Result) -> str:
    def describe_previous(move: Result) -> str:
        return f" It was {move['previous']}." if move["previous"] not in (None, move["champion"]) else ""

    lines = [f"The champion is {result['champion']}.{describe_previous(result)}"]
    lines += [f"With it: {move['champion']}.{describe_previous(move)}" for move in result.get("also_moved", ())]
    return "\n".join(lines)


def _build_score_rows(versions: list[Result]) -> list[list[str]]:
    defined_names = (name for version in versions for name, value in version["scores"].items() if value is not None)
    score_names = list(dict.fromkeys(defined_names))
    rows = [["Version", *score_names]]
    for version in versions:
        rows.append([str(version["version"]), *(format_score(version["scores"].get(name)) for name in score_names)])
    return rows


def _format_history(result: Result) -> str:
    event_rows = [["Time", "Action", "Champion", "By"]]
    for event in result["history"]:
        event_rows.append([event["time"] or "unknown", event["action"], str(event["version"]), event["by"]])
    header, *version_rows = _build_score_rows(result["versions"])
    reason_rows = []
    for row, version in zip(version_rows, result["versions"], strict=True):
        states = [*version["aliases"], *["rejected"] * version["rejected"]]
        row += [version["compatibility"] or "", ", ".join(states) or ("held" if version["held"] else "")]
        reason_rows += [[f"{version['version']} is held:", reason] for reason in version["held"]]
    tables = [event_rows, [[*header, "Compatibility", ""], *version_rows], reason_rows]
    return "\n\n".join(format_table(rows) for rows in tables if rows)


def _format_diff(result: Result) -> str:
    def format_value(value: object) -> str:
        if value is None:
            return "none"
        return f"{value:,}" if type(value) is int else str(value)

    rows = [["", result["old"], result["new"]]]
    for section in "settings", "corpus":
        rows += [[key, *map(format_value, pair)] for key, pair in result[section].items()]
    rows += [[name, *map(format_score, pair)] for name, pair in result["scores"].items() if pair != [None, None]]
    sections = [format_table(rows), f"Their vectors may {'' if result['compatible'] else 'not '}be mixed."]
    if result["rows"]:
        sections.append(format_row_changes(result["rows"]))
    if result["words"]:
        sections += _format_word_changes(result["words"])
    if len(result["nights"]) > 2:
        sections.append(format_table(_build_score_rows(result["nights"][-_MAX_DISPLAYED_VERSIONS:])))
    return "\n\n".join(sections)


def _format_word_changes(changes: Result) -> list[str]:
    rows = [[f"{kind.title()} {changes[kind]:,}", " ".join(changes[f"{kind}_words"])] for kind in ("gained", "lost")]
    kept_words, kept_neighbors = format_score(changes["kept"]), format_score(changes["overlap"])
    sections = [format_table(rows), f"Frequent words kept: {kept_words}. Their neighbours kept: {kept_neighbors}."]
    shift_rows = [
        [shift["word"], format_score(shift["shift"]), " ".join(shift["before"]), " ".join(shift["after"])]
        for shift in changes["shifted"]
    ]
    if shift_rows:
        sections.append(format_table([["Shifted most", "By", "Was near", "Is near"], *shift_rows]))
    return sections
