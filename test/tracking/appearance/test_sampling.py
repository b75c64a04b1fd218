"""Region colors: visibility, overlap and misregistration."""

from dataclasses import replace

import numpy as np
import pytest

from humannet_ros.tracking.appearance.sampling import REGIONS, sample_region_colors

CHEST, THIGH = REGIONS.index("chest"), REGIONS.index("thigh")
RED_SHIRT, BLUE_TROUSERS = (190, 30, 40), (40, 50, 110)


@pytest.mark.parametrize("shift", [0, -0.08, 0.08])
def test_regions_have_the_clothes_colors_despite_misregistration(scene, shift):
    frame = scene.render(("red", 0, 3))
    color = np.roll(frame.color, round(shift * frame.camera.fx / 3), axis=1)
    color.flags.writeable = False
    regions = sample_region_colors(frame.people, replace(frame, color=color))
    assert regions.colors[0, [CHEST, THIGH]] == pytest.approx(np.array([RED_SHIRT, BLUE_TROUSERS]))
    assert regions.overlaps[0] == 0


def test_a_separate_color_camera_is_sampled_through_its_transform(scene):
    frame, color_from_camera = scene.render(("red", 0, 3)), np.eye(4)
    color_from_camera[0, 3] = 0.6
    color = scene.render(("red", 0.6, 3)).color
    frame = replace(frame, color=color, color_from_camera=color_from_camera)
    assert sample_region_colors(frame.people, frame).colors[0, CHEST] == pytest.approx(RED_SHIRT)


def test_an_occluder_in_the_depth_image_hides_a_region(scene):
    frame = scene.render(("red", 0, 3))
    frame.depth[frame.camera.height // 2 :] = 2
    coverages = sample_region_colors(frame.people, frame).coverages[0]
    assert (coverages[CHEST], coverages[THIGH]) == pytest.approx((1, 0))


def test_a_nearer_person_hides_a_region_without_depth(scene):
    frame = scene.render(("red", 0, 4), ("green", 0, 3), has_depth=False)
    regions = sample_region_colors(frame.people, frame)
    assert regions.coverages[0, CHEST] == 0
    assert regions.coverages[1, CHEST] > 0.8
    assert regions.overlaps.min() > 0.3


@pytest.mark.parametrize("position", [(50, 3), (0, -3), (0, 0), (np.nan, 3)])
def test_a_person_outside_the_image_has_no_torso_samples(scene, position):
    frame, transform = scene.render(("red", 0, 3)), np.eye(4)
    transform[:3, 3] = position[0], 0, position[1] - 3
    people = [frame.people[0].transformed(transform)]
    assert sample_region_colors(people, frame).coverages[0, CHEST] == 0
