"""Accumulates the content of a report, one frame at a time."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from humannet_ros.config import Config
from humannet_ros.datasets.ground_truth import FrameGroundTruth
from humannet_ros.errors import MissingExtraError
from humannet_ros.evaluation.fault_log import FaultLog, is_unusable
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.accuracy import AccuracyMetrics, MetricBudget
from humannet_ros.evaluation.metrics.histogram import Histogram
from humannet_ros.evaluation.metrics.identity import import_motrics
from humannet_ros.evaluation.metrics.surfaces import check_emd_extras, import_open3d
from humannet_ros.evaluation.metrics.tracking import TrackingMetrics
from humannet_ros.evaluation.metrics.unlabeled import UnlabeledMetrics
from humannet_ros.evaluation.report.failure_cases import (
    MIN_CASE_SPACING,
    FailureCase,
    WorstCases,
    build_labeled_case,
    build_unlabeled_case,
    draw_failure_case,
)
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception

REPORT_VERSION = 1
SEQUENCE_SURFACE_STRIDE = 10
"""In a sequence, boxes and surfaces are compared in every nth frame: neighbors are similar."""


class ReportBuilder:
    """Scores frames with or without ground truth. It stores no frames except the failure cases.

    A frame with a fault and no people is not counted as an empty room in `people_per_frame`.
    Against ground truth, its people count as missed.

    Args:
        config: The pipeline's settings.
        frame_count: Number of frames that will be added.
        tracking: Whether the frames are tracked sequences.
        emd_count: Number of people with an exact EMD; None if there is no ground truth.

    Raises:
        MissingExtraError: `emd_count` is positive, and a library for the EMD is missing.
    """

    def __init__(
        self, config: Config, *, frame_count: int, tracking: bool, emd_count: int | None = None
    ) -> None:
        self._config, self._tracking = config, tracking
        self._notes: list[str] = []
        self._faults, self._worst_cases = FaultLog(), WorstCases[FailureCase]()
        self._unlabeled_metrics = UnlabeledMetrics(config.track_timeout)
        self._processing_times, self._frame_intervals = Histogram(), Histogram()
        self._last_stamp: float | None = None
        self._surface_stride = SEQUENCE_SURFACE_STRIDE if tracking else 1
        self._accuracy_metrics: AccuracyMetrics | None = None
        self._tracking_metrics: TrackingMetrics | None = None
        if emd_count is not None:
            if emd_count:
                check_emd_extras()
            has_open3d = self._try_import(import_open3d)
            budget = MetricBudget(frame_count, emd_count, self._surface_stride, has_open3d)
            self._accuracy_metrics = AccuracyMetrics(config.architecture, budget)
            if tracking:
                has_motrics = self._try_import(import_motrics)
                self._tracking_metrics = TrackingMetrics(identities=has_motrics)

    def add(
        self,
        frame: Frame,
        perception: Perception,
        *,
        processing_time: float,
        ground_truth: FrameGroundTruth | None = None,
        recording: str = "",
    ) -> None:
        """Score one frame.

        Args:
            frame: The input. A tracked frame must have a stamp.
            perception: The pipeline's result.
            processing_time: Seconds that the pipeline took.
            ground_truth: If the dataset has any.
            recording: The sequence's name, in a dataset of several.
        """
        people, unlabeled = perception.people, self._unlabeled_metrics
        frame = replace(frame, depth_scale=self._config.depth_scale or frame.depth_scale)
        self._processing_times.add(processing_time)
        self._faults.record(perception, f"{recording}/{frame.name}" if recording else frame.name)
        fits = {} if is_unusable(perception) else unlabeled.add(people, frame)
        if frame.stamp is not None:
            if self._last_stamp is not None and frame.stamp > self._last_stamp:
                self._frame_intervals.add(frame.stamp - self._last_stamp)
            self._last_stamp = frame.stamp
            if self._tracking:
                unlabeled.update_tracks(people, frame.stamp, frame.fixed_from_camera)
        if ground_truth and self._accuracy_metrics:
            matching = self._accuracy_metrics.add(people, ground_truth)
            case = build_labeled_case(frame, people, ground_truth, matching)
            if self._tracking_metrics:
                self._tracking_metrics.add(people, ground_truth)
        else:
            case = build_unlabeled_case(frame, people, fits)
        if case and frame.depth is not None:
            spacing = MIN_CASE_SPACING if self._tracking else 0
            self._worst_cases.add(case, recording, self._processing_times.count, spacing)

    def add_note(self, text: str) -> None:
        """Record an omission or assumption of the report. Duplicates are ignored."""
        if text not in self._notes:
            self._notes.append(text)

    def end_recording(self) -> None:
        """End the current recording; the next frame, if any, starts another."""
        self._last_stamp = None
        self._unlabeled_metrics.end_recording()
        if self._tracking_metrics:
            self._tracking_metrics.end_sequence()

    def summarize(self) -> Metrics:
        """Return the report's content, in meters and seconds."""
        labeled_metrics = self._accuracy_metrics and {
            **self._accuracy_metrics.summarize(),
            "surface_stride": self._surface_stride,
            "tracking": self._tracking_metrics and self._tracking_metrics.summarize(),
        }
        return {
            "format_version": REPORT_VERSION,
            "settings": asdict(self._config),
            "tracked": self._tracking,
            "frames": self._processing_times.count,
            "faults": self._faults.summarize(),
            "frame_interval": self._frame_intervals.summarize(),
            "processing_time": self._processing_times.summarize(),
            **self._unlabeled_metrics.summarize(),
            "truth": labeled_metrics,
            "worst": [
                {"recording": recording, "frame": case.frame.name, "reason": case.reason}
                for recording, case in self._worst_cases.list_cases()
            ],
            "notes": self._notes,
        }

    def draw_failure_cases(self) -> list[bytes]:
        """Return a JPEG image for each entry of "worst" in `summarize`."""
        return [draw_failure_case(case) for _, case in self._worst_cases.list_cases()]

    def _try_import(self, import_library: Callable[[], Any]) -> bool:
        """Return whether an optional library can be imported; if not, note the install command."""
        try:
            import_library()
        except MissingExtraError as error:
            self.add_note(str(error))
            return False
        return True
