"""Hand-tuned parameters of 2D keypoint estimation. The score model is in `scoring`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DetectorParameters:
    """Input size and box filtering of the person detector.

    Attributes:
        still_area_range: Minimum and maximum input pixel count for a still image.
        video_area_range: The same for a video frame.
        min_score: Boxes with a lower detector score are dropped.
        max_iou: A box that overlaps a higher-scoring one by more is dropped.
    """

    still_area_range: tuple[int, int] = (416 * 416, 1056 * 800)
    video_area_range: tuple[int, int] = (448 * 352, 448 * 352)
    min_score: float = 0.3
    max_iou: float = 0.75


@dataclass(frozen=True)
class SchedulerParameters:
    """When the detector runs on video. Periods are in seconds.

    Attributes:
        min_period: Between detections, without depth.
        min_period_with_depth: Between detections, when depth proposes people too.
        idle_period: Between detections while no motion is detected.
        stable_period: Replaces `idle_period` while every track is stable.
        motion_check_period: Between comparisons of thumbnails.
        motion_threshold: Gray levels by which a thumbnail pixel must change.
        motion_fraction: Fraction of the thumbnail that must change.
        sensitive_motion_threshold: Lower limit on the threshold after `idle_period`.
        sensitive_motion_fraction: Replaces `motion_fraction` after `idle_period`.
        max_frame_gap: Seconds between frames beyond which a detection is requested.
    """

    min_period: float = 0.4
    min_period_with_depth: float = 1.0
    idle_period: float = 2.0
    stable_period: float = 6.0
    motion_check_period: float = 0.1
    motion_threshold: int = 25
    motion_fraction: float = 0.01
    sensitive_motion_threshold: int = 8
    sensitive_motion_fraction: float = 0.004
    max_frame_gap: float = 0.5


@dataclass(frozen=True)
class KeypointParameters:
    """Interpretation of the part model's output.

    Attributes:
        occluded_stddev: Minimum stddev of a joint with visibility 0, as a fraction of the ROI side.
        reliable_stddev: Fraction of the person's size below which an occluded joint is reliable.
        box_margin: Padding of `Keypoints2D.bounding_box`, as a fraction of its longer side.
    """

    occluded_stddev: float = 0.06
    reliable_stddev: float = 0.06
    box_margin: float = 0.1


@dataclass(frozen=True)
class RoiParameters:
    """Size and position of the part model's region of interest.

    Attributes:
        box_scale: ROI side over the longer side of a detector box.
        torso_scale: Minimum half side, in torso lengths.
        joint_scale: Minimum half side over the distance from the pelvis to the farthest joint.
        min_shrink_ratio: Minimum ratio of a side to the previous one, or it collapses onto a limb.
        bounds_margin: Fraction of a box's longer side by which joints may lie outside the box.
        torso_per_neck: Torso length over the neck-to-head distance, to extrapolate the pelvis.
        torso_per_shoulders: Torso length over the shoulder width, for the same purpose.
        downward_bias: Weight of the image's y axis in the extrapolated torso direction.
    """

    box_scale: float = 1.25
    torso_scale: float = 2.0
    joint_scale: float = 1.25
    min_shrink_ratio: float = 0.93
    bounds_margin: float = 0.06
    torso_per_neck: float = 2.2
    torso_per_shoulders: float = 1.3
    downward_bias: float = 0.7


@dataclass(frozen=True)
class MultiCropParameters:
    """Inference on several crops of one detector box.

    Attributes:
        min_full_body_visibility: Mean visibility below which the box may be an upper body.
        upper_body_scales: ROI side over box height, for a box ending at the hips or the chest.
        upper_body_aspect: Minimum height of such a box, as a fraction of its width.
        head_top_offset: ROI sides from the ROI center to the top of the head.
        box_fill: Fraction of the box's longer side that the keypoints are expected to span.
        max_shrinkage: Keypoints that are this many times smaller than expected are rescaled.
        precision_exponent: A crop's weight is its stddev to the power of minus this.
        score_margin: By how much additional crops may raise a score.
    """

    min_full_body_visibility: float = 0.8
    upper_body_scales: tuple[float, ...] = (2.0, 3.2)
    upper_body_aspect: float = 0.9
    head_top_offset: float = 0.38
    box_fill: float = 0.8
    max_shrinkage: float = 1.6
    precision_exponent: int = 6
    score_margin: float = 0.1


@dataclass(frozen=True)
class FlowParameters:
    """Optical flow between inferences. Lengths are in pixels of the 128x128 flow patch.

    Attributes:
        max_round_trip_error: Forward-backward error beyond which a joint is lost.
        drift_fraction: Error added per frame, as a fraction of the motion relative to the body.
        lost_joint_error: Error added per frame to a lost joint.
        max_total_error: Norm of the joint errors that forces an inference; about 17 cm.
    """

    max_round_trip_error: float = 1.5
    drift_fraction: float = 0.35
    lost_joint_error: float = 6.0
    max_total_error: float = 10.0


@dataclass(frozen=True)
class KeypointTrackParameters:
    """Creation, update and removal of keypoint tracks on video.

    Attributes:
        min_score: A track with a lower score is dropped.
        min_initial_score: A detector box that cannot reach this score starts no track.
        stable_score: While all tracks score higher, the detector uses `stable_period`.
        inferences_per_frame: Minimum number of people that the part model runs on per frame.
        inferences_per_frame_with_depth: The same when depth is available.
        max_inference_age: Seconds for which optical flow may replace the part model.
        imprecise_stddev: `KeypointTrack.relative_stddev` from which the keypoints may be on
            furniture, whatever the part model's score.
        max_stddev_increase: Of `relative_stddev` per inference, which filters single outliers.
        duplicate_distance: `compute_pose_distances` below which two tracks are one person.
        max_fragment_score: A track with a higher score is never a fragment of another.
        fragment_overlap: Fraction of a fragment's reliable joints inside another track's box.
        min_detection_iou: IoU that associates a detector box with a track.
        miss_penalty: Log odds subtracted from the detector score for a missed detection.
        max_log_odds_before_miss: Cap before that penalty; a precise track survives one miss.
        depth_detector_score: Detector score assumed for a person proposed only by depth.
        min_depth_proposal_score: Part model score that confirms such a proposal.
        depth_proposals_per_frame: Maximum number of them that are checked per frame.
        depth_proposal_backoff: Seconds until the next check after one that added no track.
    """

    min_score: float = 0.3
    min_initial_score: float = 0.6
    stable_score: float = 0.9
    inferences_per_frame: int = 2
    inferences_per_frame_with_depth: int = 1
    max_inference_age: float = 0.25
    imprecise_stddev: float = 0.03
    max_stddev_increase: float = 0.01
    duplicate_distance: float = 0.05
    max_fragment_score: float = 0.7
    fragment_overlap: float = 0.6
    min_detection_iou: float = 0.25
    miss_penalty: float = 3.0
    max_log_odds_before_miss: float = 4.0
    depth_detector_score: float = 0.6
    min_depth_proposal_score: float = 0.9
    depth_proposals_per_frame: int = 2
    depth_proposal_backoff: float = 0.15


DETECTOR = DetectorParameters()
SCHEDULER = SchedulerParameters()
KEYPOINTS = KeypointParameters()
ROI = RoiParameters()
MULTI_CROP = MultiCropParameters()
FLOW = FlowParameters()
TRACKS = KeypointTrackParameters()
