"""Finding the label file of an input."""

import pytest

from humannet_ros.datasets.label_search import find_label_file, find_recording
from humannet_ros.errors import InputError


def create_files(directory, names):
    for name in names.split():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("{}")


@pytest.mark.parametrize(
    ("files", "input_name", "expected"),
    [
        ("a.avi gt.txt", "a.avi", "gt.txt"),
        ("a.avi GT.TXT notes.txt a.json", ".", "GT.TXT"),
        ("a.avi b.avi gt.txt a_gt.txt b_gt.txt", "b.avi", "b_gt.txt"),
        ("img1/1.jpg gt/gt.txt det/det.txt", ".", "gt/gt.txt"),
        (
            "images/1.jpg annotations/instances_default.json",
            "images",
            "annotations/instances_default.json",
        ),
        ("1.jpg _annotations.coco.json", ".", "_annotations.coco.json"),
        ("depth/1.png color/1.jpg boxes.json", ".", "boxes.json"),
        ("depth/1.png color/1.jpg boxes.json", "depth/1.png", "boxes.json"),
        ("bag/metadata.yaml bag/0.mcap bag/gt.txt", "bag/metadata.yaml", "bag/gt.txt"),
        ("bag/metadata.yaml bag.boxes.json other/metadata.yaml", "bag", "bag.boxes.json"),
        ("img1/1.jpg gt/gt.txt", "img1/1.jpg", None),
        ("a.avi a.txt a-evaluation.json", "a.avi", None),
    ],
)
def test_label_file_is_found(tmp_path, files, input_name, expected):
    create_files(tmp_path / "data", files)
    found = find_label_file(find_recording(tmp_path / "data" / input_name), pytest.fail)
    assert found == (expected and tmp_path / "data" / expected)


@pytest.mark.parametrize(
    ("files", "note"),
    [("a.avi b.avi gt.txt", "another recording"), ("a.avi labels.json", "not a COCO")],
)
def test_unused_label_file_is_explained(tmp_path, files, note):
    create_files(tmp_path, files)
    notes = []
    assert find_label_file(tmp_path / "a.avi", notes.append) is None
    assert note in notes[0]


def test_several_label_files_are_an_error(tmp_path):
    create_files(tmp_path, "a.avi gt.txt boxes.json")
    with pytest.raises(InputError, match=r"boxes\.json, .*gt\.txt; select one with --labels"):
        find_label_file(tmp_path / "a.avi", pytest.fail)
