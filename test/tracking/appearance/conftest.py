"""Renders stick figures in plain clothes, and tracks them without the networks."""

import cv2
import numpy as np
import pytest

from humannet_ros import Config
from humannet_ros.geometry.skeleton import JOINTS, LIMBS, PARTS, POINT_PARTS
from humannet_ros.structures.perception import Perception
from humannet_ros.tracking.sensor_state import SensorState
from humannet_ros.tracking.tracker import Tracker

SKIN, WALL = (200, 150, 120), (120, 120, 120)
OUTFITS = {
    "red": ((190, 30, 40), (40, 50, 110)),
    "green": ((40, 160, 60), (190, 180, 140)),
    "white": ((240, 240, 240), (30, 30, 30)),
}
POSE = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0.9], [0, 0, 0, 1]])


def get_part_segment(joints, part):
    """Return the two ends of a part's axis, and its radius in meters."""
    if part in LIMBS:
        return joints[part], joints[part + 1], 0.06
    spine_fractions = {"hips": (0, 0.2), "abdomen": (0.3, 0.5), "chest": (0.6, 0.8)}
    if PARTS[part] in spine_fractions:
        start, end = (joints[0] + f * (joints[1] - joints[0]) for f in spine_fractions[PARTS[part]])
        return start, end, 0.13
    joint = joints[part % len(JOINTS)]
    return joint, joint, 0.1 if PARTS[part] == "head" else 0.05


class Scene:
    """A 10 Hz RGB-D camera. An actor is an outfit's name and the pelvis's x and z in meters."""

    def __init__(self, camera, template):
        self.camera, self.config, self.stamp = camera, Config(), 0.0
        self.tracker = Tracker()
        self.sensors = {name: SensorState(self.tracker, name) for name in ("front", "rear")}
        rng, body = np.random.default_rng(0), np.empty((len(POINT_PARTS), 3))
        for part in range(len(PARTS)):
            start, end, radius = get_part_segment(template.joints, part)
            normals = rng.normal(size=(np.count_nonzero(part == POINT_PARTS), 3))
            normals /= np.linalg.norm(normals, axis=1, keepdims=True)
            axis = rng.permutation(np.linspace(start, end, len(normals)))
            body[part == POINT_PARTS] = axis + radius * normals
        self.template = template.updated(body=body, parts=POINT_PARTS, score=0.99)

    def render(self, *actors, gain=1.0, has_color=True, has_depth=True):
        """Return the untracked `Perception` of `actors`."""
        color = np.full((self.camera.height, self.camera.width, 3), WALL, np.uint8)
        depth, people = np.full(color.shape[:2], 9, np.float32), []
        for _, x, z in actors:
            transform = np.eye(4)
            transform[:3, 3] = x, 0, z
            people.append(self.template.transformed(transform))
        for (outfit, _, z), person in sorted(
            zip(actors, people, strict=True), key=lambda pair: -pair[0][2]
        ):
            shirt, trousers = OUTFITS[outfit]
            for part, name in enumerate(PARTS):
                *ends, radius = get_part_segment(person.joints, part)
                pixels = self.camera.project(np.array(ends)).round().astype(int).tolist()
                is_leg = name.endswith(("thigh", "shin", "foot"))
                value = SKIN if name == "head" else trousers if is_leg else shirt
                thickness = round(2 * radius * self.camera.fx / z)
                cv2.line(color, *pixels, value, thickness)
                cv2.line(depth, *pixels, z - 0.05, thickness)
        return Perception(
            people=people,
            depth=depth if has_depth else None,
            camera=self.camera,
            up=POSE[2, :3],
            color=cv2.convertScaleAbs(color, alpha=gain) if has_color else None,
        )

    def track(self, *actors, frame_count=1, camera_name="front", **options):
        """Return the ids of `actors` in the last of `frame_count` identical frames."""
        frame, pose = self.render(*actors, **options), POSE.copy()
        if camera_name == "rear":
            pose[:2] *= -1
        for _ in range(frame_count):
            self.stamp += 0.1
            result = self.sensors[camera_name].track_frame(frame, self.stamp, pose, self.config)
        ids = [person.id for person in result.all_people]
        assert len(set(ids)) == len(ids)
        return [person.id for person in result.people if person.motion.seen]


@pytest.fixture
def scene(camera, make_person):
    return Scene(camera, make_person((0, 0, 0)))
