"""`humannet evaluate` with a label file, on each type of input, with a fake pipeline."""

import html
import json
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from humannet_ros.evaluation.metrics.labeled_boxes import compute_image_boxes
from humannet_ros.io.calibration.camera_file import resize_camera
from humannet_ros.structures.perception import Perception

pytest.importorskip("motrics")
TRACK_IDS = (1, 1, 2, 2)  # of the only person, in each frame


@pytest.fixture
def people(make_person):
    """The person in each frame. They move so far that labels which are a frame off do not match."""
    return [
        make_person((index - 1.5, 0, 4), id=track_id) for index, track_id in enumerate(TRACK_IDS)
    ]


@pytest.fixture
def boxes(people, camera):
    return compute_image_boxes(people, camera)


@pytest.fixture
def evaluate(humannet, pipeline, people, camera, monkeypatch):
    """Run the command, and add the JSON that it wrote as `report`. Charts are not drawn."""

    def perceive_frame(frame):
        pipeline.calls.append(frame)
        index = int(frame.name[-1])
        return Perception(
            people=[people[index]], depth=None, camera=camera, up=np.array([0, -1, 0])
        )

    def run_command(*arguments):
        result = humannet("evaluate", *arguments, "--json=out.json")
        result.report = Path("out.json").exists() and json.loads(Path("out.json").read_text())
        return result

    pipeline.perceive_frame = perceive_frame
    for name in ("draw_histogram", "draw_person_counts", "draw_timeline"):
        monkeypatch.setattr(f"humannet_ros.evaluation.report.charts.{name}", lambda *_: b"")
    return run_command


@pytest.fixture
def create_input(tmp_path, camera, recorder, make_depth_directory):
    """Write four frames as one type of input, in a directory of its own."""
    color = np.full((camera.height, camera.width, 3), 90, np.uint8)
    names = [f"{index:06d}" for index in range(4)]

    def create(input_type):
        if input_type == "frames":
            return make_depth_directory(names)
        if input_type == "bag":
            for index in range(4):
                recorder.time = 100 + index / 10
                recorder.add_info("/depth/camera_info", camera)
                recorder.add_depth("/depth/image_raw", np.full(color.shape[:2], 2000, np.uint16))
            return recorder.save()
        (directory := tmp_path / input_type).mkdir()
        if input_type == "video":
            codec = cv2.VideoWriter.fourcc(*"MJPG")
            writer = cv2.VideoWriter(str(directory / "a.avi"), codec, 10, color.shape[1::-1])
            for _ in names:
                writer.write(color)
            writer.release()
        else:
            for name in names:
                cv2.imwrite(str(directory / f"{name}.jpg"), color)
        return directory

    return create


def write_labels(directory, format_name, boxes, person_id=7, size=None):
    if format_name == "gt.txt":
        rows = (
            f"{index + 1},{person_id},{x0 + 1},{y0 + 1},{x1 - x0},{y1 - y0},1,1,1\n"
            for index, (x0, y0, x1, y1) in enumerate(boxes)
        )
        (directory / format_name).write_text("".join(rows))
        return
    content = {f"{i:06d}": [{"box": list(box), "id": person_id}] for i, box in enumerate(boxes)}
    if format_name == "annotations.json":
        fields = dict(zip(("width", "height"), size or (), strict=False))
        content = {
            "images": [{"id": name, "file_name": f"{name}.jpg", **fields} for name in content],
            "annotations": [
                {"image_id": name, "bbox": [x0, y0, x1 - x0, y1 - y0], "track_id": person_id}
                for name, (x0, y0, x1, y1) in zip(content, boxes, strict=True)
            ],
        }
    (directory / format_name).write_text(json.dumps(content))


@pytest.mark.parametrize("format_name", ["gt.txt", "annotations.json", "boxes.json"])
@pytest.mark.parametrize("input_type", ["bag", "frames", "video", "photos"])
def test_labels_beside_the_input_give_the_analytic_scores(
    evaluate, create_input, boxes, input_type, format_name
):
    write_labels(path := create_input(input_type), format_name, boxes)
    result = evaluate(path)
    assert result.status == 0, result.err
    labels = result.report["labels"]
    assert (labels["recall"], labels["precision"]) == (1, 1)
    assert labels["box_iou"]["mean"] == pytest.approx(1)
    scores = [labels["identities"][key] for key in ("hota", "idf1", "mota")]
    assert scores == pytest.approx([0.5**0.5, 0.5, 0.75])
    assert labels["switches"] == [
        {"label_id": 7, "previous_frame": "000001", "previous_id": 1, "frame": "000002", "id": 2}
    ]
    assert "HOTA" in result.out
    assert Path("out.html").read_text(encoding="utf-8").count('alt="Identity switch') == 1


def test_photos_without_ids_get_detection_metrics_and_are_not_tracked(
    evaluate, create_input, boxes, pipeline
):
    write_labels(path := create_input("photos"), "annotations.json", boxes[[0, 1, 0]], None)
    report = evaluate(path).report
    assert [report["labels"][key] for key in ("frames", "found", "false", "identities")] == [
        3,
        2,
        1,
        None,
    ]
    assert report["labels"]["worst"] == [{"frame": "000002", "missed": 1, "false": 1}]
    assert any("1 of 4 frames are not labeled" in note for note in report["notes"])
    assert all(frame.stamp is None for frame in pipeline.calls)


def test_ids_and_file_names_stay_text_in_the_page(evaluate, create_input, boxes, tmp_path):
    person_id, name = "<b>Zoë</b> & {{ 1 }}", "<i>[red].json"
    write_labels(tmp_path, name, boxes, person_id)
    result = evaluate(create_input("frames"), "--labels", name)
    page = Path("out.html").read_text(encoding="utf-8")
    assert name in result.err
    for text in (person_id, name):
        assert text not in page
        assert html.escape(text) in page


@pytest.mark.parametrize("mode", ["auto", "depth"])
def test_boxes_are_in_the_color_image_in_every_mode(evaluate, create_input, people, camera, mode):
    (color_directory := (path := create_input("frames")) / "color").mkdir()
    color = np.zeros((2 * camera.height, 2 * camera.width, 3), np.uint8)
    for index in range(4):
        cv2.imwrite(str(color_directory / f"{index:06d}.jpg"), color)
    color_camera = resize_camera(replace(camera, cx=camera.cx + 15), color)
    (path / "color_camera.json").write_text(json.dumps(asdict(color_camera)))
    write_labels(path, "gt.txt", compute_image_boxes(people, color_camera))
    labels = evaluate(path, "--mode", mode).report["labels"]
    assert (labels["image"], labels["box_iou"]["mean"]) == ("color", pytest.approx(1))


@pytest.mark.parametrize(
    ("format_name", "indices", "scale", "size", "message"),
    [
        ("gt.txt", [0, 1, 2, 3, 3], 1, None, "extend over 5 frames, but the input has 4"),
        ("gt.txt", [0, 1, 2, 3], 2, None, "another resolution"),
        ("annotations.json", [0], 1, (1920, 1080), "for 1920x1080 images"),
    ],
)
def test_labels_of_another_input_are_an_error(
    evaluate, create_input, boxes, format_name, indices, scale, size, message
):
    write_labels(path := create_input("video"), format_name, scale * boxes[indices], size=size)
    result = evaluate(path)
    assert (result.status, result.report) == (1, False)
    assert message in " ".join(result.err.split())
    assert evaluate(path, "--no-labels").report["labels"] is None


def test_label_file_is_never_overwritten(evaluate, create_input, boxes, tmp_path):
    write_labels(tmp_path, "out.json", boxes)
    expected = Path("out.json").read_text()
    assert evaluate(create_input("frames"), "--labels=out.json").status == 1
    assert Path("out.json").read_text() == expected
