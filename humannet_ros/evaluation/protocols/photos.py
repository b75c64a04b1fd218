"""The `photos` protocol: the color estimator's joints, visibility and detections on photos."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

from humannet_ros.config import Config
from humannet_ros.datasets.coco_keypoints import (
    HIDDEN,
    UNLABELED,
    VISIBLE,
    LabeledPhoto,
    read_labeled_photos,
)
from humannet_ros.datasets.depth_labels import LabeledBox
from humannet_ros.evaluation.fault_log import FaultLog
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.calibration import Reliability
from humannet_ros.evaluation.metrics.detection import match_boxes, score_detections
from humannet_ros.evaluation.protocols.validation_sets import ProgressDisplay, hide_progress
from humannet_ros.geometry.skeleton import MIRRORED
from humannet_ros.io.images.photos import read_photo
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.structures.person import Person

PhotoResults = list[tuple[LabeledPhoto, list[Person]]]
"""Each photo with its detections, in descending score order."""
_PCK_THRESHOLD = 0.2  # fraction of the distance from the left shoulder to the right hip
_LEFT_SHOULDER, _RIGHT_HIP = 1, 10  # rows of `PersonAnnotation.pixels`
_MIN_BOX_HEIGHT = 100  # pixels
_FALSE_POSITIVES_PER_PHOTO = 0.1  # the operating point of the miss rates
_LOW_MIN_SCORE = 0.4  # low enough to exceed that rate
# Inclusive ranges of the number of limb joints that are not visible.
_OCCLUSION_LEVELS = {"all": (0, 12), "none": (0, 0), "partial": (1, 4), "heavy": (5, 12)}


@dataclass(frozen=True)
class PhotoScores:
    """The protocol's results. The field names are report keys.

    Attributes:
        parse_joints: PCK on PARSE, 0 to 1.
        lsp_joints: PCK on LSP.
        visibility_auc: On LSP.
        false_people: False positives per photo without people.
        recall: On COCO.
        precision: On the completely labeled COCO photos.
        miss_rates: On those, by occlusion level, at 0.1 false positives per photo.
        calibration: Of the people reported on those.
        weak_calibration: The same, including scores from 0.4.
    """

    parse_joints: float
    lsp_joints: float
    visibility_auc: float
    false_people: float
    recall: float
    precision: float
    miss_rates: dict[str, float]
    calibration: Metrics
    weak_calibration: Metrics


def compute_pck(results: PhotoResults, *, allow_mirrored: bool = False) -> float:
    """Return the fraction of correct limb keypoints of each photo's highest-scoring person.

    With `allow_mirrored`, the better of the two left-right assignments is scored.
    """
    correct_count = labeled_count = 0
    for photo, people in results:
        annotation = photo.annotations[0]
        labeled = annotation.flags[1:] != UNLABELED
        labeled_count += labeled.sum()
        if people:
            diagonal = annotation.pixels[_LEFT_SHOULDER] - annotation.pixels[_RIGHT_HIP]
            threshold = _PCK_THRESHOLD * np.linalg.norm(diagonal)
            pixels = people[0].pixels
            candidates = [pixels, pixels[list(MIRRORED)]] if allow_mirrored else [pixels]
            errors = np.linalg.norm(np.array(candidates)[:, 3:] - annotation.pixels[1:], axis=2)
            correct_count += ((errors <= threshold) & labeled).sum(axis=1).max()
    return float(correct_count / labeled_count)


def compute_visibility_auc(results: PhotoResults) -> float:
    """Return the ROC AUC of limb joint visibility. A missed person's joints have visibility 0."""
    flags = np.array([photo.annotations[0].flags[1:] for photo, _ in results])
    scores = np.array([people[0].visibility[3:] if people else [0] * 12 for _, people in results])
    visible, hidden = scores[flags == VISIBLE], scores[flags == HIDDEN]
    return float(mannwhitneyu(visible, hidden).statistic / (len(visible) * len(hidden)))


def compute_recall_precision(results: PhotoResults) -> tuple[float, float]:
    """Return recall over all photos, and precision over the completely labeled ones."""
    overall = score_detections((people, list_labeled_boxes(photo)) for photo, people in results)
    complete = score_detections(
        (people, list_labeled_boxes(photo)) for photo, people in results if photo.complete
    )
    return overall.recall, complete.precision


def compute_miss_rates(results: PhotoResults) -> dict[str, float]:
    """Return the miss rates of Layered Pose, Table 1, on the completely labeled photos."""
    results = [(photo, people) for photo, people in results if photo.complete]

    def meets_false_positive_rate(threshold: float) -> bool:
        # Match again at each threshold: a weaker detection may take a label from a stronger one.
        score = score_detections(
            ([p for p in people if p.score > threshold], list_labeled_boxes(photo))
            for photo, people in results
        )
        return score.false <= _FALSE_POSITIVES_PER_PHOTO * len(results)

    thresholds = sorted([0.0, *(person.score for _, people in results for person in people)])
    threshold = thresholds[bisect_left(thresholds, True, key=meets_false_positive_rate)]
    samples: list[tuple[int, bool]] = []  # number of occluded joints, and whether it is a miss
    for photo, people in results:
        boxes = list_labeled_boxes(photo)
        pairs, _ = match_boxes([p for p in people if p.score > threshold], boxes)
        matched = {box_index for _, box_index in pairs}
        samples += [
            (sum(annotation.flags[1:] != VISIBLE), index not in matched)
            for index, annotation in enumerate(photo.annotations)
            if not boxes[index].ignore
        ]
    return {
        name: float(np.mean([is_miss for count, is_miss in samples if low <= count <= high]))
        for name, (low, high) in _OCCLUSION_LEVELS.items()
    }


def compute_calibration(results: PhotoResults) -> Metrics:
    """Return the reliability of the scores on the completely labeled photos."""
    reliability = Reliability()
    for photo, people in results:
        if photo.complete:
            _, false_positives = match_boxes(people, list_labeled_boxes(photo))
            for index, person in enumerate(people):
                reliability.add(person.score, is_true=index not in false_positives)
    return reliability.summarize()


def list_labeled_boxes(photo: LabeledPhoto) -> list[LabeledBox]:
    """Return the annotations' boxes with unlimited range. Crowds and small people are ignored."""
    return [
        LabeledBox(
            annotation.box.tolist(),
            (-np.inf, np.inf),
            ignore=annotation.crowd or annotation.box[3] - annotation.box[1] <= _MIN_BOX_HEIGHT,
        )
        for annotation in photo.annotations
    ]


def detect_in_photos(
    pipeline: Pipeline, photos: Iterable[LabeledPhoto], faults: FaultLog | None = None
) -> PhotoResults:
    """Detect the people in each photo, without intrinsics. `faults` receives the input faults."""
    results = []
    for photo in photos:
        perception = pipeline.perceive(color=read_photo(photo.path))
        if faults:
            faults.record(perception, str(photo.path))
        results.append((photo, perception.people))
    return results


def score_photos(
    data_directory: Path,
    config: Config,
    progress: ProgressDisplay = hide_progress,
    faults: FaultLog | None = None,
) -> PhotoScores:
    """Run the protocol on the validation splits in `data_directory/color`."""
    # All labels are read first, so that an invalid file is reported before the long run.
    photo_sets = {
        name: read_labeled_photos(data_directory, name, "validation")
        for name in ("parse", "lsp", "negatives", "coco")
    }
    pipeline = Pipeline(replace(config, mode="color"))

    def detect_in_set(name: str) -> PhotoResults:
        return detect_in_photos(pipeline, progress(photo_sets[name], description=name), faults)

    parse, lsp, negatives = map(detect_in_set, ("parse", "lsp", "negatives"))
    pipeline.configure(replace(pipeline.config, min_score=min(config.min_score, _LOW_MIN_SCORE)))
    coco = detect_in_set("coco")
    reported = [
        (photo, [person for person in people if person.score >= config.min_score])
        for photo, people in coco
    ]
    recall, precision = compute_recall_precision(reported)
    return PhotoScores(
        parse_joints=compute_pck(parse, allow_mirrored=True),
        lsp_joints=compute_pck(lsp),
        visibility_auc=compute_visibility_auc(lsp),
        false_people=float(np.mean([len(people) for _, people in negatives])),
        recall=recall,
        precision=precision,
        miss_rates=compute_miss_rates(coco),
        calibration=compute_calibration(reported),
        weak_calibration=compute_calibration(coco),
    )
