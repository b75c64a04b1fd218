"""Startup, lifecycle transitions and parameters of the installed node."""

from dataclasses import asdict
from pathlib import Path

import yaml
from ament_index_python.packages import get_package_share_path
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters
from std_msgs.msg import Bool

from humannet_ros.msg import PersonArray
from humannet_ros.ros.parameters import NodeConfig


def request_transition(graph, **fields):
    transition = Transition(**fields)
    return graph.call_service(ChangeState, "humannet/change_state", transition=transition).success


def get_state(graph):
    return graph.call_service(GetState, "humannet/get_state").current_state.label


def assert_startup_errors(nodes_by_expected_text):
    for expected_text, node in nodes_by_expected_text.items():
        assert node.process.wait(timeout=120) == 1
        assert expected_text in node.log
        assert "Traceback" not in node.log


def test_node_autostarts_rejects_invalid_requests_and_can_be_reconfigured(graph, start_driver):
    people = graph.record_topic(PersonArray, "humannet/people")
    healthy = graph.record_topic(Bool, "humannet/healthy")
    node, driver = graph.start_node("perception", stall_timeout=600), start_driver()
    graph.spin_until(lambda: people and healthy and healthy[-1].data)
    assert "using device" in node.log

    for transition_id in (Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ACTIVATE, 99):
        assert not request_transition(graph, id=transition_id)
    assert not request_transition(graph, label="configure")
    assert get_state(graph) == "active"
    people.clear()
    graph.spin_until(lambda: people)

    assert "clean up the node first" in graph.set_parameter("device", "cpu").reason
    assert graph.set_parameter("device", "auto").successful  # as `ros2 param load` does
    assert "min_score" in graph.set_parameter("min_score", float("nan")).reason
    assert "must be of type int" in graph.set_parameter("max_people", "few").reason
    assert graph.set_parameter("max_people", 1).successful

    assert request_transition(graph, label="deactivate")
    graph.spin_until(lambda: not driver.images.get_subscription_count() and not healthy[-1].data)
    assert request_transition(graph, label="cleanup")
    assert "Min: 1, Max: 100" in graph.set_parameter("max_people", 0).reason
    assert graph.set_parameter("optical_frame", "reconfigured").successful
    assert request_transition(graph, label="configure")
    assert request_transition(graph, label="activate")
    graph.spin_until(lambda: people[-1].header.frame_id == "reconfigured")

    assert request_transition(graph, label="shutdown")
    assert not request_transition(graph, id=Transition.TRANSITION_CONFIGURE)
    assert get_state(graph) == "finalized"
    assert node.stop() == 0


def test_without_autostart_the_node_stays_unconfigured_and_describes_its_parameters(graph):
    node = graph.start_node("perception", autostart=False, min_scor=0.5, use_sim_time=False)
    assert get_state(graph) == "unconfigured"
    service, names = "humannet/describe_parameters", ["device", "min_score"]
    device, score = graph.call_service(DescribeParameters, service, names=names).descriptors
    assert [(r.from_value, r.to_value) for r in score.floating_point_range] == [(0, 1)]
    assert "CUDA" in device.description
    assert device.additional_constraints == "auto, cpu, cuda"
    assert node.log.count("did you mean") == 1
    assert "there is no parameter min_scor; did you mean min_score?" in node.log


def test_invalid_parameter_ends_startup_with_the_reason(graph):
    cases = {
        "min_score must": {"min_score": 2},
        "robot_radius out of range": {"robot_radius": -0.5},
        "threads must be of type int": {"threads": "many"},
        "/no/such/directory": {"weights": "/no/such/directory"},
    }
    assert_startup_errors({text: graph.start_node("perception", **p) for text, p in cases.items()})


def test_malformed_parameter_file_ends_startup_with_the_reason(graph, tmp_path):
    aliases = [f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]" for i in range(9)]
    contents = {
        "use spaces": "/**:\n\tros__parameters:\n\t\tmode: depth\n",
        "nested": "/**: " + "{a: " * 50_000 + "1" + "}" * 50_000,
        "aliases": "\n".join(["a0: &a0 x", *aliases]),
        "ros__parameters": "mode: depth\n",
    }
    nodes = {}
    for index, (expected_text, content) in enumerate(contents.items()):
        path = tmp_path / f"{index}.yaml"
        path.write_text(content)
        nodes[expected_text] = graph.start_node("perception", "--params-file", str(path))
    assert_startup_errors(nodes)


def test_parameter_file_lists_every_default():
    path = get_package_share_path("humannet_ros") / "config" / "humannet.yaml"
    parameters = yaml.safe_load(path.read_text("utf-8"))["/**"]["ros__parameters"]
    assert parameters == asdict(NodeConfig()) | {"autostart": True, "cameras": ""}


def test_docs_name_every_parameter():
    page = (Path(__file__).resolve().parents[2] / "docs" / "ros.md").read_text("utf-8")
    assert [name for name in asdict(NodeConfig()) if f"`{name}`" not in page] == []
