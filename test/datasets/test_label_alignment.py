"""Assigning labeled frames to an input's frames."""

from pathlib import Path

import pytest

from humannet_ros.datasets.label_alignment import (
    LabelMismatchError,
    align_with_images,
    align_with_stream,
)
from humannet_ros.datasets.label_set import BOXES_JSON, COCO, MOT_CHALLENGE, LabelSet

IMAGES = [Path("/data/front/a.png"), Path("/data/front/b.1.png")]


def make_label_set(format_name, keys):
    return LabelSet(Path("labels"), format_name, {key: [] for key in keys}, {})


@pytest.mark.parametrize(
    ("format_name", "keys", "expected"),
    [
        (MOT_CHALLENGE, [1], [None, 1]),
        (BOXES_JSON, ["b.1", "a.png"], ["a.png", "b.1"]),
        (COCO, ["color\\a.jpg"], ["color\\a.jpg", None]),
        (COCO, ["rear/a.png", "front/a.png", "b.1.png"], ["front/a.png", "b.1.png"]),
    ],
)
def test_images_get_their_labels(format_name, keys, expected):
    result = align_with_images(make_label_set(format_name, keys), IMAGES, [].append)
    assert [result.get(image) for image in IMAGES] == expected


@pytest.mark.parametrize(
    ("format_name", "keys", "message"),
    [
        (MOT_CHALLENGE, [0, 2], "extend over 3 frames, but the input has 2"),
        (BOXES_JSON, ["a", "b.1", "c"], "1 of their 3 frames have no image, such as 'c'"),
        (COCO, ["a.png", "c.png"], "such as 'c.png'"),
        (COCO, ["left/a.png", "right/a.png"], "a.png may be"),
    ],
)
def test_labels_of_other_images_are_rejected(format_name, keys, message):
    with pytest.raises(LabelMismatchError, match=message):
        align_with_images(make_label_set(format_name, keys), IMAGES, [].append)


@pytest.mark.parametrize(
    ("format_name", "keys", "expected"),
    [
        (BOXES_JSON, ["000001", "000002"], [1, 2]),
        (COCO, ["frame_000000.PNG", "frame_000001.PNG"], [0, 1]),
        (COCO, ["0001.jpg", "0002.jpg"], [0, 1]),
        (COCO, ["0005.jpg", "0010.jpg"], [4, 9]),
    ],
)
def test_frame_numbers_in_names_index_a_stream(format_name, keys, expected):
    assert list(align_with_stream(make_label_set(format_name, keys), 10, [].append)) == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["a.jpg"], "must end with its frame number"),
        (["a2.jpg", "b2.jpg"], "same frame number"),
        (["20.jpg"], "has 10"),
    ],
)
def test_labels_of_another_stream_are_rejected(keys, message):
    with pytest.raises(LabelMismatchError, match=message):
        align_with_stream(make_label_set(COCO, keys), 10, [].append)
