"""Runs the doctor's checks on all cameras of a graph or a bag."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from humannet_ros.cli.doctor.camera_checks import CameraCheck, CameraCheckOptions
from humannet_ros.cli.doctor.camera_discovery import discover_cameras
from humannet_ros.cli.doctor.launch_command import build_camera_command, build_rig_command
from humannet_ros.cli.doctor.rig_checks import check_rig
from humannet_ros.cli.doctor.topic_selection import (
    CameraTopics,
    read_first_messages,
    report_unassigned_topics,
    select_topics,
)
from humannet_ros.cli.doctor.topic_source import TopicSource
from humannet_ros.config import Config
from humannet_ros.errors import WeightsError
from humannet_ros.messages.camera_requests import CameraRequest, derive_camera_names
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.diagnostic import Diagnostic, Level


def check_cameras(
    source: TopicSource,
    requests: Sequence[CameraRequest],
    options: CameraCheckOptions,
    pipeline: Pipeline | None,
) -> Iterator[Diagnostic]:
    """Listen to all cameras at once and yield the diagnostics, ending with the launch command."""
    if list(requests) == [CameraRequest()] and options.mode != "color":
        requests = discover_cameras(source) or requests
    names, messages = derive_camera_names(requests), read_first_messages(source, requests)
    checks: dict[str, CameraCheck] = {}
    selections: dict[str, CameraTopics] = {}
    for name, request in zip(names, requests, strict=True):
        mode = request.resolve_mode(options.mode)
        topics, diagnostics = select_topics(source, request, requests, mode, messages)
        yield from (_name_camera(diagnostic, name) for diagnostic in diagnostics)
        if topics.depth or topics.color:
            mode = mode if topics.depth else "color"
            own_options = replace(options, mode=mode, optical_frame=request.optical_frame)
            selections[name] = topics
            checks[name] = CameraCheck(source, own_options, topics, messages, pipeline)
    if not checks:
        return
    yield from report_unassigned_topics(source, requests, [*selections.values()], messages)

    _capture_messages(source, list(checks.values()), options.duration)
    for name, check in checks.items():
        yield from (_name_camera(diagnostic, name) for diagnostic in check.run_checks())
    if len(requests) == 1:
        options = replace(options, optical_frame=requests[0].optical_frame)
        command = build_camera_command(source, selections[""], options)
    else:
        if pipeline and (color_checks := [each for each in checks.values() if each.has_only_color]):
            _detect_color_people(color_checks, replace(pipeline.config, mode="color"))
        observations = [check.get_observations(name) for name, check in checks.items()]
        yield from check_rig(source.transforms, [*filter(None, observations)])
        optical_frames = {
            name: each.optical_frame for name, each in zip(names, requests, strict=True)
        }
        command = build_rig_command(source, selections, optical_frames, options)
    yield Diagnostic(Level.OK, command, name="launch")


def _capture_messages(source: TopicSource, checks: list[CameraCheck], duration: float) -> None:
    topics = list(dict.fromkeys(topic for check in checks for topic in check.captures))
    for topic, *received in source.read_messages(topics, duration):
        for check in checks:
            if capture := check.captures.get(topic):
                capture.add_message(*received)


def _detect_color_people(checks: list[CameraCheck], config: Config) -> None:
    with suppress(WeightsError):  # `check_models` reports it, and the cameras remain unverified
        pipeline = Pipeline(config)
        for check in checks:
            check.detect_color_people(pipeline)


def _name_camera(diagnostic: Diagnostic, name: str) -> Diagnostic:
    return replace(diagnostic, message=f"{name}: {diagnostic.message}") if name else diagnostic
