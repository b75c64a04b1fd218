"""Association of people whose range is estimated from color."""

import numpy as np

ESTIMATED = {"seen_by": "color", "range_from": "height", "range_deviation": 0.1, "score": 0.97}


def test_a_track_follows_a_distant_person_whose_height_in_the_frame_changes(robot):
    # A camera with an unknown tilt sees a receding person rise.
    ids, transform = set(), np.eye(4)
    for index in range(60):
        transform[1, 3] = -0.04 * index
        detection = robot.make_detection(0, 12 + 0.1 * index, **ESTIMATED).transformed(transform)
        ids |= {person.id for person in robot.track_frame(detection, step=0.1)}
    assert len(ids) == 1


def test_a_second_estimate_on_the_same_ray_starts_no_track(robot):
    first = robot.make_detection(1, 10, **ESTIMATED)
    duplicate = robot.make_detection(1.25, 12, **ESTIMATED).updated(score=0.96)
    neighbor = robot.make_detection(1.7, 10, **ESTIMATED).updated(score=0.96)
    assert len(robot.track_frame(first, duplicate, neighbor)) == 2
