"""What the doctor keeps of one topic while it listens."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any

from humannet_ros.diagnostics.remedies import describe_missing_images
from humannet_ros.errors import InputError
from humannet_ros.geometry.transform_buffer import convert_to_seconds
from humannet_ros.io.synchronizer import STAMP_RUN_LENGTH, StampResolver
from humannet_ros.messages.encodings import get_encoding
from humannet_ros.structures.diagnostic import Diagnostic, Level

_SAMPLE_INTERVAL, _MAX_SAMPLE_COUNT = 0.095, 100  # s; the last 10 s at 10 Hz bound the memory


class StreamCapture:
    """The times of a topic's messages, and a sample of its images for slower checks afterward.

    Args:
        decode: Decodes a message, or raises `InputError`; None for a topic without images.

    Attributes:
        latest: The last message, or None.
        latest_image: The last image that could be decoded, or None.
        times: The header stamp and the receive time of each message, in seconds.
    """

    def __init__(self, decode: Callable[[Any], Any] | None = None) -> None:
        self._decode = decode
        self.latest: Any = None
        self.latest_image: Any = None
        self.times: list[tuple[float, float]] = []
        self._decode_faults: Counter[str] = Counter()
        self._samples: deque[tuple[int, Any]] = deque(maxlen=_MAX_SAMPLE_COUNT)  # index, message

    @property
    def frame_id(self) -> str:
        return str(self.latest.header.frame_id).lstrip("/")

    def add_message(self, receive_time: float, message: Any) -> None:
        self.latest = message
        self.times.append((convert_to_seconds(message.header.stamp), receive_time))
        if self._decode is None:
            return
        try:
            self.latest_image = self._decode(message)
        except InputError as error:
            self._decode_faults[str(error)] += 1
            return
        self._decode_faults[""] += 1
        samples = self._samples
        if not samples or receive_time - self.times[samples[-1][0]][1] >= _SAMPLE_INTERVAL:
            samples.append((len(self.times) - 1, message))

    def resolve_stamps(self) -> list[float]:
        """Return the time that the node would use for each message."""
        resolver = StampResolver([stamp for stamp, _ in self.times[:STAMP_RUN_LENGTH]])
        return [resolver.resolve(*times) for times in self.times]

    def check_images(
        self, name: str, topic: str, check: Callable[[Any, float], str] | None, *, required: bool
    ) -> Iterator[Diagnostic]:
        """Report decoding faults and those of `check`, or else the encoding and the rate.

        Args:
            name: The diagnostics' name.
            topic: The topic of this capture.
            check: Given an image and its stamp, returns the fault or "", or raises `InputError`.
            required: The node cannot work without this stream.
        """
        level = Level.ERROR if required else Level.WARNING
        if not self.times:
            yield Diagnostic(level, describe_missing_images(topic), name=name)
            return
        check_faults = list(self._check_samples(check)) if check else []
        has_fault = False
        for faults, is_ongoing in (
            (self._decode_faults, False),
            (Counter(check_faults), any(check_faults[-1:])),
        ):
            total_count = faults.total()
            if fault_count := total_count - faults[""]:
                fault = next(text for text, _ in faults.most_common() if text)
                is_persistent = is_ongoing or 2 * fault_count > total_count
                message = f"{topic}, {fault_count} of {total_count} frames: {fault}"
                yield Diagnostic(level if is_persistent else Level.WARNING, message, name=name)
                has_fault = True
        if not has_fault:
            duration = self.times[-1][1] - self.times[0][1]
            rate = f" at {(len(self.times) - 1) / duration:.1f} Hz" if duration > 0 else ""
            yield Diagnostic(Level.OK, f"{topic}: {get_encoding(self.latest)}{rate}", name=name)

    def decode_samples(self) -> Iterator[tuple[Any, float]]:
        """Yield each sampled image with its stamp."""
        assert self._decode is not None
        stamps = self.resolve_stamps()
        for index, message in self._samples:
            yield self._decode(message), stamps[index]

    def _check_samples(self, check: Callable[[Any, float], str]) -> Iterator[str]:
        for image, stamp in self.decode_samples():
            try:
                yield check(image, stamp)
            except InputError as error:
                yield str(error)
