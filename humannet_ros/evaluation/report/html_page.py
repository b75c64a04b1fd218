"""The HTML report: one self-contained file without scripts or external resources."""

import base64
from pathlib import Path

from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.bodies import MATCH_DISTANCE, MAX_RANGE, MIN_VISIBLE_FRACTION
from humannet_ros.evaluation.metrics.identity import MATCH_SIMILARITY
from humannet_ros.evaluation.metrics.unlabeled import SURFACE_TOLERANCE
from humannet_ros.extras import import_extra

_TEMPLATE_PATH = Path(__file__).parents[2] / "assets" / "report.html"
_LIMITS = {
    "match_iou": MATCH_SIMILARITY,
    "match_distance": MATCH_DISTANCE,
    "max_range": MAX_RANGE,
    "min_visible_fraction": MIN_VISIBLE_FRACTION,
    "surface_tolerance": SURFACE_TOLERANCE,
}


def check_page_extras() -> None:
    """Raise `MissingExtraError` unless `render_page` can run."""
    for module_name in ("jinja2", "matplotlib"):
        import_extra(module_name, "the HTML report")


def render_page(
    report: Metrics, images: list[bytes], label_pictures: dict[str, list[bytes]] | None = None
) -> bytes:
    """Render a `ReportBuilder`'s summary, with an "input" entry, and its JPEG `images`.

    A report with a "labels" entry needs `LabelReport`'s `label_pictures`. All text is escaped.
    """
    check_page_extras()
    import jinja2

    from humannet_ros.evaluation.report import charts

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number=_format_number, data_uri=_encode_data_uri)
    template = environment.from_string(_TEMPLATE_PATH.read_text(encoding="utf-8"))
    with charts.use_report_style():
        page = template.render(
            report,
            labels=report.get("labels"),
            label_pictures=label_pictures,
            images=images,
            charts=charts,
            limits=_LIMITS,
        )
    return page.encode(errors="backslashreplace")  # a file name need not be valid UTF-8


def _format_number(value: float | None, digits: int = 3, scale: float = 1) -> str:
    return "\N{EN DASH}" if value is None else f"{scale * value:,.{digits}f}"


def _encode_data_uri(data: bytes, subtype: str = "svg+xml") -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(data).decode()}"
