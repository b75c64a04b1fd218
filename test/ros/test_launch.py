"""The node options of the installed launch file, and the files installed with it."""

import runpy
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
import yaml
from ament_index_python.packages import get_package_prefix, get_package_share_path
from tf2_msgs.msg import TFMessage

import humannet_ros
from humannet_ros.errors import ConfigError, InputError
from humannet_ros.msg import PersonArray
from humannet_ros.ros.transforms import TF_STATIC_QOS

ROOT = Path(__file__).resolve().parents[2]
PREFIX, SHARE = Path(get_package_prefix("humannet_ros")), get_package_share_path("humannet_ros")
LAUNCH = runpy.run_path(str(SHARE / "launch" / "pipeline.launch.py"))


def create_nodes(**arguments):
    defaults = {name: default for name, (default, _) in LAUNCH["ARGUMENTS"].items()}
    return {
        node["executable"]: node
        for node in LAUNCH["create_node_options"](defaults | arguments, SHARE)
    }


def test_bag_reaches_the_node_and_rviz_but_no_topic_that_a_robot_acts_on(graph, demo_bag):
    namespace = graph.node.get_namespace()
    nodes = create_nodes(bag=str(demo_bag), rviz="true", use_sim_time="true", namespace=namespace)
    perception, rviz = nodes["perception"], nodes["rviz2"]
    params_file, overrides = perception["parameters"]
    assert (overrides, perception["respawn"]) == ({"use_sim_time": False}, False)
    remappings = perception["remappings"]
    graph.start_node("perception", "--params-file", params_file, remappings=remappings, **overrides)
    graph.start_node("replay", **nodes["replay"]["parameters"][0])
    people = graph.record_topic(PersonArray, "humannet/people")
    graph.spin_until(lambda: sum(p.confirmed for message in people for p in message.people) > 5)

    topics = dict(graph.node.get_publisher_names_and_types_by_node("humannet", namespace))
    published = {topic.removeprefix(f"{namespace}/") for topic in topics}
    view_topics = ("people", "bodies", "clipped", "markers", "debug_image", "transition_event")
    allowed_topics = {"/rosout", "/parameter_events", *(f"humannet/{name}" for name in view_topics)}
    assert {topic for topic in published if not topic.startswith("replay/")} <= allowed_topics

    _, view_file, _, view_frame = rviz["arguments"]
    displays = yaml.safe_load(Path(view_file).read_text("utf-8"))["Visualization Manager"][
        "Displays"
    ]
    expected = [
        "/tf",
        "/tf_static",
        *(each["Topic"]["Value"] for each in displays if "Topic" in each),
    ]
    assert {dict(rviz["remappings"]).get(topic, topic) for topic in expected} <= published
    static = graph.record_topic(TFMessage, "replay/tf_static", TF_STATIC_QOS)
    graph.spin_until(lambda: static)
    assert static[0].transforms[0].child_frame_id == view_frame


@pytest.mark.parametrize(
    ("arguments", "image", "info"),
    [
        ({}, "depth/image", "depth/camera_info"),
        ({"camera": "oak"}, "/oak/stereo/image_raw", "/oak/stereo/camera_info"),
        ({"camera": "oak", "depth_topic": "/a/b"}, "/a/b", "/a/camera_info"),
        ({"depth_topic": "/a/b", "info_topic": "/c"}, "/a/b", "/c"),
        ({"depth_topic": "/a/b/compressedDepth"}, "/a/b/compressedDepth", "/a/camera_info"),
    ],
)
def test_depth_topics_are_remapped_to_a_live_camera(arguments, image, info):
    (node,) = create_nodes(namespace="front", **arguments).values()
    assert node["remappings"][:2] == [("depth/image", image), ("depth/camera_info", info)]
    assert (node["namespace"], node["respawn"], len(node["remappings"])) == ("front", True, 4)


@pytest.mark.parametrize(
    ("arguments", "image", "info"),
    [
        ({}, "color/image", "color/camera_info"),
        ({"camera": "gazebo"}, "/rgbd_camera/image", "/rgbd_camera/camera_info"),
        ({"camera": "oak", "color_topic": "/a/b/compressed"}, "/a/b/compressed", "/a/camera_info"),
        ({"color_topic": "/a/b", "color_info_topic": "/c"}, "/a/b", "/c"),
    ],
)
def test_color_topics_are_remapped_to_a_live_camera(arguments, image, info):
    (node,) = create_nodes(**arguments).values()
    assert node["remappings"][2:] == [("color/image", image), ("color/camera_info", info)]


def test_mode_and_color_topic_are_passed_to_replay():
    nodes = create_nodes(bag="b", mode="color", color_topic="/rgb")
    expected = {"path": "b", "mode": "color", "color_topic": "/rgb", "loop": True}
    assert nodes["replay"]["parameters"] == [expected]
    assert ("color/image", "replay/color/image") in nodes["perception"]["remappings"]


@pytest.mark.parametrize("name", ["camera", "rviz", "use_sim_time", "params_file", "depth_scale"])
def test_invalid_argument_is_named(name):
    with pytest.raises((ValueError, ConfigError), match=f"{name} .*nonsense"):
        create_nodes(**{name: "nonsense"})


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"camera": "gazebo"}, True),
        ({"camera": "gazebo", "use_sim_time": "false"}, False),
        ({"camera": "zed"}, False),
        ({"use_sim_time": "True"}, True),
    ],
)
def test_use_sim_time_defaults_to_true_only_for_gazebo(arguments, expected):
    overrides = create_nodes(lens="raw", **arguments)["perception"]["parameters"][1]
    assert overrides == {"lens": "raw", "use_sim_time": expected}


@pytest.mark.parametrize("tf_namespace", ["robot1", "/robot1/"])
def test_tf_namespace_remaps_tf_for_the_node_and_rviz(tf_namespace):
    nodes = create_nodes(namespace="robot1", tf_namespace=tf_namespace, rviz="true")
    expected = [("/tf", "/robot1/tf"), ("/tf_static", "/robot1/tf_static")]
    assert nodes["perception"]["remappings"][4:] == nodes["rviz2"]["remappings"] == expected
    replay_remappings = create_nodes(bag="b", tf_namespace=tf_namespace)["perception"]["remappings"]
    assert [new for old, new in replay_remappings if old == "/tf"] == ["replay/tf"]


def test_depth_scale_is_applied_exactly_once():
    assert create_nodes(depth_scale="1e-4")["perception"]["parameters"][1]["depth_scale"] == 0.0001
    nodes = create_nodes(depth_scale="1e-4", bag="b")
    assert nodes["replay"]["parameters"][0]["depth_scale"] == 0.0001
    assert nodes["perception"]["parameters"][1]["depth_scale"] == 0


def test_malformed_params_file_is_rejected_before_any_node_starts(tmp_path):
    path = tmp_path / "tabs.yaml"
    path.write_text("/**:\n\tros__parameters: {}\n")
    with pytest.raises(InputError, match=r"tabs\.yaml.*line 2.*tab"):
        create_nodes(params_file=str(path))


def test_colcon_installs_the_package_data():
    installed, source = Path(humannet_ros.__file__).parent, ROOT / "humannet_ros"
    assert installed.is_relative_to(PREFIX)
    for file in [source / "py.typed", *source.glob("assets/*.*")]:
        assert (installed / file.relative_to(source)).read_bytes() == file.read_bytes()


def test_demo_saves_an_image_of_three_people(demo_bag, tmp_path):
    command = [sys.executable, ROOT / "tools" / "demo.py", demo_bag, tmp_path / "demo.png"]
    assert "3 are shown" in subprocess.check_output(command, text=True)
    assert cv2.imread(str(tmp_path / "demo.png")).shape[1] == 2 * 640


def test_messages_and_launch_file_load_without_heavy_dependencies():
    program = (
        "import runpy, sys, humannet_ros.msg; runpy.run_path(sys.argv[1]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", program, LAUNCH["__file__"]]
    loaded_modules = subprocess.check_output(command, text=True).split()
    assert not {"cv2", "numba", "openvino", "scipy", "torch"} & set(loaded_modules)


def test_camera_arguments_become_parameters_and_exclude_those_of_one_camera():
    arguments = {"cameras": "front, rear", "front.depth_topic": "/a", "rear.depth_scale": "1e-4"}
    _, overrides = create_nodes(**arguments)["perception"]["parameters"]
    assert overrides == {
        "use_sim_time": False,
        "cameras": "front,rear",
        "front.depth_topic": "/a",
        "rear.depth_scale": 1e-4,
    }
    with pytest.raises(ValueError, match="depth_topic is for one camera"):
        create_nodes(**arguments, depth_topic="/b")
