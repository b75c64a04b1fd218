"""One frame in, people out. The node, the command line and the evaluator all call this."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from humannet_ros.config import MAX_CAMERA_COUNT, Config
from humannet_ros.errors import HumanNetError, InputError, SetupError, WeightsError
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.floor import fit_floor, get_configured_floor
from humannet_ros.geometry.mounting import LEVEL_UP, rotate_by_quarter_turns
from humannet_ros.geometry.skeleton import JOINTS
from humannet_ros.inference.pretrained import format_missing_models_message, list_missing_models
from humannet_ros.pipeline.camera_context import CameraContext
from humannet_ros.pipeline.health import HealthLimits
from humannet_ros.pipeline.setup_checks import check_depth_range, check_optical_frame
from humannet_ros.pipeline.setup_search import SetupSearch
from humannet_ros.pipeline.validation import ValidatedFrame, validate_frame
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person, transform_people
from humannet_ros.tracking.sensor_state import SensorState
from humannet_ros.tracking.tracker import WEAK_SCORE_FRACTION, Tracker

if TYPE_CHECKING:
    from humannet_ros.color.estimator import ColorEstimator

_MAX_STREAM_COUNT = 4  # more threads only contend for the GIL


class DetectedFrame(NamedTuple):
    """The result of `Pipeline.detect_frame`: a frame, its untracked people and its camera."""

    frame: ValidatedFrame
    perception: Perception
    context: CameraContext


class Pipeline:
    """Detects and tracks the people that up to eight cameras see, with one set of networks.

    Each camera may have its own thread for `perceive`, `detect_frame`, `track_frame` and
    `configure`. Call `reset` and `close` only while no frame is being processed.

    Attributes:
        config: The settings; `configure` replaces them.
        device: "cpu" or "cuda".
        device_reason: Why `device: auto` did not select CUDA; otherwise empty.
        uses_color: Whether color images are used.
        color_reason: Why `mode: auto` does not use them, with the remedy; otherwise empty.
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        live: bool = False,
        recorded: bool = False,
        camera_count: int = 1,
    ) -> None:
        """Load the networks.

        Args:
            config: The settings.
            live: Run the color detector in a background thread, so that no frame waits for it.
            recorded: Give each thread its own frame. This makes `perceive_many` faster and
                `perceive` slower.
            camera_count: The number of threads that call `perceive` or `detect_frame`. Their
                depth images run in parallel, and divide `config.threads` among them.
        """
        # Imported here so that the messages and `--help` load without an inference runtime.
        from humannet_ros.pipeline.devices import load_depth_estimator, select_device

        self.config, self._live = config or Config(), live
        self._health_limits = HealthLimits()
        mode, models = self.config.mode, self.config.models
        lacks_models = mode != "depth" and list_missing_models(models)
        self.color_reason = format_missing_models_message(models) if lacks_models else ""
        if self.color_reason and mode != "auto":
            raise WeightsError(f"mode is {mode}, but {self.color_reason}")
        self.uses_color = mode != "depth" and not self.color_reason
        load, self.device, self.device_reason = select_device(self.config)
        self._load_once = cache(load)  # the cameras' color estimators share their networks
        frame_count = _MAX_STREAM_COUNT if recorded else min(camera_count, _MAX_STREAM_COUNT)
        self._stream_count = max(min(self.config.threads, frame_count), 1)
        load = partial(load, stream_count=self._stream_count)
        self._depth = None if mode == "color" else load_depth_estimator(load, self.config)
        self._color: ColorEstimator | None = None
        self._cameras: dict[str, CameraContext] = {}
        self._tracker_lock, self._color_lock = threading.Lock(), threading.RLock()
        self.reset()
        if mode in ("color", "rgbd"):
            self.load_color()

    def configure(self, config: Config, health_limits: HealthLimits | None = None) -> None:
        """Replace the settings between frames. Those that select networks must not change."""
        self.config, self._health_limits = config, health_limits or self._health_limits

    def load_color(self) -> "ColorEstimator":
        """Load the color networks now; `mode: auto` otherwise waits for a color image."""
        from humannet_ros.color.estimator import ColorEstimator

        with self._color_lock:
            if self._color is None:
                self._color = ColorEstimator(self._load_once, self.config, live=self._live)
            return self._color

    def reset(self) -> None:
        """Discard all tracks, and the state of every camera."""
        self._close_additional_estimators()
        self._tracker, self._cameras = Tracker(), {}
        if self._color:
            self._color.pose_estimator.reset()

    def close(self) -> None:
        """Stop a live pipeline's background threads."""
        self._close_additional_estimators()
        if self._color:
            self._color.pose_estimator.close()

    def process(
        self, depth: np.ndarray | None = None, camera: Camera | None = None, **arguments: Any
    ) -> list[Person]:
        """Return only the people of `perceive`, which takes the same arguments.

        Raises:
            InputError: As in `perceive`, and also if nobody is found while `Perception.fault` is
                set, because an empty list would claim that nobody is there.
        """
        perception = self.perceive(depth, camera, **arguments)
        if perception.fault and not perception.people:
            raise InputError(perception.fault)
        return perception.people

    def perceive(
        self,
        depth: np.ndarray | None = None,
        camera: Camera | None = None,
        *,
        color: np.ndarray | None = None,
        color_camera: Camera | None = None,
        color_from_camera: np.ndarray | None = None,
        stamp: float | None = None,
        fixed_from_camera: np.ndarray | None = None,
        up: np.ndarray | None = None,
        depth_scale: float | None = None,
        camera_name: str = "",
    ) -> Perception:
        """Find the people in a depth image, a color image or both. `Frame` describes the arguments.

        Raises:
            InputError: An argument is invalid, or an image's size is not its camera's.
            SetupError: The depth unit, the intrinsics or the pose is wrong; or this is one of
                several cameras and has no pose.
        """
        frame = Frame(
            depth=depth,
            camera=camera,
            color=color,
            color_camera=color_camera,
            color_from_camera=color_from_camera,
            stamp=stamp,
            fixed_from_camera=fixed_from_camera,
            up=up,
            depth_scale=depth_scale,
            camera_name=camera_name,
        )
        return self.perceive_frame(frame)

    def perceive_frame(self, frame: Frame) -> Perception:
        """Do as `perceive` for a `Frame`."""
        return self._run(self._validate(frame))

    def perceive_many(self, frames: Iterable[Mapping[str, Any]]) -> Iterator[Perception]:
        """Do as `perceive_frames` for mappings of `perceive`'s arguments."""
        return self.perceive_frames(Frame(**arguments) for arguments in frames)

    def perceive_frames(self, frames: Iterable[Frame]) -> Iterator[Perception]:
        """Yield each frame's result, while worker threads estimate depth a few frames ahead.

        The frames may come from several cameras, unsynchronized and slightly out of order.
        """
        pending: deque[tuple[ValidatedFrame, Future[Perception]]] = deque()
        remaining, input_error = map(self._validate, frames), None
        with ThreadPoolExecutor(self._stream_count, "depth") as pool:
            while True:
                try:
                    while not input_error and len(pending) <= self._stream_count:
                        if (frame := next(remaining, None)) is None:
                            break
                        pending.append((frame, pool.submit(self._estimate_depth, frame)))
                except HumanNetError as error:  # raised after the results of the earlier frames
                    input_error = error
                if not pending:
                    break
                frame, future = pending.popleft()
                yield self._run(frame, future.result())
        if input_error:
            raise input_error

    def detect_frame(self, frame: Frame) -> DetectedFrame:
        """Do the first part of `perceive_frame`, which different cameras may run concurrently."""
        return self._detect(self._validate(frame))

    def _run(self, frame: ValidatedFrame, prefetched: Perception | None = None) -> Perception:
        """Run the algorithm on one frame. `prefetched` is its `_estimate_depth`, if computed."""
        return self.track_frame(self._detect(frame, prefetched))

    def _detect(self, frame: ValidatedFrame, prefetched: Perception | None = None) -> DetectedFrame:
        """Run the steps that concern only the frame's own camera."""
        # 1. Detect people in depth, and verify the depth unit and the mount against them.
        context = self._cameras[frame.camera_name]
        perception = prefetched or self._estimate_depth(frame)
        check_optical_frame(frame.frame_id, frame.up, up_disputed=perception.up_disputed)
        setup = SetupSearch() if frame.stamp is None else context.setup
        perception = setup.verify_depth(frame, perception, self._estimate_depth)
        if frame.stamp is not None and context.sensor_state.is_late(perception, frame.stamp):
            return DetectedFrame(frame, perception, context)

        # 2. Decide whether the camera can see.
        fault = context.check_health(frame, perception, self._health_limits) or perception.fault
        perception = replace(perception, fault=fault, camera_name=frame.camera_name)

        # 3. Detect people in color, and fuse them with those from depth.
        if frame.color is not None:
            perception = self._add_color(frame, perception, context)
        return DetectedFrame(frame, perception, context)

    def track_frame(self, detected: DetectedFrame) -> Perception:
        """Do the second part of `perceive_frame`. Call it before that camera's next frame."""
        # 4. Track the people of a stamped frame with those of all cameras; rank those of any other.
        frame, perception, context = detected
        if frame.stamp is None:
            kept = [person for person in perception.people if person.score >= self.config.min_score]
            people = [person.updated(id=rank) for rank, person in enumerate(kept, 1)]
        else:
            with self._tracker_lock:
                perception = context.sensor_state.track_frame(
                    perception, frame.stamp, frame.fixed_from_camera, self.config, frame.frame_id
                )
            people = perception.all_people
            if perception.depth is not None:
                context.depth_up = perception.up

        # 5. Project the joints into the input image.
        joints = np.array([person.joints for person in people]).reshape(-1, len(JOINTS), 3)
        pixels = frame.camera.project(joints)
        people = [person.updated(pixels=pixels[index]) for index, person in enumerate(people)]
        own_count = len(people) - len(perception.other_people)
        return replace(perception, people=people[:own_count], other_people=people[own_count:])

    def _validate(self, frame: Frame) -> ValidatedFrame:
        """Validate a frame, and create the state of its camera at first use."""
        validated, name = validate_frame(frame, self.config, self.color_reason), frame.camera_name
        if name not in self._cameras:
            with self._tracker_lock:
                if len(self._cameras) == MAX_CAMERA_COUNT:
                    raise SetupError(
                        f"camera_name {name!r} exceeds the limit of {MAX_CAMERA_COUNT} cameras; "
                        f"the pipeline already has {', '.join(map(repr, self._cameras))}"
                    )
                self._cameras[name] = CameraContext(SensorState(self._tracker, name))
        return self._cameras[name].fill_missing_up(validated)

    def _get_min_detection_score(self, frame: ValidatedFrame) -> float:
        """Lower `min_score` where a weak detection can extend a track or agree with color."""
        stands_alone = frame.stamp is None and frame.color is None
        return self.config.min_score * (1 if stands_alone else WEAK_SCORE_FRACTION)

    def _estimate_depth(self, frame: ValidatedFrame) -> Perception:
        """Detect people in depth. This reads no state, so any thread may call it."""
        if frame.depth is None or self._depth is None:
            up = LEVEL_UP if frame.up is None else frame.up
            return Perception(people=[], depth=None, camera=frame.camera, up=up)
        depth, camera = frame.camera.undistort(frame.depth, frame.depth_scale)
        upright_depth, upright_camera, rotation = rotate_by_quarter_turns(
            depth, camera, frame.quarter_turns
        )
        estimate = self._depth.estimate(
            upright_depth,
            upright_camera,
            min_score=self._get_min_detection_score(frame),
            max_people=self.config.max_people,
            up=frame.up,
        )
        people, up = estimate.people, estimate.up
        if not people:
            check_depth_range(frame.depth, frame.depth_scale)
        if frame.quarter_turns:
            camera_from_upright = np.eye(4)
            camera_from_upright[:3, :3] = rotation.T
            people, up = transform_people(people, camera_from_upright), up @ rotation
        return Perception(
            people=people,
            depth=depth,
            camera=camera,
            up=up,
            up_disputed=estimate.up_disputed,
            stages=self._depth.stages,
        )

    def _ensure_color_estimator(self, context: CameraContext) -> "ColorEstimator":
        """Return a camera's color estimator. The first camera takes that of `load_color`."""
        if context.color_estimator is None:
            with self._color_lock:
                estimator = self.load_color()
                if any(other.color_estimator is estimator for other in [*self._cameras.values()]):
                    estimator = type(estimator)(self._load_once, self.config, live=self._live)
                context.color_estimator = estimator
        return context.color_estimator

    def _close_additional_estimators(self) -> None:
        for context in self._cameras.values():
            if context.color_estimator and context.color_estimator is not self._color:
                context.color_estimator.pose_estimator.close()

    def _add_color(
        self, frame: ValidatedFrame, perception: Perception, context: CameraContext
    ) -> Perception:
        """Detect people in color, and fuse them with `perception.people`."""
        from humannet_ros.fusion.person_fusion import fuse_people

        assert frame.color is not None
        estimator = self._ensure_color_estimator(context)
        config, depth = self.config, perception.depth
        up = frame.up if depth is None else perception.up
        if up is None and frame.stamp is not None:
            # A camera keeps its tilt when its depth stops.
            up = context.color_roll.up if context.depth_up is None else context.depth_up
            perception = perception if up is None else replace(perception, up=up)
        if frame.stamp is not None:
            floor = context.sensor_state.get_floor(config, perception.up)
        else:
            floor = None if depth is None else fit_floor(depth, perception.camera, perception.up)
            floor = floor or get_configured_floor(config.camera_height, perception.up)
        view = frame.color.rotate_upright(up)
        detections = estimator.estimate(
            view,
            config,
            min_score=self._get_min_detection_score(frame),
            stamp=frame.stamp,
            up=up,
            floor=floor,
            depth_people=None if depth is None else perception.people,
        )
        people = fuse_people(perception, detections, view, estimator.skinner)
        if up is None and frame.stamp is not None and context.color_roll.update(people):
            estimator.pose_estimator.reset()  # its tracks are in the rolled image
            return self._add_color(frame, perception, context)
        return replace(
            perception,
            people=sorted(people, key=lambda person: -person.score)[: config.max_people],
            color=frame.color.image,
            color_camera=frame.color.camera,
            color_from_camera=frame.color_from_camera,
            stages=perception.stages | (estimator.stages if detections else {"detector"}),
        )
