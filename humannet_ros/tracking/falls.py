"""Fall detection from the heights of one person's joints over time.

A fall is a descent from an upright pose to a torso on the floor within `descent_duration`. The
final height separates it from lying down on a bed, and the neck's height from sitting or bending.
Detection often fails on a falling body, so a fast descent that ends in a dropout is a fall too.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class FallParameters:
    """Tuned thresholds. Heights are meters above the floor, and durations are seconds."""

    # An upright pose, which includes sitting on a chair.
    upright_neck_height: float = 0.75
    upright_spine_cosine: float = 0.7  # to up
    # A torso on the floor.
    floor_torso_height: float = 0.35  # mean of the pelvis and the neck
    floor_neck_height: float = 0.45
    floor_spine_cosine: float = 0.6
    floor_duration: float = 0.2
    min_sample_count: int = 3  # within that duration, or that of a recovery
    descent_duration: float = 3.0  # from the last upright pose
    # A descent that ends in a dropout.
    dropout_duration: float = 0.5
    dropout_window: float = 0.7  # before the last detection
    dropout_descent: float = 0.6  # of the neck within that window
    dropout_neck_height: float = 0.5  # below that of a crouch
    dropout_extent: float = 0.8  # or else this `TorsoSample.extent`, with a low pelvis
    dropout_pelvis_height: float = 0.7
    dropout_spine_cosine: float = 0.7
    tilted_spine_cosine: float = 0.9  # of the detection before the last: one alone may be wrong
    # Getting up.
    recovery_pelvis_height: float = 0.4
    recovery_duration: float = 0.7
    sample_interval: float = 0.02  # limits the history's length at high frame rates


FALL_PARAMETERS = FallParameters()


class TorsoSample(NamedTuple):
    """One detection. `extent` is the horizontal distance from the neck to the ankles, meters."""

    time: float
    pelvis_height: float
    neck_height: float
    spine_cosine: float
    extent: float

    @property
    def is_upright(self) -> bool:
        """Whether the person stands, or sits on a seat."""
        return (
            self.neck_height > FALL_PARAMETERS.upright_neck_height
            and self.spine_cosine > FALL_PARAMETERS.upright_spine_cosine
        )

    @property
    def is_on_floor(self) -> bool:
        """Whether the torso lies on the floor."""
        parameters = FALL_PARAMETERS
        return (
            self.pelvis_height + self.neck_height < 2 * parameters.floor_torso_height
            and self.neck_height < parameters.floor_neck_height
            and self.spine_cosine < parameters.floor_spine_cosine
        )


class FallState:
    """The recent torso samples of one person.

    Attributes:
        is_fallen: The person has fallen, and has not got up since.
    """

    def __init__(self) -> None:
        self.is_fallen = False
        self._samples: deque[TorsoSample] = deque()
        self._transition_time = 0.0  # since when the samples contradict `is_fallen`
        self._transition_count = 0  # of those samples

    @property
    def is_descending(self) -> bool:
        """Whether the last two samples are tilted, and end a fast descent from an upright pose."""
        parameters, samples = FALL_PARAMETERS, self._samples
        if len(samples) < 2:
            return False
        previous, last = samples[-2], samples[-1]
        if max(previous.spine_cosine, last.spine_cosine) > parameters.tilted_spine_cosine:
            return False
        recent = [each for each in samples if last.time - each.time <= parameters.dropout_window]
        descent = max(each.neck_height for each in recent) - last.neck_height
        return descent > parameters.dropout_descent and any(each.is_upright for each in samples)

    def clear_samples(self) -> None:
        """Discard the history, whose heights a change of frame has invalidated."""
        self._samples.clear()
        self._transition_count = 0

    def add_sample(self, sample: TorsoSample) -> str:
        """Add a detection. Return "fell", "got_up" or an empty string."""
        parameters, samples = FALL_PARAMETERS, self._samples
        if not samples or sample.time - samples[-1].time >= parameters.sample_interval:
            samples.append(sample)
        while sample.time - samples[0].time > parameters.descent_duration:
            samples.popleft()
        if self.is_fallen:
            is_raised = sample.pelvis_height > parameters.recovery_pelvis_height
            is_changing, duration = is_raised and sample.is_upright, parameters.recovery_duration
        else:
            is_changing = sample.is_on_floor and any(each.is_upright for each in samples)
            duration = parameters.floor_duration
        self._transition_count = self._transition_count + 1 if is_changing else 0
        if self._transition_count == 1:
            self._transition_time = sample.time
        is_complete = (
            self._transition_count >= parameters.min_sample_count
            and sample.time - self._transition_time >= duration - 1e-6
        )
        return self._toggle_state() if is_complete else ""

    def check_dropout(self, time: float) -> str:
        """Return "fell" if the person, undetected at `time`, was last seen falling; else ""."""
        parameters, samples = FALL_PARAMETERS, self._samples
        if self.is_fallen or not samples or time - samples[-1].time < parameters.dropout_duration:
            return ""
        last = samples[-1]
        is_low = (
            (
                last.neck_height < parameters.dropout_neck_height
                or last.extent > parameters.dropout_extent
            )
            and last.pelvis_height < parameters.dropout_pelvis_height
            and last.spine_cosine < parameters.dropout_spine_cosine
        )
        return self._toggle_state() if is_low and self.is_descending else ""

    def _toggle_state(self) -> str:
        self.is_fallen, self._transition_count = not self.is_fallen, 0
        return "fell" if self.is_fallen else "got_up"
