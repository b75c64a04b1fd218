"""The complete color estimator, on real photos and video."""

from itertools import islice

import numpy as np
import pytest
import torch

from humannet_ros import Camera, Config, Pipeline
from humannet_ros.color.keypoints.keypoint_inference import infer_keypoints
from humannet_ros.color.keypoints.rotated_roi import ImagePyramid, RotatedRoi
from humannet_ros.datasets.coco_keypoints import read_labeled_photos
from humannet_ros.errors import InputError, WeightsError
from humannet_ros.evaluation.protocols.photos import (
    compute_pck,
    compute_visibility_auc,
    detect_in_photos,
)
from humannet_ros.io.images.photos import read_photo
from humannet_ros.io.images.video_source import VideoSource
from humannet_ros.pipeline.devices import create_torch_loader, load_check_frame

NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
BLACK_IMAGE = np.zeros((8, 8, 3), np.uint8)


@pytest.fixture
def photo(data_dir):
    """A woman who runs toward the camera."""
    return read_photo(data_dir / "color/lsp/images/im0001.jpg")


def test_pck_and_visibility_on_a_quarter_of_lsp(rgbd_pipeline, data_dir):
    photos = read_labeled_photos(data_dir, "lsp", "validation")[::4]
    results = detect_in_photos(rgbd_pipeline, photos)
    # The thresholds are below the documented figures, to allow for the smaller sample.
    assert compute_pck(results) > 0.83
    assert compute_visibility_auc(results) > 0.8


def test_negative_photos_have_no_detections(rgbd_pipeline, data_dir):
    photos = read_labeled_photos(data_dir, "negatives", "validation")[:12]
    assert [people for _, people in detect_in_photos(rgbd_pipeline, photos)] == [[]] * 12


def test_photo_gives_a_complete_person_with_an_uncertain_range(rgbd_pipeline, photo):
    (person,) = rgbd_pipeline.process(color=photo)
    assert (person.seen_by, person.range_from) == ("color", "height")
    assert person.range_deviation > 0.05
    assert person.near_scale < 0.6
    assert person.box.size[2] == pytest.approx(1.65, abs=0.2)
    assert person.box.axes[2, 0] < -0.7
    assert person.pixels[3, 0] > person.pixels[9, 0]
    assert person.box.contains(person.joints, margin=0.01).all()


def test_rolled_camera_gives_the_same_joints(rgbd_pipeline, photo):
    height, width = photo.shape[:2]
    camera = Camera(width, height, 300, 300, (width - 1) / 2, (height - 1) / 2)
    rolled_camera = Camera(height, width, 300, 300, camera.cy, camera.cx)
    (upright,) = rgbd_pipeline.process(None, camera, color=photo, up=np.array([0.0, -1, 0]))
    (rolled,) = rgbd_pipeline.process(
        None, rolled_camera, color=np.rot90(photo), up=np.array([-1.0, 0, 0])
    )
    np.testing.assert_allclose(rolled.joints[:, [1, 0, 2]] * (-1, 1, 1), upright.joints, atol=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (700, 3)])
def test_tiny_and_thin_images_have_no_detections(rgbd_pipeline, shape):
    image = np.zeros((*shape, 3), np.uint8)
    assert rgbd_pipeline.perceive(color=image).people == []
    assert rgbd_pipeline.perceive(color=image, stamp=0.0).people == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"color": np.zeros((8, 8), np.uint8)}, "must be uint8 RGB"),
        ({"color": np.zeros((8, 8, 3))}, "not float64"),
        ({"color": BLACK_IMAGE, "camera": Camera(9, 8, 9, 9, 4, 4)}, "for 9x8"),
        ({"color": BLACK_IMAGE, "color_from_camera": np.ones((4, 4))}, "rigid"),
        ({"depth": np.zeros((8, 8), np.uint16)}, "camera"),
        ({}, "has no depth or color image"),
    ],
)
def test_invalid_frames_are_named(rgbd_pipeline, arguments, message):
    with pytest.raises(InputError, match=message):
        rgbd_pipeline.process(**arguments)


def test_video_keeps_one_id_and_drops_it_when_the_person_is_gone(rgbd_pipeline, data_dir):
    source = VideoSource(data_dir / "color/multiview_video/SinglePerson/cam01.mp4")
    frames = list(islice(source, 0, 60, 2))
    results = [rgbd_pipeline.process(color=frame.color, stamp=frame.stamp) for frame in frames]
    assert {people[0].id for people in results} == {1}
    displacements = np.diff([people[0].joints for people in results], axis=0)
    assert np.median(np.linalg.norm(displacements, axis=2)) < 0.04
    blank = np.full_like(frames[0].color, 120)
    results = [rgbd_pipeline.perceive(color=blank, stamp=1 + i / 10).people for i in range(10)]
    assert not any(person.motion.seen for people in results for person in people)
    assert results[-1] == []


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
def test_torch_matches_the_exported_graphs(rgbd_pipeline, photo, device):
    load, estimator = (
        create_torch_loader(Config(), device),
        rgbd_pipeline.load_color().pose_estimator,
    )
    rois = [RotatedRoi.from_box(np.array([10.0, 10, 58, 150]))]
    flags = {stage: stage in Config().enabled_stages for stage in ("fourier", "visibility", "mrf")}
    eager, exported = (
        infer_keypoints(part_model, ImagePyramid(photo), rois)[0]
        for part_model in (load("parts", **flags), estimator._get_part_model(heavy=False))
    )
    assert np.median(np.abs(eager.pixels - exported.pixels)) < 0.3
    np.testing.assert_allclose(eager.visibility, exported.visibility, atol=0.1)
    image = np.ascontiguousarray(photo[None, :, :64])
    outputs = load("detector")(image), estimator._detector(image)
    eager_box, exported_box = (boxes[0, scores.argmax()] for scores, boxes in outputs)
    np.testing.assert_allclose(eager_box, exported_box, atol=0.03)


def test_without_models_auto_mode_uses_depth_and_color_is_rejected(tmp_path):
    pipeline = Pipeline(Config(device="cpu", models=str(tmp_path)))
    depth, camera = load_check_frame()
    color = np.zeros((*depth.shape, 3), np.uint8)
    assert "humannet download" in pipeline.color_reason
    assert len(pipeline.process(depth, camera, color=color)) == 3
    with pytest.raises(InputError, match="humannet download"):
        pipeline.process(color=color)
    with pytest.raises(WeightsError, match="humannet download"):
        Pipeline(Config(mode="rgbd", models=str(tmp_path)))
    assert list(tmp_path.iterdir()) == []


def test_upper_body_is_not_estimated_as_a_small_full_body(rgbd_pipeline, data_dir):
    errors = []
    for labeled in read_labeled_photos(data_dir, "lsp", "validation")[::10]:
        joints = labeled.annotations[0].pixels
        neck, pelvis = joints[[1, 7]].mean(axis=0), joints[[4, 10]].mean(axis=0)
        torso_length = np.linalg.norm(pelvis - neck)
        if (pelvis - neck)[1] > 0.9 * torso_length:
            cropped = read_photo(labeled.path)[: round(0.4 * neck[1] + 0.6 * pelvis[1])]
            people = rgbd_pipeline.process(color=np.ascontiguousarray(cropped))
            errors += [np.linalg.norm(p.pixels[1] - neck) / torso_length for p in people[:1]]
    assert len(errors) > 8
    assert np.median(errors) < 0.12
