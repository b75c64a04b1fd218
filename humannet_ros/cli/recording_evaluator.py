"""`humannet evaluate` on a recording: run the pipeline, and write the JSON and HTML report."""

import json
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer
from rich.console import Console

from humannet_ros.atomic import write_atomically
from humannet_ros.cli.config_options import create_pipeline
from humannet_ros.cli.input_options import InputOptions
from humannet_ros.cli.label_evaluator import LabelEvaluator, read_color_view
from humannet_ros.cli.output_paths import prepare_outputs
from humannet_ros.cli.playback import EXIT_SKIPPED_FRAMES, Playback
from humannet_ros.cli.signals import defer_signals
from humannet_ros.cli.terminal import create_progress_display, escape_unprintable, print_message
from humannet_ros.config import Config
from humannet_ros.datasets.box_labels import read_box_labels
from humannet_ros.datasets.ground_truth import (
    GROUND_TRUTH_DIRECTORY,
    FrameGroundTruth,
    GroundTruthDataset,
)
from humannet_ros.datasets.label_search import find_label_file, find_recording
from humannet_ros.errors import ConfigError, InputError
from humannet_ros.evaluation.report.html_page import render_page
from humannet_ros.evaluation.report.report_builder import ReportBuilder
from humannet_ros.evaluation.report.tables import tabulate_recording
from humannet_ros.io.bags.reader import find_bag
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.frame import NOMINAL_RATE, Frame

# Input files that the first `Playback` does not list: labels, and a dataset's other sequences.
_INPUT_PATTERNS = (
    "*camera.json",
    "*/camera.json",
    "*/depth/*",
    f"**/{GROUND_TRUTH_DIRECTORY}/*",
    "boxes.json",
    "labels.json",
    "annotations.json",
)


class RecordingEvaluator:
    """Plays an input as `humannet run` does, and scores the results.

    A dataset's manifest determines whether it is tracked, and its ground truth provides the frame
    rate and camera poses that image files lack.

    Args:
        path: The input.
        config: The pipeline's settings.
        input_options: How the input is read.
        label_path: A file of labeled boxes.
        search_labels: Without `label_path` or a dataset, use a label file beside the input.
    """

    def __init__(
        self,
        path: Path,
        config: Config,
        input_options: InputOptions,
        *,
        label_path: Path | None = None,
        search_labels: bool = True,
    ) -> None:
        self._dataset = dataset = GroundTruthDataset.find(path)
        self._root, self._input_options = path, input_options
        self._path = path if dataset else find_recording(path)
        self._label_notes: list[str] = []
        if dataset and label_path:
            raise ConfigError(f"{path} has its own ground truth, so --labels does not apply")
        if search_labels and not (label_path or dataset):
            label_path = find_label_file(self._path, self._label_notes.append)
        self._label_set = read_box_labels(label_path) if label_path else None
        recordings = dataset.list_recordings() if dataset else []
        self._recordings: Sequence[GroundTruthDataset | None] = recordings or [None]
        playback = self._open_playback(self._recordings[0], config.mode)
        self._config, self._first_playback = playback.resolve_mode(config)
        labeled_count = sum(recording.manifest["frames"] for recording in recordings)
        self._frame_count = labeled_count or len(self._first_playback)
        self._skipped_count, self._warnings = 0, list[str]()
        self._label_evaluator: LabelEvaluator | None = None
        if self._label_set:
            print_message(f"Labels: {self._label_set.path} ({self._label_set.format_name})")
            has_depth = self._first_playback.modality != "color"
            color_view = read_color_view(self._path, input_options) if has_depth else None
            self._label_evaluator = LabelEvaluator(
                self._label_set, self._first_playback, color_view, self._label_notes.append
            )

    def write_report(self, json_path: Path | None, html_path: Path | None, emd_count: int) -> None:
        """Score every frame, or those before an interruption, and write both files.

        A path that is None is derived from the other path, or else from the input's name.

        Raises:
            InputError: No frame is usable. Nothing is written.
            typer.Exit: The report is written, but frames were skipped, faulty or interrupted.
        """
        json_path, html_path = self._prepare_output_paths(json_path, html_path)
        builder = ReportBuilder(
            self._config,
            frame_count=self._frame_count,
            tracking=self._first_playback.tracking,
            emd_count=emd_count if self._dataset else None,
        )
        with closing(create_pipeline(self._config)) as pipeline, defer_signals() as signals:
            if self._config.mode != "depth":
                pipeline.load_color()
            description = escape_unprintable(self._path.name)
            with (
                create_progress_display() as progress,
                closing(self._score_frames(pipeline, builder)) as steps,
            ):
                for _ in progress.track(steps, self._frame_count, description=description):
                    if signals:
                        builder.add_note("The run was interrupted; later frames are missing.")
                        break
        report = {"input": self._describe_input(pipeline), **builder.summarize()}
        unusable_count = sum(fault["without_people"] for fault in report["faults"])
        if unusable_count == report["frames"]:
            causes = "".join(f": {fault['message']}" for fault in report["faults"][:1])
            raise InputError(f"{self._path} has no usable frame{causes}")
        labels, is_complete = self._label_evaluator, not (signals or self._skipped_count)
        report["labels"] = labels and labels.summarize(is_complete=is_complete)
        report["notes"] = [*self._label_notes, *report["notes"]]
        # The table comes first, so that the main results survive a failed write.
        Console().print(tabulate_recording(report))
        for note in report["notes"]:
            print_message(note, style="yellow")
        report["notes"] = [*dict.fromkeys(self._warnings), *report["notes"]]
        write_atomically(json_path, (json.dumps(report, indent=2) + "\n").encode())
        label_pictures = labels.draw_pictures() if labels else {}
        write_atomically(
            html_path, render_page(report, builder.draw_failure_cases(), label_pictures)
        )
        print_message(f"Wrote {json_path} and {html_path}")
        if signals or self._skipped_count or unusable_count:
            raise typer.Exit(128 + signals[0] if signals else EXIT_SKIPPED_FRAMES)

    def _prepare_output_paths(
        self, json_path: Path | None, html_path: Path | None
    ) -> tuple[Path, Path]:
        root = (find_bag(self._root) or self._root).resolve()
        name = root.name if root.is_dir() else root.stem  # a directory's dots may belong to a date
        template = json_path or html_path or Path(f"{name}-evaluation.json")
        json_path = json_path or template.with_suffix(".json")
        html_path = html_path or template.with_suffix(".html")
        directory = self._dataset.directory if self._dataset else self._path
        inputs = [path for pattern in _INPUT_PATTERNS for path in directory.glob(pattern)]
        inputs += [self._label_set.path] if self._label_set else []
        prepare_outputs([json_path, html_path], inputs=[*self._first_playback.files, *inputs])
        return json_path, html_path

    def _score_frames(
        self, pipeline: Pipeline, builder: ReportBuilder
    ) -> Generator[None, None, None]:
        """Score one frame for each iteration."""
        for index, dataset in enumerate(self._recordings):
            playback = self._first_playback
            if index:
                playback = self._open_playback(dataset, self._config.mode)
            pipeline.reset()
            try:
                yield from self._score_recording(pipeline, builder, playback, dataset)
            finally:
                builder.end_recording()
                self._skipped_count += playback.skipped_count
                self._warnings += playback.warnings
            if dataset and playback.skipped_count:
                raise InputError(
                    f"{dataset.directory} has unreadable frames, and a dataset is scored only whole"
                )

    def _score_recording(
        self,
        pipeline: Pipeline,
        builder: ReportBuilder,
        playback: Playback,
        dataset: GroundTruthDataset | None,
    ) -> Iterator[None]:
        name = dataset.directory.name if dataset and len(self._recordings) > 1 else ""
        with playback.open_frames() as frames:
            for index, (frame, ground_truth) in enumerate(_attach_ground_truth(frames, dataset)):
                if not index and frame.color is not None:
                    playback.process_frame(pipeline, frame)  # a warm-up, which loads networks
                    pipeline.reset()
                start_time = time.perf_counter()
                perception = playback.process_frame(pipeline, frame)
                processing_time = time.perf_counter() - start_time
                builder.add(
                    self._fill_stamp(frame, playback, builder),
                    perception,
                    processing_time=processing_time,
                    ground_truth=ground_truth,
                    recording=name,
                )
                if self._label_evaluator:
                    depth_scale = self._config.depth_scale or frame.depth_scale
                    self._label_evaluator.add(replace(frame, depth_scale=depth_scale), perception)
                yield

    def _fill_stamp(self, frame: Frame, playback: Playback, builder: ReportBuilder) -> Frame:
        """Give a tracked frame its playback stamp, and note a missing pose or an assumed rate."""
        if not playback.tracking:
            return frame
        if frame.fixed_from_camera is None:
            builder.add_note("Some frames have no camera pose, so jitter includes camera motion.")
        stated_rate = self._input_options.rate or (self._label_set and self._label_set.rate)
        if frame.stamp is None and not (stated_rate or self._dataset):
            builder.add_note(f"The images have no stamps; {NOMINAL_RATE:g} Hz is assumed.")
        return replace(frame, stamp=playback.get_stamp(frame))

    def _open_playback(self, dataset: GroundTruthDataset | None, mode: str) -> Playback:
        options, labels = self._input_options, self._label_set
        if not dataset:
            # Ids say that a directory of photos is a sequence, as MOTChallenge's img1 is.
            as_sequence = bool(labels and labels.has_ids and self._path.is_dir())
            if labels and as_sequence and not find_bag(self._path):
                options = replace(options, rate=options.rate or labels.rate)
            return Playback(self._path, options, mode, as_sequence=as_sequence)
        path = dataset.directory
        if not dataset.rate:
            options = replace(options, no_tracking=True)
        elif not find_bag(path):
            options = replace(options, rate=options.rate or dataset.rate)
        playback = Playback(path, options, mode)
        if len(playback) != (expected_count := dataset.manifest["frames"]):
            raise InputError(
                f"{path} has {len(playback)} frames, but ground truth for {expected_count}"
            )
        return playback

    def _describe_input(self, pipeline: Pipeline) -> dict[str, Any]:
        return {
            "path": str(self._path),
            "topics": self._first_playback.topics,
            "dataset": self._dataset and self._dataset.manifest,
            "skipped": self._skipped_count,
            "device": pipeline.device,
        }


def _attach_ground_truth(
    frames: Iterable[Frame], dataset: GroundTruthDataset | None
) -> Iterator[tuple[Frame, FrameGroundTruth | None]]:
    """Pair frames with ground truth. An image file gets the pose that a bag would have on /tf."""
    for frame in frames:
        ground_truth = dataset.read_frame(frame.name) if dataset else None
        if ground_truth and frame.stamp is None:
            yield replace(frame, fixed_from_camera=ground_truth.fixed_from_camera), ground_truth
        else:
            yield frame, ground_truth
