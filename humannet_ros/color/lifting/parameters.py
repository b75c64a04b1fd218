"""Hand-tuned parameters of lifting. Those of the optional solver are in `color.paper`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LiftingParameters:
    """Initialization, temporal smoothing and postprocessing of lifted poses.

    Attributes:
        max_smoothing: Maximum weight of the previous pose against the learned initializer.
        prior_stddev_ratios: Per axis, the solver's prior stddev over the predicted joint error.
        max_error_ratio: A template replaces the learned or the previous pose only if its
            reprojection error is this many times smaller.
        default_range_stddev: Relative range stddev when the network does not predict one.
        relaxed_length_factors: Scale the minimum and maximum bone lengths when the solver runs
            without `limb_lengths`.
        max_snap_stddev: Statures. A less precise keypoint leaves its lifted joint in place.
    """

    max_smoothing: float = 0.4
    prior_stddev_ratios: tuple[float, float, float] = (0.3, 0.3, 0.5)
    max_error_ratio: float = 2.0
    default_range_stddev: float = 0.1
    relaxed_length_factors: tuple[float, float] = (0.6, 1.4)
    max_snap_stddev: float = 0.16


LIFTING = LiftingParameters()
