"""Joint and body errors against simulated ground truth."""

from dataclasses import asdict
from types import SimpleNamespace

import pytest

from humannet_ros.evaluation.metrics.bodies import score_bodies
from humannet_ros.evaluation.protocols.depth import DepthEvaluation
from humannet_ros.evaluation.protocols.validation_sets import VALIDATION_SEED
from humannet_ros.synthetic.simulator import Simulator


@pytest.fixture
def make_ground_truth(make_person):
    def make(pelvis, visible=1.0):
        person = make_person(pelvis)
        return SimpleNamespace(joints=person.joints, body=person.body, visible=visible)

    return make


def test_missed_people_are_reflected_in_the_metrics(make_person, make_ground_truth):
    scenes = [
        ([make_person((0, 0, 3.05))], [make_ground_truth((0, 0, 4)), make_ground_truth((0, 0, 3))]),
        ([], [make_ground_truth((0, 0, 3))]),
        ([make_person()], []),
    ]
    assert asdict(score_bodies(scenes)) == pytest.approx(
        {
            "scenes": 3,
            "people": 3,
            "found": 1 / 3,
            "joint_error_mm": 50,
            "body_error_mm": 50,
            "joint_error_with_missed_mm": (50 + 950) / 2,
            "without_detection": 1,
            "false_per_scene": 1 / 3,
        }
    )


@pytest.mark.parametrize(
    ("pelvis", "visible", "required_count"),
    [((0, 0, 6), 0.3, 1), ((0, 0, 3), 0.29, 0), ((3, 0, 5.5), 1.0, 0)],
)
def test_far_and_occluded_people_are_neither_required_nor_false_positives(
    make_person, make_ground_truth, pelvis, visible, required_count
):
    score = score_bodies([([make_person(pelvis)], [make_ground_truth(pelvis, visible)])])
    assert (score.people, score.false_per_scene) == (required_count, 0)


def test_detection_beyond_the_match_distance_is_a_false_positive(make_person, make_ground_truth):
    score = score_bodies([([make_person((0.51, 0, 3))], [make_ground_truth((0, 0, 3))])])
    assert (score.found, score.joint_error_mm, score.false_per_scene) == (0, None, 1)


def test_perfect_detector_has_no_error_on_the_validation_scenes(data_dir):
    simulator = Simulator.load(data_dir, split="validation")
    scenes = (simulator.sample_scene((VALIDATION_SEED, index)).people for index in range(5))
    metrics = DepthEvaluation(
        data_dir, lambda _: SimpleNamespace(people=next(scenes), fault=""), scene_count=5
    ).evaluate_synthetic()
    assert (metrics["found"], metrics["joint_error_mm"], metrics["body_error_mm"]) == (1, 0, 0)
