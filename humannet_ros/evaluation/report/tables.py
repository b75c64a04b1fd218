"""Terminal tables of a recording's report and of each protocol's metrics."""

from collections.abc import Callable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.joints import JOINT_TOLERANCE
from humannet_ros.evaluation.protocols.validation_sets import MIN_HEADLINE_FRAMES

Rows = list[Sequence[object]]
"""The header row, then the body rows."""
_METRIC_LABELS = {
    "box_iou": "box IoU",
    "chamfer": "Chamfer distance, m",
    "emd": "exact EMD, m",
    "point_to_surface": "point to surface, m",
    "joint_error": "joint error, m",
}
_IDENTITY_KEYS = ("hota", "idf1", "mota")
_HEADLINE_LABEL = f"mean, {MIN_HEADLINE_FRAMES}+ frames"


def tabulate_protocol(protocol: str, metrics: Metrics) -> Table:
    """Tabulate a protocol's `metrics`. A protocol without a formatter gets one row per value."""
    format_rows = _FORMATTERS.get(protocol)
    rows = format_rows(metrics) if format_rows else [(protocol, ""), *_flatten_metrics(metrics)]
    return _build_table(rows)


def tabulate_recording(report: Metrics) -> Table:
    """Tabulate the main metrics of `ReportBuilder.summarize`."""

    def format_median(key: str) -> str:
        return _format_number(report[key]["median"], ".1f", 1000)

    rows: Rows = [("Recording", f"{report['frames']} frames")]
    if faults := report["faults"]:
        rows.append(("frames with an input fault", sum(fault["frames"] for fault in faults)))
        rows.append(("  without people; not counted", sum(f["without_people"] for f in faults)))
    rows += [
        ("people per frame", f"{report['people_per_frame']['mean']:.2f}"),
        ("median processing time, ms", format_median("processing_time")),
        ("median depth fit error, mm", format_median("fit_error")),
    ]
    if report["tracked"]:
        rows.append(("tracks", report["track_seconds"]["count"]))
        rows.append(("median jitter, mm", format_median("jitter")))
    if labeled := report["truth"]:
        rows += [(name, _format_number(labeled[name], ".3f")) for name in ("recall", "precision")]
        rows += [
            (f"{label}, matched people", _format_number(labeled[key]["mean"], ".4f"))
            for key, label in _METRIC_LABELS.items()
        ]
        if identities := (labeled["tracking"] or {}).get("identities"):
            rows += _format_identities(identities)
    if labels := report.get("labels"):
        rows += [
            (f"labeled people, in {labels['frames']} frames", labels["people"]),
            *((name, _format_number(labels[name], ".3f")) for name in ("recall", "precision")),
            ("2D box IoU, matched people", _format_number(labels["box_iou"]["mean"], ".3f")),
            *(_format_identities(labels["identities"]) if labels["identities"] else ()),
        ]
    return _build_table(rows)


def _format_identities(identities: Metrics) -> Rows:
    return [
        *((key.upper(), _format_number(identities[key], ".3f")) for key in _IDENTITY_KEYS),
        ("identity switches", identities["switches"]),
    ]


def _build_table(rows: Rows) -> Table:
    (title, *columns), *body = rows
    table = Table(str(title), box=box.SIMPLE_HEAD)
    for column in columns:
        table.add_column(str(column), justify="right")
    for row in body:
        table.add_row(*(Text(str(cell)) for cell in row))  # directory names are not markup
    return table


def _format_number(value: float | None, specification: str, scale: float = 1) -> str:
    return "-" if value is None else format(scale * value, specification)


def _flatten_metrics(metrics: Metrics, indent: str = "") -> Rows:
    rows: Rows = []
    for key, value in metrics.items():
        label = indent + str(key).replace("_", " ")
        if isinstance(value, dict):
            rows += [(label, ""), *_flatten_metrics(value, indent + "  ")]
        elif isinstance(value, float | None):
            rows.append((label, _format_number(value, ".4g")))
        else:
            rows.append((label, value))
    return rows


def _format_joints(metrics: Metrics) -> Rows:
    fractions = {"all joints": metrics["all_joints"], "wrists": metrics["wrists"]}
    fractions |= {f"  {name}": fraction for name, fraction in metrics["per_joint"].items()}
    fractions[f"person found, of {metrics['frames']} frames"] = metrics["found"]
    header = ("Real Kinect joints", f"within {JOINT_TOLERANCE * 100:.0f} cm")
    return [header, *((label, f"{fraction:.1%}") for label, fraction in fractions.items())]


def _format_people(metrics: Metrics) -> Rows:
    count_keys, ratio_keys = ("frames", "people", "found", "false"), ("recall", "precision")
    rows: Rows = [("People found", *count_keys, *ratio_keys)]
    for name, score in {**metrics["folders"], _HEADLINE_LABEL: metrics}.items():
        counts = (score.get(key, "") for key in count_keys)
        rows.append((name, *counts, *(_format_number(score[key], ".3f") for key in ratio_keys)))
    return rows


def _format_five(metrics: Metrics) -> Rows:
    return [
        ("Five people from behind", "found", "facing away"),
        ("pcl_five_people", metrics["count"], metrics["facing_away"]),
    ]


def _format_false_positives(name: str, score: Metrics) -> Sequence[object]:
    return name, score["frames"], score["false"], _format_number(score["per_frame"], ".3f")


def _format_empty(metrics: Metrics) -> Rows:
    scores = {**metrics["folders"], "all frames": metrics}
    return [
        ("False positives in empty rooms", "frames", "false", "per frame"),
        *(_format_false_positives(name, score) for name, score in scores.items()),
    ]


def _format_synthetic(metrics: Metrics) -> Rows:
    def format_error(key: str) -> str:
        return _format_number(metrics[key], ".1f")

    return [
        ("Synthetic", f"{metrics['scenes']} scenes"),
        ("required people", metrics["people"]),
        ("recall", f"{metrics['found']:.1%}"),
        ("joint error of matched people, mm", format_error("joint_error_mm")),
        ("body error of matched people, mm", format_error("body_error_mm")),
        ("joint error with misses, mm", format_error("joint_error_with_missed_mm")),
        ("  excluded: scene has no detection", metrics["without_detection"]),
        ("false positives per scene", f"{metrics['false_per_scene']:.3f}"),
    ]


def _format_paper(metrics: Metrics) -> Rows:
    rows: Rows = [("HumanNet protocol", "with misses", "matched", "perfect body", "people")]
    for key, label in _METRIC_LABELS.items():
        if (summary := metrics[key])["with_missed"] is not None:
            values = summary["with_missed"], summary["mean"], metrics["perfect_body"].get(key)
            rows.append((label, *(_format_number(v, ".4f") for v in values), summary["count"]))
    missed_count = metrics["people"] - metrics["found"]
    return [*rows, ("missed", "", "", "", missed_count), ("false", "", "", "", metrics["false"])]


def _format_groups(metrics: Metrics) -> Rows:
    def format_row(name: str, group: Metrics) -> Sequence[object]:
        error = _format_number(group["joint_error"]["mean"], ".1f", 1000)
        return name, group["people"], _format_number(group["recall"], ".3f"), error

    rows: Rows = [("Synthetic, by group", "people", "recall", "joints, mm")]
    rows.append(format_row("all", metrics))
    for breakdown, groups in metrics["breakdowns"].items():
        rows.append((breakdown.replace("_", " "),))
        rows += [format_row(f"  {name}", group) for name, group in groups.items()]
    error = _format_number(metrics["reliability"]["calibration_error"], ".3f")
    return [*rows, ("calibration error of scores", "", error)]


def _format_rgbd(metrics: Metrics) -> Rows:
    def format_row(name: str, fused: Metrics, depth: Metrics) -> Sequence[object]:
        ratios = (score[key] for score in (fused, depth) for key in ("recall", "precision"))
        return name, *(_format_number(ratio, ".3f") for ratio in ratios)

    depth_only = metrics["depth_alone"]
    range_keys = ("median_share", "bias_share", "near_bound_holds")
    return [
        ("RGB-D", "recall", "precision", "depth recall", "depth precision"),
        *(format_row(n, s, depth_only["folders"][n]) for n, s in metrics["folders"].items()),
        format_row(_HEADLINE_LABEL, metrics, depth_only),
        (),
        ("Range from color only", "people", "median error", "bias", "bound holds"),
        *(
            (f"by {source}", errors["people"], *(f"{errors[key]:.1%}" for key in range_keys))
            for source, errors in metrics["color_range"].items()
        ),
        (),
        ("False positives", "frames", "false", "per frame"),
        _format_false_positives("empty rooms", metrics["empty"]),
    ]


def _format_photos(metrics: Metrics) -> Rows:
    errors = {
        f"{key}_error": metrics[key]["calibration_error"]
        for key in ("calibration", "weak_calibration")
    }
    others = {key: value for key, value in metrics.items() if f"{key}_error" not in errors}
    return [("Photos", ""), *_flatten_metrics(others | errors)]


def _format_walks(metrics: Metrics) -> Rows:
    columns, error = (metrics["reported"], metrics["obstacles"]), metrics["velocity_error"]
    count_keys = ("people", "missed", "false", "switches")
    rows: Rows = [
        ("Simulated walks", "all reported", "obstacles only"),
        *((key.upper(), *(f"{c[key]:.3f}" for c in columns)) for key in _IDENTITY_KEYS),
        *((f"  {key}", *(c[key] for c in columns)) for key in count_keys),
        ("mean velocity error when walking, m/s", _format_number(error["mean"], ".3f"), ""),
        ("  p95", _format_number(error["percentile_95"], ".3f"), ""),
    ]
    for name in ("position", "velocity"):
        coverage = metrics[f"{name}_coverage"]
        rows += [
            (f"{name} inside the {level:.0%} ellipse", f"{fraction:.1%}", "")
            for level, fraction in zip(coverage["expected"], coverage["held"] or (), strict=False)
            if level in (0.5, 0.95)
        ]
    return rows


def _format_turning(metrics: Metrics) -> Rows:
    speeds = (_format_number(metrics[key], ".3f") for key in ("mean", "percentile_95"))
    return [
        ("Robot turning at 1 rad/s", "samples", "mean", "p95"),
        ("speed of standing people, m/s", metrics["samples"], *speeds),
    ]


def _format_entering(metrics: Metrics) -> Rows:
    keys, first_point = ("mean", "median", "worst", "never"), metrics["first_point"]
    return [
        (f"{len(metrics['frames'])} people entering", *keys),
        ("frames until confirmed", *(_format_number(metrics[key], ".3g") for key in keys)),
        ("  until an obstacle point", *(_format_number(first_point[key], ".3g") for key in keys)),
    ]


def _format_approach(metrics: Metrics) -> Rows:
    fractions = (f"{fraction:.1%}" for fraction in (metrics["share"], min(metrics["films"])))
    return [
        ("Approaching a low camera", "frames", "all sequences", "worst sequence"),
        ("frames with an obstacle", metrics["frames"], *fractions),
    ]


def _format_driving(metrics: Metrics) -> Rows:
    values = (f"{metrics[key]:.4g}" for key in ("minutes", "false", "per_10_minutes"))
    return [
        ("Driving through empty rooms", "minutes", "total", "per 10 minutes"),
        ("false obstacles", *values),
        ("frames with a false fault", "", metrics["fault_frames"]),
    ]


def _format_two(metrics: Metrics) -> Rows:
    ids = " ".join(map(str, metrics["ids"]))
    return [
        ("Two people, as a sequence", "ids", "frames", "with exactly two"),
        ("realsense_two", ids, metrics["frames"], metrics["exactly_two"]),
    ]


_FORMATTERS: dict[str, Callable[[Metrics], Rows]] = {
    "joints": _format_joints,
    "people": _format_people,
    "five": _format_five,
    "empty": _format_empty,
    "synthetic": _format_synthetic,
    "groups": _format_groups,
    "paper": _format_paper,
    "rgbd": _format_rgbd,
    "photos": _format_photos,
    "walks": _format_walks,
    "turning": _format_turning,
    "entering": _format_entering,
    "approach": _format_approach,
    "driving": _format_driving,
    "two": _format_two,
}
