"""The label parsers: valid files round-trip, and any other file gives finite data or an error."""

import json
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humannet_ros.datasets.coco_keypoints import read_labeled_photos
from humannet_ros.datasets.depth_labels import SCORED_JOINTS, read_boxes, read_kinect_joints
from humannet_ros.errors import InputError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
finite_numbers = st.floats(-1e6, 1e6) | st.integers(-(10**6), 10**6)
json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.just(10**400)
    | st.text(max_size=3),
    lambda items: (
        st.lists(items, max_size=4) | st.dictionaries(st.text(max_size=3), items, max_size=2)
    ),
    max_leaves=5,
)
KINECT_NAMES = [name.replace("neck", "shoulder_center") for name in SCORED_JOINTS]


def make_number_lists(count):
    return st.lists(finite_numbers, min_size=count, max_size=count)


def make_boxes(box=(0, 0, 9, 9), depth_range=(1, 2), ignore=False):
    return {"000000": [{"box": list(box), "range": list(depth_range), "ignore": ignore}]}


def make_kinect(coordinates=(1.0,) * 42, distance=0.1):
    joints = dict(zip(KINECT_NAMES, np.reshape(coordinates, (14, 3)).tolist(), strict=True))
    person = {"joints": joints, "max_joint_to_cloud_m": distance}
    return {"frames": [{"frame": "000000", "subject": 1, "people": [person]}]}


def make_coco(pixels=(1.0,) * 34, box=(0, 0, 9, 9)):
    keypoints = np.c_[np.reshape(pixels, (17, 2)), np.full(17, 2)].ravel().tolist()
    extra = {"neck": [1, 2, 2], "head_top": [3, 4, 1]}
    annotation = {"image_id": 7, "bbox": list(box), "keypoints": keypoints}
    return {
        "images": [{"id": 7, "file_name": "a.jpg", "split": "val"}],
        "annotations": [annotation | {"extra_keypoints": extra}],
    }


def flatten_boxes(labels):
    return [
        value for boxes in labels.values() for b in boxes for value in (*b.box, *(b.range or ()))
    ]


def flatten_kinect(labels):
    return [value for label in labels.values() for value in label.joints.ravel()]


def flatten_coco(photos):
    return [v for p in photos for a in p.annotations for v in (*a.box, *a.pixels.ravel())]


read_coco = partial(read_labeled_photos, name="coco", split="validation")
FORMATS = {  # path, reader, valid content, all numbers of the result
    "boxes": ("boxes.json", read_boxes, make_boxes(), flatten_boxes),
    "kinect": ("labels.json", read_kinect_joints, make_kinect(), flatten_kinect),
    "coco": ("color/coco/annotations.json", read_coco, make_coco(), flatten_coco),
}


@pytest.fixture(scope="module")
def parse(tmp_path_factory):
    """Write JSON content, or text, as a label file of a format, and read it."""
    directory = tmp_path_factory.mktemp("labels")
    (directory / "color" / "coco").mkdir(parents=True)

    def write_and_read(format_name, content=None, text=None):
        path, read, _, _ = FORMATS[format_name]
        (directory / path).write_text(text or json.dumps(content))
        return read(directory)

    return write_and_read


@seeded
@given(box=make_number_lists(4), depth_range=make_number_lists(2), ignore=st.booleans())
def test_boxes_round_trip(parse, box, depth_range, ignore):
    (label,) = parse("boxes", make_boxes(box, depth_range, ignore))["000000"]
    assert (label.box, label.range, label.ignore) == (box, depth_range, ignore)


@settings(seeded, max_examples=30)
@given(coordinates=make_number_lists(42), distance=st.floats(0, 0.4))
def test_kinect_joints_round_trip_unless_the_tracker_failed(parse, coordinates, distance):
    labels = parse("kinect", make_kinect(coordinates, distance))
    assert flatten_kinect(labels) == (coordinates if distance <= 0.2 else [])


@settings(seeded, max_examples=30)
@given(pixels=make_number_lists(34), box=make_number_lists(4))
def test_coco_keypoints_round_trip(parse, pixels, box):
    (photo,) = parse("coco", make_coco(pixels, box))
    (annotation,) = photo.annotations
    assert annotation.box.tolist() == [*box[:2], box[0] + box[2], box[1] + box[3]]
    # The head center, COCO's left shoulder (5) and its right ankle (16).
    assert annotation.pixels[[0, 1, 12]].tolist() == [[2, 3], pixels[10:12], pixels[32:]]
    assert annotation.flags.tolist() == [1] + [2] * 12


def replace_random_node(data, node):
    """Return a JSON `node` in which one descendant is replaced by any value, or deleted."""
    if not isinstance(node, (dict, list)) or not data.draw(st.integers(0, 7)):
        return data.draw(json_values)
    key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    if data.draw(st.integers(0, 9)) == 9:
        del node[key]
    else:
        node[key] = replace_random_node(data, node[key])
    return node


@pytest.mark.parametrize("format_name", FORMATS)
@seeded
@given(data=st.data())
def test_mutated_file_gives_finite_labels_or_an_error_with_its_path(parse, format_name, data):
    path, _, valid_content, flatten = FORMATS[format_name]
    content = replace_random_node(data, deepcopy(valid_content))
    try:
        outcome = np.isfinite(flatten(parse(format_name, content))).all()
    except InputError as error:
        outcome = path in str(error)
    assert outcome


@pytest.mark.parametrize("invalid", ["NaN", "Infinity", "null", '"1"', "true", "[1]"])
@pytest.mark.parametrize(
    ("format_name", "content", "field"),
    [
        ("boxes", make_boxes(box=[0, 0, 9, 77.5]), "a box of frame 000000"),
        ("kinect", make_kinect([1.0] * 41 + [77.5]), "right_ankle of frame 000000"),
        ("kinect", make_kinect(distance=77.5), "max_joint_to_cloud_m of frame 000000"),
        ("coco", make_coco([1.0] * 33 + [77.5]), "keypoints of image 7"),
    ],
)
def test_value_that_is_not_a_finite_number_is_named(parse, format_name, content, field, invalid):
    with pytest.raises(InputError, match=f"{field} must be .*finite number"):
        parse(format_name, text=json.dumps(content).replace("77.5", invalid))


@pytest.mark.parametrize("format_name", FORMATS)
def test_deeply_nested_file_is_rejected(parse, format_name):
    with pytest.raises(InputError, match="nested"):
        parse(format_name, text="[" * 100_000 + "]" * 100_000)
