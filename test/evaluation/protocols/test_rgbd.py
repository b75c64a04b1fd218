"""The `rgbd` protocol, with a pipeline whose results are known."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from humannet_ros import Config
from humannet_ros.evaluation.protocols.rgbd import RgbdEvaluation, match_by_direction
from humannet_ros.evaluation.report.tables import tabulate_protocol
from humannet_ros.structures.perception import Perception

BOX = {"box": [120, 50, 200, 200], "range": [2.9, 3.0], "ignore": False}


class FakePipeline:
    """Has a false positive without color, and a range error without depth."""

    def __init__(self, make_person):
        self.config, self._make_person = Config(), make_person

    def configure(self, config):
        self.config = config

    def perceive_frame(self, frame):
        person, depth = self._make_person(), None
        if frame.depth is not None:
            depth = frame.get_depth_meters()
            people = [person, self._make_person((1.5, 0, 3))] if frame.color is None else [person]
        elif frame.up is not None and self.config.camera_height == pytest.approx(1, abs=0.01):
            people = [replace(person, joints=0.98 * person.joints, range_from="floor")]
        else:
            people = [replace(person, joints=1.2 * person.joints, range_from="height")]
        up = np.array([0.0, -1, 0])
        return Perception(people=people, depth=depth, camera=frame.camera, up=up)


def test_each_metric_uses_the_correct_images(tmp_path, make_depth_directory, make_person, camera):
    names = ["000000", "000001"]
    rows = np.arange(240)[:, None].clip(121) - camera.cy
    floor = np.tile(np.minimum(1000 * camera.fy / rows, 9000), (1, 320))  # 1 m below the camera
    for set_name in ("people/hall", "empty/room"):
        directory = make_depth_directory(names, f"depth/{set_name}")
        (directory / "boxes.json").write_text(json.dumps({name: [BOX] for name in names}))
        (directory / "color").mkdir()
        for name in names:
            cv2.imwrite(str(directory / "color" / f"{name}.jpg"), np.zeros((240, 320, 3), np.uint8))
            cv2.imwrite(str(directory / "depth" / f"{name}.png"), floor.astype(np.uint16))
    make_depth_directory(names, "depth/empty/no_color")
    pipeline = FakePipeline(make_person)
    metrics = json.loads(json.dumps(RgbdEvaluation(tmp_path, pipeline).evaluate_rgbd()))
    assert metrics["folders"]["hall"]["precision"] == 1
    assert metrics["depth_alone"]["folders"]["hall"]["precision"] == 0.5
    by_floor, by_height = (metrics["color_range"][source] for source in ("floor", "height"))
    assert (by_floor["bias_share"], by_height["bias_share"]) == pytest.approx((-0.02, 0.2))
    assert (by_floor["near_bound_holds"], by_height["near_bound_holds"]) == (1, 0)
    assert list(metrics["empty"]["folders"]) == ["room"]
    assert pipeline.config == Config()
    assert tabulate_protocol("rgbd", metrics).row_count


def test_people_match_by_direction_at_any_range(make_person):
    left, right = make_person((-1, 0, 3)), make_person((1, 0, 3))
    far_right = replace(right, joints=2 * right.joints)
    assert match_by_direction([make_person(), far_right], [left, right]) == [(far_right, right)]
    assert match_by_direction([], [left]) == []
