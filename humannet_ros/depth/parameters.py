"""Hand-tuned parameters of the depth estimator. The score calibration is in `scoring`."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class ProposalParameters:
    """Clustering of the clipping network's votes into box proposals.

    Attributes:
        min_vote_confidence: Votes with a lower confidence (0 to 1) are ignored.
        vote_radius: Cluster radius in meters. Centers of touching bodies are about 0.45 m apart.
        height_discount: Fraction of the squared vertical distance that clustering ignores,
            because the center height of a truncated body is uncertain. 0.75 halves the distance.
        scored_vote_count: A proposal's score is the mean confidence of this many top votes.
        min_box_score: Lower-scoring proposals are dropped unless `min_score` is lower still. They
            would double the reconstruction time, and reconstruction rejects 98% of them.
        max_up_error: Radians by which a given up vector may differ from the predicted one.
    """

    min_vote_confidence: float = 0.15
    vote_radius: float = 0.33
    height_discount: float = 0.75
    scored_vote_count: int = 3
    min_box_score: float = 0.42
    max_up_error: float = math.radians(35)


@dataclass(frozen=True)
class DuplicateParameters:
    """Suppression of repeated detections of one person.

    Attributes:
        max_box_score: A proposal with a higher score is never the result of outlier votes.
        box_margin: Meters around a box's footprint within which another seed may be a duplicate.
        max_surface_distance: Meters from a body within which a seed point belongs to it.
        max_joint_distance: Median joint distance in meters between skeletons of one person.
    """

    max_box_score: float = 0.9
    box_margin: float = 0.2
    max_surface_distance: float = 0.1
    max_joint_distance: float = 0.22


@dataclass(frozen=True)
class CropParameters:
    """Extent of the reconstruction network's crop. The weights were trained with these values.

    Attributes:
        size_gain: Crop half-width per meter of the box's longest side.
        margin: Meters added to the half-width.
        min_half_width: Meters.
        max_half_width: Meters.
        max_tan_half_fov: Upper limit on the tangent of half the field of view.
    """

    size_gain: float = 0.54
    margin: float = 0.17
    min_half_width: float = 0.75
    max_half_width: float = 1.35
    max_tan_half_fov: float = 1.3


PROPOSALS = ProposalParameters()
DUPLICATES = DuplicateParameters()
CROPS = CropParameters()
