"""The box label readers: files round-trip as tools save them, and others give a clear error."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humannet_ros.datasets.box_labels import read_box_labels
from humannet_ros.errors import InputError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
coordinates, sizes = (
    st.integers(-400, 8000).map(lambda n: n / 4),
    st.integers(8, 4000).map(lambda n: n / 4),
)
annotations = st.dictionaries(  # (frame index, id) -> left, top, width, height, ignore
    st.tuples(st.integers(0, 12), st.integers(0, 5)),
    st.tuples(coordinates, coordinates, sizes, sizes, st.booleans()),
    min_size=1,
    max_size=8,
)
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
    max_leaves=4,
)
ROW = "1,1,11,21,30,60"


@pytest.fixture(scope="module")
def read_labels(tmp_path_factory):
    """Write text, bytes or JSON content to a label file, and read it."""
    directory = tmp_path_factory.mktemp("box_labels")

    def write_and_read(content):
        is_json = not isinstance(content, str | bytes)
        content = json.dumps(content) if is_json else content
        path = directory / ("labels.json" if is_json else "gt.txt")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_box_labels(path)

    return write_and_read


def make_coco(*changes, categories=("person", "dog")):
    annotation = {"image_id": 7, "category_id": 1, "bbox": [10, 20, 30, 60]}
    return {
        "images": [{"id": 7, "file_name": "a.jpg", "width": 640, "height": 480}],
        "annotations": [annotation | change for change in changes],
        "categories": [{"id": index, "name": name} for index, name in enumerate(categories, 1)],
    }


def convert_to_annotations(label_set, parse_key=int):
    return {
        (parse_key(key), label.id): (x0, y0, x1 - x0, y1 - y0, label.ignore)
        for key, labels in label_set.frames.items()
        for label in labels
        for x0, y0, x1, y1 in [label.box]
    }


def assert_finite_or_rejected(read_labels, content):
    try:
        label_set = read_labels(content)
    except InputError:
        return
    for labels in label_set.frames.values():
        for label in labels:
            assert all(map(math.isfinite, label.box))
            assert label.box[0] <= label.box[2]
            assert label.box[1] <= label.box[3]


@seeded
@given(
    expected=annotations,
    delimiter=st.sampled_from([",", ", ", ";", "\t", " "]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    last_columns=st.sampled_from([(), (1, 0.5), (-1, -1, -1), (7, 2.5, 0)]),
    has_header=st.booleans(),
)
def test_mot_challenge_round_trip(
    read_labels, expected, delimiter, newline, encoding, last_columns, has_header
):
    rows = [["frame", "id", "x", "y", "w", "h"]] * has_header + [
        [index + 1, person_id, left + 1, top + 1, width, height, int(not ignore), *last_columns]
        for (index, person_id), (left, top, width, height, ignore) in expected.items()
    ]
    text = newline.join(delimiter.join(map(str, row)) for row in rows)
    text = text.replace(".", ",") if delimiter == ";" else text
    assert convert_to_annotations(read_labels(text.encode(encoding))) == expected


@seeded
@given(expected=annotations, is_cvat=st.booleans())
def test_coco_round_trip(read_labels, expected, is_cvat):
    content = make_coco(
        *(
            {"image_id": index, "bbox": box, "iscrowd": int(ignore)}
            | ({"attributes": {"track_id": person_id}} if is_cvat else {"track_id": person_id})
            for (index, person_id), (*box, ignore) in expected.items()
        )
    )
    content["images"] = [{"id": index, "file_name": f"{index}.jpg"} for index in range(13)]
    label_set = read_labels(content)
    assert len(label_set.frames) == 13
    assert convert_to_annotations(label_set, lambda name: int(name[:-4])) == expected


@seeded
@given(expected=annotations)
def test_boxes_json_round_trip(read_labels, expected):
    content = {}
    for (index, person_id), (left, top, width, height, ignore) in expected.items():
        label = {"box": [left, top, left + width, top + height], "id": person_id, "ignore": ignore}
        content.setdefault(f"{index:06d}", []).append(label)
    assert convert_to_annotations(read_labels(content)) == expected


@settings(seeded, max_examples=200)
@given(
    column=st.integers(0, 8),
    cell=st.text(max_size=4) | st.floats().map(str) | st.sampled_from(["1e999", "9" * 5000, '"']),
)
def test_any_mot_challenge_cell_gives_finite_boxes_or_an_error(read_labels, column, cell):
    cells = [*ROW.split(","), "1", "1", "1"]
    cells[column] = cell
    assert_finite_or_rejected(read_labels, ",".join(cells))


@settings(seeded, max_examples=250)
@given(data=st.data(), value=json_values, is_coco=st.booleans())
def test_any_json_value_gives_finite_boxes_or_an_error(read_labels, data, value, is_coco):
    label = {"box": [1, 2, 30, 40], "range": [1, 2], "id": 1, "ignore": False}
    content = make_coco({"track_id": 1, "iscrowd": 0}) if is_coco else {"000000": [label]}
    parent, key = content, data.draw(st.sampled_from(list(content)))
    while isinstance(child := parent[key], dict | list) and data.draw(st.integers(0, 4)):
        keys = list(child) if isinstance(child, dict) else range(len(child))
        parent, key = child, data.draw(st.sampled_from(keys))
    parent[key] = value
    assert_finite_or_rejected(read_labels, content)


def test_mot_challenge_classes_are_required_ignored_or_omitted(read_labels):
    label_set = read_labels("\n".join(f"1,{n},11,21,30,60,1,{n},1" for n in (1, 3, 7, 12)))
    assert {label.id: label.ignore for label in label_set.frames[0]} == {
        1: False,
        7: True,
        12: True,
    }
    assert label_set.notes == ("Labels of the classes 3 are not people.",)


def test_class_names_and_sequence_info_beside_the_labels_are_used(tmp_path):
    (tmp_path / "gt").mkdir()
    (tmp_path / "gt/gt.txt").write_text("2,1,11,21,30,60,1,1,1\n2,2,11,21,30,60,1,2,1\n")
    (tmp_path / "gt/labels.txt").write_text("car\nPerson\n")
    (tmp_path / "seqinfo.ini").write_text(
        "[Sequence]\nframeRate=25\nseqLength=3\nimWidth=64\nimHeight=48\n"
    )
    label_set = read_box_labels(tmp_path / "gt/gt.txt")
    assert [[label.id for label in labels] for labels in label_set.frames.values()] == [[], [2], []]
    assert (label_set.rate, label_set.image_sizes[1]) == (25, (64, 48))


@pytest.mark.parametrize(
    ("frame_numbers", "expected"),
    [((3, 4, 6), [2, 3, 4, 5]), ((1, 3), [0, 1, 2]), ((1, 11, 21, 41), [0, 10, 20, 30, 40])],
)
def test_frames_between_rows_are_empty_unless_only_keyframes_are_labeled(
    read_labels, frame_numbers, expected
):
    assert (
        list(read_labels("\n".join(f"{n},1,11,21,30,60" for n in frame_numbers)).frames) == expected
    )


def test_ids_are_used_only_if_every_required_box_has_one(read_labels):
    assert read_labels(f"{ROW},1\n1,-1,5,5,9,9,0").has_ids
    assert not read_labels("1,-1,11,21,30,60\n1,-1,5,5,9,9").has_ids
    partial = read_labels(f"{ROW}\n1,-1,5,5,9,9")
    assert not partial.has_ids
    assert "1 of 2 labeled boxes have no id" in partial.notes[0]


def test_other_coco_categories_are_omitted_with_a_note(read_labels):
    label_set = read_labels(make_coco({}, {"category_id": 2}))
    assert [label.box for label in label_set.frames["a.jpg"]] == [[10, 20, 40, 80]]
    assert "dog" in label_set.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("0,1,11,21,30,60", "line 1: frame is 0, but frames are numbered from 1"),
        ("1700000000,1,11,21,30,60", "numbered from 1"),
        (f"{ROW}\n2,1,nan,21,30,60", "line 2: left must be a finite number"),
        (f"{ROW},1,1,1\n2,1,11,21,30,6", "line 2 has 6 columns, but earlier rows have 9"),
        ("0 0.5 0.5 0.1 0.3", "line 1 has 5 columns"),
        (f"frame,id,x1,y1,x2,y2\n{ROW}", "must start with frame, id, left, top, width, height"),
        (f"{ROW}\n{ROW}", "frame 1 .* has 2 boxes with the id 1"),
        ("1,1,11,21,-30,60", "negative size"),
        ("1,1,0.5,0.5,0.1,0.3", "pixels, not fractions"),
        (f"{ROW},1,0,1", "no row is a person: column 8 has the classes 0"),
        (make_coco({"bbox": [1, 2, math.nan, 4]}), "a bbox of a.jpg must be 4 finite numbers"),
        (make_coco({"image_id": 8}), "image_id 8, which is not defined"),
        (make_coco({}, categories=["car"]), "no category is named person"),
        ([{"image_id": 7, "bbox": [1, 2, 3, 4]}], "neither COCO"),
        ({"000000": [{"box": [50, 50, 20, 40]}]}, "frame 000000 .* negative size"),
        ({"000000": [{"box": [5, 5, 20, 40], "id": 1.5}]}, "an id of frame 000000"),
    ],
)
def test_invalid_labels_name_the_cause(read_labels, content, message):
    with pytest.raises(InputError, match=message):
        read_labels(content)
