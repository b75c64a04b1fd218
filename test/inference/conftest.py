"""Fixtures shared by the backend tests."""

import pytest

from humannet_ros.pipeline.devices import load_check_frame


@pytest.fixture(scope="session")
def detect_check_people():
    """Return a function that gives the three people of the check frame, from left to right."""
    depth, camera = load_check_frame()

    def detect_people(estimator):
        depth_meters = camera.convert_to_meters(depth)
        people = estimator.estimate(depth_meters, camera, min_score=0.6, max_people=8).people
        assert len(people) == 3
        return sorted(people, key=lambda person: person.joints[0, 0])

    return detect_people
