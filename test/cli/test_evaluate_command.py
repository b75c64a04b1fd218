"""`humannet evaluate` on a data directory of small validation sets."""

import json
import sys
from pathlib import Path

import pytest

from humannet_ros.datasets.depth_labels import SCORED_JOINT_INDICES, SCORED_JOINTS

CENTER_BOX = {"box": [120, 50, 200, 200], "range": [2.9, 3.0], "ignore": False}


@pytest.fixture
def data_directory(tmp_path, make_depth_directory, make_person):
    make_depth_directory(relative_path="data/depth/empty/[red]room")
    make_depth_directory(["000000"], relative_path="data/depth/empty/hall")
    for name, length in (("pcl_five_people", 3), ("long", 10)):
        names = [f"{index:06d}" for index in range(length)]
        directory = make_depth_directory(names, relative_path=f"data/depth/people/{name}")
        (directory / "boxes.json").write_text(json.dumps({name: [CENTER_BOX] for name in names}))
    names = [name.replace("neck", "shoulder_center") for name in SCORED_JOINTS]
    joints = dict(zip(names, make_person().joints[SCORED_JOINT_INDICES].tolist(), strict=True))
    frames = [
        {
            "frame": name,
            "subject": 1,
            "people": [{"joints": joints, "max_joint_to_cloud_m": distance}],
        }
        for name, distance in {"000000": 0.1, "000001": 0.2, "000002": 0.21}.items()
    ]
    directory = make_depth_directory(relative_path="data/depth/joints/utd_mhad")
    (directory / "labels.json").write_text(json.dumps({"frames": frames}))
    return tmp_path / "data"


def test_real_protocols_are_printed_and_saved(humannet, data_directory, monkeypatch):
    monkeypatch.setenv("HUMANNET_DATA", str(data_directory))
    result = humannet("evaluate", "-pjoints", "-ppeople", "-pfive", "-pempty", "--json", "a.json")
    assert result.status == 0
    assert "[red]room" in result.out
    metrics = json.loads(Path("a.json").read_text())
    assert (metrics["joints"]["frames"], metrics["joints"]["all_joints"]) == (2, 0.5)
    assert metrics["people"]["recall"] == pytest.approx(2 / 10)  # the short set is excluded
    assert metrics["people"]["precision"] == pytest.approx(2 / 3)
    assert metrics["people"]["folders"]["pcl_five_people"]["recall"] == pytest.approx(2 / 3)
    assert metrics["five"] == {"count": 0, "facing_away": 0}
    assert metrics["empty"]["per_frame"] == 3 / 4  # over frames, not sets
    assert "synthetic" not in metrics


@pytest.mark.parametrize("name", ["boxes.json", "depth/000001.png"])
@pytest.mark.parametrize("corrupt", [Path.unlink, lambda path: path.write_text("[1]")])
def test_incomplete_set_gives_no_metrics(humannet, data_directory, name, corrupt):
    corrupt(data_directory / "depth/people/long" / name)
    result = humannet("evaluate", data_directory, "-p", "people")
    assert (result.status, result.out) == (1, "")
    assert Path(name).stem in result.err


def test_labels_are_not_overwritten(humannet, data_directory):
    result = humannet(
        "evaluate", data_directory, "--json", data_directory / "depth/people/long/boxes.json"
    )
    assert result.status == 1
    assert "is an input" in result.err


def test_wrong_directory_is_named(humannet, make_depth_directory):
    assert "elsewhere does not exist" in humannet("evaluate", "elsewhere").err
    result = humannet("evaluate", make_depth_directory(), "-p", "people")
    assert result.status == 1
    assert "frames is not the data directory" in result.err


def test_depth_protocols_use_mode_depth(humannet, pipeline, data_directory):
    assert (
        humannet("evaluate", data_directory, "-p", "empty", "--architecture", "paper").status == 0
    )
    assert (pipeline.config.mode, pipeline.config.architecture) == ("depth", "paper")
    assert "for a recording" in humannet("evaluate", data_directory, "--mode", "rgbd").err


def test_faults_are_reported_without_changing_the_metrics(humannet, pipeline, data_directory):
    pipeline.faults = {"000000": "the camera is blind", "000001": "the camera is blind"}
    result = humannet("evaluate", data_directory, "-p", "people", "--json", "a.json")
    metrics = json.loads(Path("a.json").read_text())
    assert (result.status, result.err.count("the camera is blind")) == (0, 1)
    assert metrics["people"]["recall"] == pytest.approx(2 / 10)
    (fault,) = metrics["faults"]["people"]
    assert (fault["first_frame"], fault["frames"], fault["without_people"]) == ("long/000000", 4, 2)


def test_faulty_frame_is_not_scored_as_an_empty_room(humannet, pipeline, data_directory):
    pipeline.faults = {"000000": "the camera is blind"}
    result = humannet("evaluate", data_directory, "-p", "empty")
    assert (result.status, result.out) == (1, "")
    assert "000000 as an empty room: the camera is blind" in " ".join(result.err.split())


@pytest.mark.parametrize(
    ("module", "protocol"),
    [("ot", "paper"), ("fpsample", "paper"), ("motrics", "walks"), ("pybvh", "synthetic")],
)
def test_missing_extra_is_reported_before_any_protocol_runs(
    humannet, pipeline, data_directory, monkeypatch, module, protocol
):
    monkeypatch.setitem(sys.modules, module, None)
    result = humannet("evaluate", data_directory, "-p", "people", "-p", protocol)
    assert (result.status, pipeline.calls) == (1, [])
    assert f"needs {module}" in " ".join(result.err.split())
    assert "pip install" in " ".join(result.err.split())
