"""Ids after a return, a swap and a timeout, through the tracker."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.structures.person import MAX_ID
from humannet_ros.tracking.appearance.descriptors import compute_descriptors
from humannet_ros.tracking.appearance.gallery import MAX_VIEW_COUNT, Gallery
from humannet_ros.tracking.appearance.reidentifier import Reidentifier
from humannet_ros.tracking.appearance.similarity import compute_log_odds


@pytest.mark.parametrize("has_depth", [True, False])
def test_returning_people_have_their_ids_in_the_first_frame(scene, has_depth):
    red, green = scene.track(("red", -1, 3), ("green", 1, 3), frame_count=10, has_depth=has_depth)
    scene.stamp += 20
    actors = ("green", -1, 3), ("red", 1, 4), ("white", 0, 3)
    *returned, newcomer = scene.track(*actors, gain=0.5, has_depth=has_depth)
    assert returned == [green, red]
    assert newcomer not in (red, green)


def test_another_camera_recalls_the_id(scene):
    ids = scene.track(("red", 0, 3), frame_count=10)
    scene.track(frame_count=20)
    assert scene.track(("red", 1, 4), camera_name="rear", gain=0.7) == ids


@pytest.mark.parametrize(
    ("timeout", "options"),
    [(0.0, {}), (15.0, {}), (120.0, {"has_color": False}), (120.0, {"gain": 0.03})],
)
def test_no_recall_after_the_timeout_or_without_usable_color(scene, timeout, options):
    scene.config = replace(scene.config, reid_timeout=timeout)
    ids = scene.track(("red", 0, 3), frame_count=10)
    scene.stamp += 20
    assert scene.track(("red", 0, 3), frame_count=10, **options) != ids


def test_recall_follows_as_soon_as_color_arrives(scene):
    ids = scene.track(("red", 0, 3), frame_count=10)
    scene.stamp += 20
    assert scene.track(("red", 1, 3), frame_count=5, has_color=False) != ids
    assert scene.track(("red", 1, 3)) == ids


@pytest.mark.parametrize(
    ("range_from", "absence", "is_recall_expected"),
    [("floor", 3.0, True), ("floor", 20.0, False), ("depth", 20.0, True)],
)
def test_a_small_person_without_depth_recalls_only_a_recent_id(
    scene, range_from, absence, is_recall_expected
):
    scene.template = scene.template.updated(range_from=range_from, range_deviation=0.05)
    ids = scene.track(("red", -2, 5), frame_count=10)
    scene.track(frame_count=round(10 * absence))
    assert (scene.track(("red", 2, 5), frame_count=5) == ids) == is_recall_expected


def test_one_of_two_identical_outfits_gets_a_new_id(scene):
    ids = scene.track(("red", -1, 3), ("red", 1, 3), frame_count=10)
    scene.stamp += 20
    assert scene.track(("red", 0, 3), frame_count=20)[0] not in ids


def test_a_visible_person_keeps_their_id_from_an_identical_newcomer(scene):
    (first,) = scene.track(("red", -1, 3), frame_count=10)
    ids = scene.track(("red", -1, 3), ("red", 1, 3), frame_count=10)
    scene.track(frame_count=6)
    assert ids[0] == first
    assert scene.track(("red", 1, 3), frame_count=10) == ids[1:]


def test_a_stranger_at_a_lost_tracks_position_gets_a_new_id(scene):
    ids = scene.track(("red", 0, 3), frame_count=10)
    scene.track(frame_count=10)
    assert scene.track(("white", 0, 3)) != ids
    assert scene.track(("white", 0, 3), ("red", 1.5, 5), frame_count=5)[1:] == ids


def test_people_who_swap_positions_without_color_get_their_ids_back(scene):
    red, green = scene.track(("red", -1, 3), ("green", 1, 3), frame_count=10)
    swapped = ("green", -1, 3), ("red", 1, 3)
    assert scene.track(*swapped, frame_count=10, has_color=False) == [red, green]
    assert scene.track(*swapped, frame_count=10) == [green, red]


def test_a_change_of_clothes_in_plain_view_keeps_the_id(scene):
    ids = scene.track(("red", 0, 3), frame_count=10)
    assert scene.track(("white", 0, 3), frame_count=10) == ids


def test_overlapping_people_are_not_learned(scene):
    ids = scene.track(("red", 0, 3), ("green", 0.2, 4), frame_count=10)
    scene.stamp += 20
    assert not set(ids) & set(scene.track(("red", -1, 3), ("green", 1, 3), frame_count=5))


def test_expired_descriptors_leave_memory(scene):
    scene.track(("red", 0, 3), frame_count=10)
    arrays = vars(scene.tracker._reidentifier._gallery).values()
    assert all(array.any() for array in arrays)
    scene.stamp += scene.config.reid_timeout
    scene.track()
    assert not any(array.any() for array in arrays)


def test_an_early_view_survives_many_later_ones(scene):
    gallery = Gallery()
    red, white = (
        compute_descriptors((frame := scene.render((outfit, 0, 3))).people, frame)
        for outfit in ("red", "white")
    )
    gallery.add_descriptor(1, red, 0)
    for noise in np.random.default_rng(0).normal(0, 0.08, (100, *white.features.shape)):
        gallery.add_descriptor(1, white._replace(features=white.features + noise), 0)
    assert gallery.view_counts[1] == MAX_VIEW_COUNT
    assert compute_log_odds(red, gallery, np.array([1]))[0, 0] > 10


def test_ids_and_memory_are_bounded_when_every_id_is_stored(scene):
    class TrackStub:
        confirmed = True

    frame, reidentifier, sizes = scene.render(("red", 0, 3)), Reidentifier(), []
    descriptors, rng = compute_descriptors(frame.people, frame), np.random.default_rng(0)
    for index in range(3 * MAX_ID):
        track = TrackStub()
        track.id, track.detection_stamp = reidentifier.allocate_id({7}), index / 10
        assert 1 <= track.id <= MAX_ID
        assert track.id != 7
        stranger = descriptors._replace(features=rng.normal(size=descriptors.features.shape))
        reidentifier.update_identities(stranger, {0: track}, [track], index / 10)
        reidentifier.id_changes.clear()
        if index in (MAX_ID, 3 * MAX_ID - 1):
            sizes.append(len(pickle.dumps(reidentifier)))
    assert sizes[1] < 1.01 * sizes[0]
