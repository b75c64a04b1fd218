"""Output formats. Each `open_*` function is a context manager that yields a `FrameWriter`."""

from collections.abc import Callable

from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception

FrameWriter = Callable[[Frame, Perception], None]
