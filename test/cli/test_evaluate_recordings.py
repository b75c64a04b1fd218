"""`humannet evaluate` on bags, frame directories and datasets, with the shipped networks."""

import errno
import json
import shutil
import sys
from html.parser import HTMLParser
from pathlib import Path

import cv2
import numpy as np
import pytest

from humannet_ros.io.images.directories import open_depth_images
from humannet_ros.synthetic.dataset_spec import DatasetSpec
from humannet_ros.synthetic.dataset_writer import DatasetWriter

DEMO_BAG = Path(__file__).parents[2] / "resource" / "demo"
TILTED_PLANE = np.tile(np.linspace(3000, 1500, 240)[:, None], 320).astype(np.uint16)  # mm


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def evaluate(shipped_humannet):
    """Run the command, and add the JSON that it wrote as `report`."""

    def call(*arguments):
        result = shipped_humannet("evaluate", *arguments, "--json=out.json", "--emd=0")
        result.report = Path("out.json").exists() and json.loads(Path("out.json").read_text())
        return result

    return call


@pytest.fixture
def _skip_html(monkeypatch):
    """Skip the HTML page, whose charts take most of a small run's time."""
    monkeypatch.setattr("humannet_ros.cli.recording_evaluator.render_page", lambda *_: b"")


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    directory, walks = tmp_path_factory.mktemp("datasets"), DatasetSpec("walks", 0)
    DatasetWriter(DatasetSpec("paper", 0), as_bag=False, count=3).write(directory / "paper", 1)
    for name in ("exr", "bag"):
        DatasetWriter(walks, as_bag=name == "bag", count=2, max_sequence_frames=6).write(
            directory / name, 1
        )
    return directory


def test_bag_without_ground_truth_gives_a_self_contained_report(evaluate):
    result = evaluate(DEMO_BAG)
    report = result.report
    assert (result.status, report["truth"], report["frames"]) == (0, None, 16)
    assert report["frame_interval"]["mean"] == pytest.approx(1 / 12)
    assert report["people_per_frame"]["max"] == report["track_seconds"]["count"] == 3
    assert 0 < report["jitter"]["median"] < 0.05
    assert 0 < report["fit_error"]["median"] < 0.05
    page = ParsedPage("out.html")
    media_types = {source.split(";")[0] for source in page.sources}
    assert media_types == {"data:image/svg+xml", "data:image/jpeg"}
    assert report["worst"][0]["reason"] in page.text


def test_user_text_is_escaped(evaluate, recorder, camera):
    topic = "/<script>alert(1)</script>{{7*7}}/depth"
    recorder.path = recorder.path.with_name('<b onload="x">[red]&amp;')
    recorder.add_info(f"{topic}/camera_info", camera)
    recorder.add_depth(f"{topic}/image_raw", TILTED_PLANE)
    assert evaluate(recorder.save()).status == 0
    page = ParsedPage("out.html")
    assert "script" not in page.tags
    assert topic in page.text
    assert recorder.path.name in page.text


@pytest.mark.usefixtures("_skip_html")
def test_paper_preset_is_scored_without_tracking(evaluate, datasets):
    report = evaluate(datasets / "paper").report
    labeled = report["truth"]
    assert (report["tracked"], labeled["people"], labeled["recall"]) == (False, 3, 1)
    assert labeled["box_iou"]["mean"] > 0.6
    assert labeled["chamfer"]["mean"] < 0.04
    assert list(labeled["breakdowns"]["range"]) == ["4 to 5 m"]


def test_sequences_score_the_same_as_directories_and_as_bags(evaluate, datasets, monkeypatch):
    pytest.importorskip("motrics")
    directory = evaluate(datasets / "exr").report["truth"]
    page = ParsedPage("out.html").text
    assert all(word in page for word in ("MOTA", "Occlusion", "Sex", "Brier", "film_000"))
    monkeypatch.setattr("humannet_ros.cli.recording_evaluator.render_page", lambda *_: b"")
    bag = evaluate(datasets / "bag").report["truth"]
    assert directory["frames"] == 12
    assert directory["tracking"]["identities"]["mota"] > 0.4
    assert directory["tracking"]["identities"] == bag["tracking"]["identities"]
    assert directory["joint_error"]["mean"] == pytest.approx(bag["joint_error"]["mean"], abs=1e-3)


@pytest.mark.usefixtures("_skip_html")
def test_metric_without_its_extra_is_omitted_and_named(evaluate, datasets, monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)
    monkeypatch.setitem(sys.modules, "motrics", None)
    result = evaluate(datasets / "exr" / "film_0001")
    labeled = result.report["truth"]
    assert (labeled["point_to_surface"]["mean"], labeled["tracking"]["identities"]) == (None, None)
    assert "[ply]" in result.err
    assert "[evaluate]" in result.err


def _truncate_array(name):
    def corrupt(path):
        with np.load(path) as file:
            arrays = dict(file)
        np.savez(path, **arrays | {name: arrays[name][:0]})

    return corrupt


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("truth/dataset.json", lambda p: p.write_text('{"format_version": 2}'), "version 2"),
        ("truth/dataset.json", lambda p: p.write_text("[]"), "dataset.json"),
        ("truth/000001.npz", Path.unlink, "000001.npz"),
        ("truth/000001.npz", lambda p: p.write_bytes(p.read_bytes()[:900]), "000001.npz"),
        ("truth/000001.npz", _truncate_array("visible"), "visible has shape"),
        ("depth/000001.exr", Path.unlink, "has 2 frames"),
        ("depth/000001.exr", lambda p: p.write_text("?"), "000001.exr"),
    ],
)
def test_corrupt_dataset_gives_no_report(evaluate, datasets, name, corrupt, message):
    corrupt(shutil.copytree(datasets / "paper", Path("copy")) / name)
    result = evaluate("copy")
    assert (result.status, result.report) == (1, False)
    assert message in result.err


@pytest.mark.parametrize("name", ["film_0001/camera.json", "film_0001/truth/dataset.json"])
def test_dataset_files_are_not_overwritten(real_humannet, datasets, name):
    result = real_humannet("evaluate", datasets / "exr", "--json", datasets / "exr" / name)
    assert result.status == 1
    assert "is an input" in result.err


@pytest.fixture
def make_recording(make_depth_directory):
    """Write a frame directory of the given uint16 depth images."""

    def make(*images, where="frames"):
        directory = make_depth_directory([f"{index:06d}" for index in range(len(images))], where)
        for index, image in enumerate(images):
            cv2.imwrite(str(directory / "depth" / f"{index:06d}.png"), image)
        return directory

    return make


@pytest.mark.usefixtures("_skip_html")
def test_corrupt_frame_without_ground_truth_is_skipped(real_humannet, evaluate, make_recording):
    (make_recording(*[TILTED_PLANE] * 3) / "depth/000001.png").write_text("?")
    result = evaluate("frames")
    report = result.report
    assert (result.status, report["frames"], report["input"]["skipped"]) == (3, 2, 1)
    assert report["frame_interval"]["mean"] == pytest.approx(0.2)
    real_humannet("evaluate", Path("frames").rename("2024.05.01"))
    assert Path("2024.05.01-evaluation.json").exists()
    assert Path("2024.05.01-evaluation.html").exists()


@pytest.mark.usefixtures("_skip_html")
def test_warning_is_printed_once_and_stored_in_the_report(evaluate, make_recording):
    (make_recording(TILTED_PLANE) / "rgb").mkdir()
    result = evaluate("frames")
    assert result.err.count("rgb is not") == str(result.report["notes"]).count("rgb is not") == 1


def test_blind_frames_are_reported_and_not_counted_as_empty(evaluate, make_recording):
    result = evaluate(make_recording(TILTED_PLANE, 0 * TILTED_PLANE, 0 * TILTED_PLANE))
    (fault,) = result.report["faults"]
    assert (result.status, result.err.count("the camera is blind")) == (3, 1)
    assert (fault["first_frame"], fault["frames"], fault["without_people"]) == ("000001", 2, 2)
    assert (result.report["frames"], result.report["people_per_frame"]["frames_with"]) == (3, [1])
    assert fault["message"] in ParsedPage("out.html").text


@pytest.mark.parametrize(
    ("depth", "message"),
    [(0 * TILTED_PLANE, "the camera is blind"), (TILTED_PLANE // 500, "depth_scale")],
)
def test_unreadable_recording_gives_an_error_and_no_report(
    evaluate, make_recording, depth, message
):
    result = evaluate(make_recording(depth, depth))
    assert (result.status, result.report, result.out) == (1, False, "")
    assert message in " ".join(result.err.split())


@pytest.mark.usefixtures("_skip_html")
def test_depth_fit_uses_depth_scale(evaluate, datasets, make_recording):
    (frame, *_) = open_depth_images(datasets / "paper")
    directory = make_recording(np.rint(frame.depth / 0.00025).astype(np.uint16))
    shutil.copy(datasets / "paper" / "camera.json", directory)
    report = evaluate(directory, "--depth-scale", 0.00025).report
    assert report["fit_error"]["count"] == 1
    assert report["fit_error"]["max"] < 0.05


@pytest.mark.parametrize("module", ["jinja2", "matplotlib", "ot"])
def test_missing_extra_is_reported_before_the_networks_load(
    humannet, pipeline, datasets, monkeypatch, module
):
    monkeypatch.setitem(sys.modules, module, None)
    result = humannet("evaluate", datasets / "paper")
    assert (result.status, pipeline.config) == (1, None)
    assert "pip install '.[evaluate]'" in " ".join(result.err.split())


@pytest.mark.usefixtures("_skip_html")
def test_full_disk_keeps_the_previous_report(evaluate, make_recording, monkeypatch):
    def fail_sync(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    directory = make_recording(TILTED_PLANE)
    Path("out.json").write_text('{"previous": true}')
    monkeypatch.setattr("os.fsync", fail_sync)
    result = evaluate(directory)
    assert (result.status, result.report) == (1, {"previous": True})
    assert "out.json: No space left" in " ".join(result.err.split())
    assert "people per frame" in result.out
    assert sorted(path.name for path in Path().iterdir()) == ["frames", "out.json"]


def test_camera_file_is_not_overwritten_by_a_derived_name(real_humannet, make_recording):
    directory = make_recording(TILTED_PLANE)
    (directory / "camera.json").rename("lens.json")
    result = real_humannet("evaluate", directory, "--camera", "lens.json", "--html", "lens.html")
    assert result.status == 1
    assert "is an input" in result.err
