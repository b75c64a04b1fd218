"""Keeps a run going when the setup of one of its cameras is wrong."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace

from humannet_ros.errors import HumanNetError, SetupError
from humannet_ros.geometry.camera import Camera
from humannet_ros.geometry.mounting import LEVEL_UP
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception

_PLACEHOLDER_CAMERA = Camera(640, 480, 525.0, 525.0, 319.5, 239.5)  # for a result without images


class FaultIsolator:
    """Disables a camera at its first `SetupError`, and raises only that of the last working one.

    From then on, the camera's frames lose their images, and have the error as their fault.

    Args:
        frames: Pairs of the frame to yield and the frame to pass to the pipeline.
        camera_count: The number of cameras in `frames`.
    """

    def __init__(self, frames: Iterable[tuple[Frame, Frame]], camera_count: int) -> None:
        self._frames, self._camera_count = iter(frames), camera_count
        self._faults: dict[str, str] = {}  # by the name of a disabled camera
        self._pending: deque[tuple[Frame, Frame | None]] = deque()  # None for a disabled camera
        self._read_error: HumanNetError | None = None

    def perceive_frames(
        self, pipeline: Pipeline
    ) -> Generator[tuple[Frame, Perception], None, None]:
        """Yield each frame with its result, in order; `pipeline` reads a few frames ahead."""
        while True:
            try:
                for perception in pipeline.perceive_frames(self._submit_frames()):
                    yield from self._pop_disabled_frames()
                    yield self._pending.popleft()[0], perception
                break
            except SetupError as error:
                if self._camera_count == 1:
                    raise
                self._disable_camera(error)
        yield from self._pop_disabled_frames()
        if self._read_error:
            raise self._read_error

    def _submit_frames(self) -> Iterator[Frame]:
        yield from [submitted for _, submitted in self._pending if submitted]  # after a restart
        try:
            for frame, submitted in self._frames:
                self._pending.append(self._apply_faults(frame, submitted))
                if frame.camera_name not in self._faults:
                    yield submitted
        except HumanNetError as error:  # held, because a restart of the pipeline would lose it
            self._read_error = error

    def _disable_camera(self, error: SetupError) -> None:
        """Disable the camera of the oldest frame that has no result."""
        name = next(frame.camera_name for frame, submitted in self._pending if submitted)
        self._faults[name] = str(error)
        if len(self._faults) == self._camera_count:
            causes = (f"camera {name}: {fault}" for name, fault in self._faults.items())
            raise SetupError("; ".join(causes)) from error
        self._pending = deque(self._apply_faults(*pair) for pair in self._pending)

    def _apply_faults(self, frame: Frame, submitted: Frame | None) -> tuple[Frame, Frame | None]:
        if frame.camera_name in self._faults:
            return replace(frame, depth=None, color=None), None
        return frame, submitted

    def _pop_disabled_frames(self) -> Iterator[tuple[Frame, Perception]]:
        while self._pending and self._pending[0][1] is None:
            frame, _ = self._pending.popleft()
            perception = Perception(
                people=[],
                depth=None,
                camera=frame.camera or _PLACEHOLDER_CAMERA,
                up=LEVEL_UP,
                camera_name=frame.camera_name,
                fault=self._faults[frame.camera_name],
            )
            yield frame, perception
