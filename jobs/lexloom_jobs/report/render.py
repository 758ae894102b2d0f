"""Renders the report's templates. A page is one HTML file that opens offline."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from lexloom_jobs.report.ranking_text import METRIC_LABELS, format_dataset_size, list_omissions
from lexloom_jobs.utils.units import format_bytes, format_count
from lexloom_registry.storage.manifest import compute_digest

if TYPE_CHECKING:
    from jinja2 import Environment

REPORT_FILE = "report.html"
_REPORT_DIRECTORY = Path(__file__).parent
_TEMPLATE_DIRECTORY = _REPORT_DIRECTORY / "templates"


def render_template(name: str, variables: Mapping[str, object]) -> str:
    return _create_environment().get_template(f"{name}.html.jinja").render(variables)


def compute_source_digest() -> str:
    """Return a digest of the report's code and templates, for the keys of the stages that render them."""
    paths = sorted([*_REPORT_DIRECTORY.glob("*.py"), *_TEMPLATE_DIRECTORY.iterdir()])
    return compute_digest([path.read_text("utf-8") for path in paths])


def _read_plotly() -> str:
    from plotly.offline import get_plotlyjs

    return get_plotlyjs()


@cache
def _create_environment() -> Environment:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {
        "format_bytes": format_bytes,
        "format_noun_count": format_count,
        "format_dataset_size": format_dataset_size,
        "list_omissions": list_omissions,
    }
    environment.globals |= {"metric_labels": METRIC_LABELS, "read_plotly": _read_plotly}
    return environment
