"""User-supplied training data: BVH with any skeleton, unit, axis or rate, and background bags."""

import json
import re
from dataclasses import asdict

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from humannet_ros.cli import main
from humannet_ros.errors import InputError
from humannet_ros.io.bags.writer import BagWriter
from humannet_ros.structures.frame import Frame
from humannet_ros.synthetic.bodies.motion import load_poses
from humannet_ros.synthetic.scenes.background import load_background_recording
from humannet_ros.synthetic.simulator import load_data_backgrounds

LEFT_THIGH = 6
UNREAL = "pelvis spine_01 spine_02 neck_01 head clavicle_@ upperarm_@ lowerarm_@ hand_@ thigh_@ calf_@ foot_@"  # noqa: E501
NAMINGS = {
    "unreal": (UNREAL, "l", "r"),
    "blender": (UNREAL.replace("_@", ".@"), "L", "R"),
    "biovision": (
        "Hips Chest Chest2 Neck Head @Collar @Shoulder @Elbow @Wrist @Hip @Knee @Ankle",
        *("Left", "Right"),
    ),
    "asf": (
        "root back thorax lowerneck head @clavicle @humerus @radius @wrist @femur @tibia @foot",
        *("l", "r"),
    ),
}
MIXAMO = " ".join(
    f"mixamorig:{name}"
    for name in (
        *("Hips", "Spine", "Spine1", "Neck", "Head", "@Shoulder", "@Arm", "@ForeArm", "@Hand"),
        *("@UpLeg", "@Leg", "@Foot"),
    )
)


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def make_kick_bvh(
    naming=(MIXAMO, "Left", "Right"), unit=1, z_up=False, position_channels=False, repeat=1
):
    """Return a clip with a T zero pose: 4 standing frames, then 4 with the left leg raised."""
    names, *sides = naming
    names, lines, angles = names.split(), ["HIERARCHY"], []
    channels = "Xposition Yposition Zposition Zrotation Xrotation Yrotation"

    def add_joint(name, offset, standing=(0, 0, 0), kicking=None):
        first = len(lines) == 1
        lines.extend([f"{'ROOT' if first else 'JOINT'} {name}", "{", format_offset(offset)])
        lines.append(
            f"CHANNELS 6 {channels}"
            if first or position_channels
            else f"CHANNELS 3 {channels[30:]}"
        )
        shift = tuple(unit * np.array(offset)) if first or position_channels else ()
        angles.append(((*shift, *standing), (*shift, *(kicking or standing))))

    def format_offset(offset):
        return "OFFSET " + " ".join(str(unit * value) for value in offset)

    def add_end_site(offset, depth):
        lines.extend(["End Site", "{", format_offset(offset), *"}" * (depth + 1)])

    add_joint(names[0], (0, 0, 0), (0, 90 * z_up, 0))
    for side, sign in zip(sides, (1, -1), strict=True):
        thigh, shin, foot = (name.replace("@", side) for name in names[9:])
        add_joint(thigh, (sign * 0.1, 0, 0), kicking=(0, -60 * (sign > 0), 0))
        add_joint(shin, (0, -0.4, 0))
        add_joint(foot, (0, -0.4, 0))
        add_end_site((0, -0.05, 0.15), 3)
    add_joint(names[1], (0, 0.1, 0))
    add_joint(names[2], (0, 0.2, 0))
    for side, sign in zip(sides, (1, -1), strict=True):
        for index, name in enumerate(names[5:9]):
            add_joint(
                name.replace("@", side), (sign * 0.2, 0, 0), (-90 * sign * (index == 1), 0, 0)
            )
        add_end_site((sign * 0.1, 0, 0), 4)
    add_joint(names[3], (0, 0.2, 0))
    add_joint(names[4], (0, 0.1, 0))
    add_end_site((0, 0.2, 0), 5)
    rows = [
        " ".join(str(value) for joint in angles for value in joint[is_kicking])
        for is_kicking in (0, 1)
    ]
    motion = ["MOTION", f"Frames: {8 * repeat}", f"Frame Time: {1 / 24 / repeat}"]
    return "\n".join([*lines, *motion, *np.repeat(rows, 4 * repeat), ""])


@pytest.fixture
def load_clip_poses(tmp_path_factory):
    def load(content, name="kick.bvh"):
        directory = tmp_path_factory.mktemp("clips")
        for prefix in "ab":
            (directory / f"{prefix}{name}").write_bytes(content)
        (directory / "._akick.bvh").write_bytes(b"\0\5\26\7")
        return load_poses(directory, "training").astype(float)

    return load


def assert_kicks(poses):
    assert poses.shape == (8, 19, 3, 3)
    relative = poses[:, :1].swapaxes(2, 3) @ poses
    expected = np.tile(np.eye(3), (8, 19, 1, 1))
    expected[4:, LEFT_THIGH : LEFT_THIGH + 3] = Rotation.from_euler("y", -60, True).as_matrix()
    np.testing.assert_allclose(relative, expected, atol=0.01)
    np.testing.assert_allclose(poses[:, 0, 2, 2], 1, atol=0.01)


@pytest.mark.parametrize(
    "options",
    [{}, {"unit": 100}, {"z_up": True}, {"position_channels": True}, {"repeat": 5}]
    + [{"naming": naming} for naming in NAMINGS.values()],
)
def test_forward_kick_retargets_from_any_skeleton(load_clip_poses, options):
    assert_kicks(load_clip_poses(make_kick_bvh(**options).encode()))


def test_clip_with_bom_crlf_and_spaces_in_joint_names_loads(load_clip_poses):
    text = re.sub(
        r"mixamorig:(Left|Right)?", lambda m: f"Bip01 {(m[1] or '')[:1]} ", make_kick_bvh()
    )
    assert_kicks(load_clip_poses(text.replace("\n", "\r\n").encode("utf-8-sig"), "KICK.BVH"))


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda text: text.replace("LeftHand", "Paw"), "named as the left hand or wrist"),
        (lambda text: text[: -len(text) // 20], r"akick\.bvh"),
        (lambda text: text.replace("-60", "nan"), "NaN or infinity"),
        (lambda _: "", r"akick\.bvh: No ROOT"),
        (lambda text: text.replace("-90", "0").replace(" 90", " 0"), "standing with arms down"),
    ],
)
def test_invalid_clip_error_names_clip_and_cause(load_clip_poses, corrupt, cause):
    with pytest.raises(InputError, match=cause):
        load_clip_poses(corrupt(make_kick_bvh()).encode())


def test_validation_split_is_validation_directory_or_every_tenth_clip(tmp_path):
    directory = tmp_path / "clips"
    (directory / "Validation").mkdir(parents=True)

    def count_clips():
        return [len(load_poses(directory, split)) // 8 for split in ("training", "validation")]

    (directory / "0.bvh").write_text(make_kick_bvh())
    with pytest.raises(InputError, match="one validation clip"):
        count_clips()
    for index in range(11):
        (directory / f"{index}.bvh").write_text(make_kick_bvh())
    assert count_clips() == [9, 2]
    (directory / "Validation" / "other.bvh").write_text(make_kick_bvh())
    assert count_clips() == [11, 1]


@pytest.fixture
def run_pack(tmp_path, camera, capsys):
    """Pack two clips and a bag of the given depth images; return the exit status and stderr."""

    def run(*images):
        (tmp_path / "clips").mkdir()
        for name in ("a.bvh", "b.bvh"):
            (tmp_path / "clips" / name).write_text(make_kick_bvh())
        with BagWriter(tmp_path / "room") as bag:
            for image in images:
                bag.write_frame(Frame("", None, image, camera))
        data_options = ["--motion", str(tmp_path / "clips"), "--background", str(tmp_path / "room")]
        with pytest.raises(SystemExit) as exit_info:
            main(["train", *data_options, "--pack", str(tmp_path / "pack")])
        return exit_info.value.code, capsys.readouterr().err

    return run


def test_pack_contains_clips_and_frames_with_valid_depth(run_pack, tmp_path, camera):
    walls = [np.full((240, 320), millimeters, np.uint16) for millimeters in (3000, 0, 4000)]
    assert run_pack(*walls)[0] == 0
    assert_kicks(load_poses(tmp_path / "pack" / "motion.tar.xz", "training").astype(float))
    (recording,) = load_data_backgrounds(tmp_path / "pack")
    assert [background.camera for background in recording] == [camera, camera]
    assert [1 / background.disparity.mean() for background in recording] == pytest.approx(
        [3, 4], abs=1e-3
    )

    (tmp_path / "pack" / "pack.npz").write_text("damaged")
    with pytest.raises(InputError, match=r"pack\.npz is damaged"):
        load_data_backgrounds(tmp_path / "pack")


def test_background_uses_depth_scale_of_camera_file(tmp_path, camera):
    (tmp_path / "depth").mkdir()
    cv2.imwrite(str(tmp_path / "depth/0.png"), np.full((240, 320), 15000, np.uint16))
    (tmp_path / "camera.json").write_text(json.dumps(asdict(camera) | {"depth_scale": 0.0002}))
    (background,) = load_background_recording(tmp_path)
    assert 1 / background.disparity.mean() == pytest.approx(3, abs=1e-3)


def test_background_without_valid_depth_is_rejected(run_pack):
    status, messages = run_pack(np.zeros((240, 320), np.uint16))
    assert status == 1
    assert "room has no frame with" in messages
