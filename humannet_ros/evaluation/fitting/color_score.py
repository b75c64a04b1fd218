"""Fit of the color score weights, on the completely labeled photos of the training split."""

from dataclasses import asdict

import numpy as np

from humannet_ros.color.keypoints.keypoint_track import remove_duplicates
from humannet_ros.color.keypoints.multi_crop import merge_estimates
from humannet_ros.color.keypoints.pose_estimator import PoseEstimator2D
from humannet_ros.color.keypoints.scoring import SCORE_WEIGHTS, compute_score_features
from humannet_ros.datasets.coco_keypoints import LabeledPhoto, read_labeled_photos
from humannet_ros.evaluation.fitting.regression import compute_log_loss, fit_logistic_regression
from humannet_ros.evaluation.fitting.results import Comparison, FitResult, FittingContext
from humannet_ros.geometry.matching import compute_iou, solve_assignment
from humannet_ros.io.images.photos import read_photo
from humannet_ros.pipeline.devices import select_device

_PHOTO_SETS = ("coco", "negatives")
_MIN_SCORE = 0.3  # detections that the shipped weights score lower are not sampled
_MIN_IOU = 0.5


def fit_color_score(context: FittingContext) -> FitResult:
    """Refit `ColorScoreWeights` by logistic regression."""
    config = context.config
    estimator = PoseEstimator2D(select_device(config)[0], config.enabled_stages, live=False)
    photos: list[LabeledPhoto] = []
    for name in _PHOTO_SETS:
        training = read_labeled_photos(context.data_directory, name, "training")
        complete = [photo for photo in training if photo.complete]
        photos += complete[: context.scale_count(len(complete))]
    samples = [
        sample
        for photo in context.progress(photos, description="color score")
        for sample in _collect_samples(estimator, photo, config.max_people)
    ]
    shipped = asdict(SCORE_WEIGHTS)
    features = np.reshape([row for row, _ in samples], (-1, len(shipped)))
    labels = np.array([label for _, label in samples])
    refitted = fit_logistic_regression(features, labels).tolist()
    losses = (compute_log_loss(features @ w, labels) for w in (list(shipped.values()), refitted))
    return FitResult(
        sample_count=len(labels),
        coefficients={
            name: Comparison(shipped[name], weight)
            for name, weight in zip(shipped, refitted, strict=True)
        },
        metrics={"log_loss": Comparison(*losses)},
    )


def label_boxes(boxes: np.ndarray, photo: LabeledPhoto) -> dict[int, bool]:
    """Map the index of each of the (N, 4) `boxes` to whether it matches an annotated person.

    An unmatched box whose center lies in a crowd region has no known label, and is omitted.
    """
    people, crowds = (
        np.reshape([each.box for each in photo.annotations if each.crowd == is_crowd], (-1, 4))
        for is_crowd in (False, True)
    )
    iou = compute_iou(boxes, people)
    matched = {row for row, _ in solve_assignment(-iou, iou >= _MIN_IOU)}
    centers = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
    in_crowd = ((centers > crowds[:, :2]) & (centers < crowds[:, 2:])).all(axis=2).any(axis=1)
    return {i: i in matched for i in range(len(boxes)) if i in matched or not in_crowd[i]}


def _collect_samples(
    estimator: PoseEstimator2D, photo: LabeledPhoto, max_people: int
) -> list[tuple[tuple[float, ...], bool]]:
    """Return the score features and the label of each detection in `photo`."""
    image = read_photo(photo.path)
    candidates = estimator.estimate_candidates(
        image, min_score=_MIN_SCORE, max_people=max_people, color_only=True
    )
    by_track = {candidate.create_track(image): candidate for candidate in candidates}
    ranked = sorted(by_track, key=lambda track: -track.keypoints.score)
    candidates = [by_track[track] for track in remove_duplicates(ranked)]
    boxes = np.reshape([candidate.detection.box for candidate in candidates], (-1, 4))
    samples = []
    for index, label in label_boxes(boxes, photo).items():
        merged = merge_estimates(candidates[index].estimates)
        features = compute_score_features(
            candidates[index].detection.score,
            merged.score,
            merged.visibility.mean(),
            boxes[index],
            image,
        )
        samples.append((features, label))
    return samples
