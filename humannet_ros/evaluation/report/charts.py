"""The report's charts, as SVG. They contain only numbers and fixed labels, never user text."""

import io
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from humannet_ros.evaluation.metrics import Metrics

_AXIS_COLOR, _DATA_COLOR, _ACCENT_COLOR = "#44505c", "#3d7ab8", "#c8551b"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "humannet",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    **dict.fromkeys(
        ("axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), _AXIS_COLOR
    ),
}


def use_report_style() -> Any:
    """Return a context manager that overrides the user's matplotlib settings."""
    return matplotlib.style.context(["default", _STYLE])


def draw_histogram(summary: Metrics, x_label: str, y_label: str, scale: float = 1) -> bytes:
    """Draw the result of `Histogram.summarize`, with its values multiplied by `scale`."""
    axes, bins = _create_axes(x_label, y_label), summary["histogram"]
    axes.stairs(bins["counts"], scale * np.array(bins["edges"]), fill=True, color=_DATA_COLOR)
    for name, key, line_style in (("mean", "mean", "-"), ("p95", "percentile_95", ":")):
        value = float(f"{scale * summary[key]:.3g}")
        axes.axvline(value, color=_ACCENT_COLOR, linestyle=line_style, label=f"{name} {value:g}")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _encode_svg(axes)


def draw_person_counts(people_per_frame: Metrics) -> bytes:
    """Draw the number of frames with each number of people."""
    axes, frame_counts = _create_axes("People per frame", "frames"), people_per_frame["frames_with"]
    axes.bar(range(len(frame_counts)), frame_counts, color=_DATA_COLOR)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _encode_svg(axes)


def draw_timeline(people_per_frame: Metrics) -> bytes:
    """Draw the number of people against the frame index."""
    axes, means = _create_axes("Frame", "people"), people_per_frame["timeline"]
    edges = np.arange(len(means) + 1) * people_per_frame["timeline_step"]
    frame_count = sum(people_per_frame["frames_with"])
    axes.stairs(means, np.minimum(edges, frame_count), fill=True, color=_DATA_COLOR)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return _encode_svg(axes)


def draw_reliability(reliability: Metrics) -> bytes:
    """Draw the fraction of true positives against the score."""
    axes = _create_axes("Score; area shows the number of detections", "true positive fraction")
    scores, fractions, counts = (
        np.array([each[key] for each in reliability["bins"]]) for key in ("score", "real", "count")
    )
    diagonal = scores.min() - 0.05, 1
    axes.plot(diagonal, diagonal, ":", color=_AXIS_COLOR, label="calibrated")
    axes.plot(scores, fractions, color=_DATA_COLOR)
    areas = 8 + 150 * counts / counts.max()
    axes.scatter(scores, fractions, areas, color=_DATA_COLOR, clip_on=False)
    return _encode_svg(axes)


def draw_coverage(tracking: Metrics) -> bytes:
    """Draw the measured coverage of the confidence ellipses against their nominal level."""
    axes = _create_axes("Confidence level of the ellipse", "measured coverage")
    axes.plot((0, 1), (0, 1), ":", color=_AXIS_COLOR, label="calibrated")
    for name, color in (("position", _DATA_COLOR), ("velocity", _ACCENT_COLOR)):
        if (coverage := tracking[f"{name}_coverage"])["held"]:
            axes.plot(coverage["expected"], coverage["held"], "o-", color=color, ms=4, label=name)
    return _encode_svg(axes)


def _create_axes(x_label: str, y_label: str) -> Axes:
    axes = Figure((3.9, 2.6)).add_axes((0.16, 0.18, 0.8, 0.71))
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def _encode_svg(axes: Axes) -> bytes:
    if axes.get_legend_handles_labels()[1]:
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.99), ncol=3, columnspacing=1)
    file = io.BytesIO()
    axes.figure.savefig(file, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return file.getvalue()
