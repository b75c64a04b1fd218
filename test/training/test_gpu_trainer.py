"""Joint training. Its batches must match the inputs that the pipeline gives the networks."""

import signal
from contextlib import closing, nullcontext
from itertools import count

import numpy as np
import pytest
import torch

from humannet_ros import Camera
from humannet_ros.depth.proposals import BoxProposal, cluster_votes, resample_to_grid
from humannet_ros.depth.virtual_camera import VirtualCamera
from humannet_ros.errors import HumanNetError
from humannet_ros.geometry.skeleton import BODY_POINTS, POINT_PARTS
from humannet_ros.inference.networks import load_network
from humannet_ros.inference.weights import ASSETS_DIRECTORY, get_weights_path
from humannet_ros.training.gpu_trainer import loop
from humannet_ros.training.gpu_trainer.box_sampling import sample_boxes
from humannet_ros.training.gpu_trainer.crop_batch import CropBatchBuilder
from humannet_ros.training.gpu_trainer.frame_batch import CropAugmentation, build_frame_batch
from humannet_ros.training.gpu_trainer.scene_buffer import SceneBuffer
from humannet_ros.training.gpu_trainer.scene_producer import SceneProducer
from humannet_ros.training.recipes import clipping, reconstruction
from humannet_ros.training.stop_request import StopRequest
from humannet_ros.training.trainer import Trainer, TrainingConfig

DEPTH_NETWORKS = ("clipping", "reconstruction")
SCENE_COUNT, CROP_COUNT = 12, 40


def load_shipped_network(name):
    return load_network(get_weights_path(ASSETS_DIRECTORY, name), name)


@pytest.fixture(scope="module")
def chunk(standing_simulator):
    return SceneProducer(standing_simulator, (0,), worker_count=0).first_chunk


@pytest.fixture
def buffer(chunk):
    torch.manual_seed(0)
    return SceneBuffer(chunk, 1, "cpu")


def get_depth_image(chunk, scenes, scene_index):
    width, height, *intrinsics = scenes["camera"][scene_index].tolist()
    camera = Camera(int(width), int(height), *intrinsics)
    pixels = chunk["depth"][scenes["start"][scene_index] :][: camera.width * camera.height]
    return (pixels / 1000).view(camera.height, -1).numpy(), camera


@torch.no_grad()
def sample_training_boxes(buffer, augmentation):
    scenes = buffer.sample_scenes(SCENE_COUNT)
    frames = build_frame_batch(buffer, scenes, augmentation)
    votes, up = load_shipped_network("clipping")(frames["depth"], frames["intrinsics"])
    return (
        scenes,
        votes,
        sample_boxes(
            scenes, votes, up, frames["instance_map"], augmentation.axis_scales, CROP_COUNT
        ),
    )


IDENTITY = CropAugmentation(
    torch.ones(SCENE_COUNT, 1), torch.zeros(SCENE_COUNT, 2), torch.ones(SCENE_COUNT, 3)
)


def test_unaugmented_frame_matches_pipeline(chunk, buffer):
    scenes = buffer.sample_scenes(SCENE_COUNT)
    frames = build_frame_batch(buffer, scenes, IDENTITY)
    for scene_index in range(SCENE_COUNT):
        grid, intrinsics = resample_to_grid(*get_depth_image(chunk, scenes, scene_index))
        np.testing.assert_allclose(frames["intrinsics"][scene_index], intrinsics, rtol=1e-4)
        # A grid pixel halfway between two source pixels may round either way.
        assert np.median(np.abs(frames["depth"][scene_index].numpy() - grid)) < 0.02
        assert np.mean((frames["depth"][scene_index].numpy() < 0) != (grid < 0)) < 0.02


@torch.no_grad()
def test_augmented_frame_has_consistent_labels(buffer):
    scenes, network = buffer.sample_scenes(SCENE_COUNT), load_shipped_network("clipping")
    augmented, original = (
        clipping.compute_loss(network, build_frame_batch(buffer, scenes, augmentation))[1]
        for augmentation in (CropAugmentation.sample_random(SCENE_COUNT, "cpu"), IDENTITY)
    )
    assert augmented["centre mm"] < 1.4 * original["centre mm"] < 250
    assert augmented["up deg"] < 1.5 + original["up deg"]


def test_boxes_match_pipeline_proposals(buffer):
    scenes, votes, boxes = sample_training_boxes(buffer, IDENTITY)
    distances = [
        min((np.linalg.norm(proposal.center - center.numpy()) for proposal in proposals), default=9)
        for scene_index, center in zip(boxes.scene_index, boxes.center, strict=True)
        for proposals in [
            cluster_votes(
                votes[scene_index].numpy(), scenes["up"][scene_index].numpy(), min_score=0.05
            )
        ]
    ]
    assert np.median(distances) < 0.1


def test_crops_match_pipeline_and_have_consistent_labels(chunk, buffer, standing_simulator):
    scenes, _, boxes = sample_training_boxes(
        buffer, CropAugmentation.sample_random(SCENE_COUNT, "cpu")
    )
    mirrored, point_indices = torch.arange(CROP_COUNT) % 2 == 1, torch.arange(BODY_POINTS)
    crops = CropBatchBuilder(buffer, standing_simulator.bank, "cpu")(
        scenes, boxes, mirrored, point_indices
    )
    for index, scene_index in enumerate(boxes.scene_index):
        proposal = BoxProposal(*(field[index].double().numpy() for field in boxes[2:]), 1.0)
        virtual_camera = VirtualCamera(proposal, mirrored=bool(mirrored[index]))
        np.testing.assert_allclose(crops["geometry"][index], virtual_camera.geometry, atol=1e-4)
        assert (
            np.mean(
                crops["depth"][index].numpy()
                == virtual_camera.crop_image(*get_depth_image(chunk, scenes, scene_index))
            )
            > 0.99
        )
    people = {name: values[crops["is_person"] > 0] for name, values in crops.items()}
    assert torch.linalg.det(people["rotations"]).min() > 0.99
    left_hands = people["body"][..., POINT_PARTS == 5].mean(dim=2)
    assert (left_hands - people["joints"][:, 5]).norm(dim=1).max() < 0.15
    with torch.no_grad():
        estimate = load_shipped_network("reconstruction").compute_outputs(
            people["depth"], people["geometry"]
        )
    for side in (True, False):
        selected = mirrored[crops["is_person"] > 0] == side
        assert (estimate.body - people["body"])[selected].norm(dim=1).median() < 0.08
        assert (estimate.rotations - people["rotations"])[selected].abs().median() < 0.1


def test_workers_fill_buffer_and_dead_worker_raises(standing_simulator):
    with closing(SceneProducer(standing_simulator, (0,), worker_count=1)) as producer:
        buffer = SceneBuffer(producer.first_chunk, 2**25, "cpu")
        while buffer.added_count < 4:  # replaces both chunks
            buffer.add_chunks(producer.poll_chunks())
        initial_values = set(producer.first_chunk["up"].flatten().tolist()) - {0}
        assert len(initial_values & set(buffer.sample_scenes(64)["up"].flatten().tolist())) < 3
    with pytest.raises(HumanNetError, match="worker exited"):
        next(producer.poll_chunks())


@pytest.fixture
def create_trainers(standing_simulator, tmp_path, monkeypatch, small_batches):  # noqa: ARG001
    for name, value in {"_BATCH_SIZES": (4, 8), "_STEPS_PER_REPORT": 4, "_MIN_CHUNKS": 1}.items():
        monkeypatch.setattr(loop, name, value)

    def create(seconds, **options):
        options |= {"output_directory": tmp_path, "minutes": seconds / 120, "initial_weights": None}
        configs = (TrainingConfig(network_name=name, **options) for name in DEPTH_NETWORKS)
        return [Trainer(config, standing_simulator, standing_simulator) for config in configs]

    return create


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param(
            "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
        ),
    ],
)
def test_both_losses_decrease_and_each_network_resumes_separately(
    create_trainers, tmp_path, device
):
    def run_training(seconds):
        return list(
            loop.train_jointly(*create_trainers(seconds, device=device), clock=count().__next__)
        )

    first, last = run_training(0.5)[-1], run_training(7.5)[-1]
    for before, after in zip(first, last, strict=True):
        assert after.validation["loss"] < 0.99 * before.validation["loss"]
    get_weights_path(tmp_path, "clipping").unlink()
    assert run_training(7.5) == []
    assert get_weights_path(tmp_path, "clipping").is_file()
    (resumed,) = create_trainers(9, device=device)[0].train(clock=count().__next__)
    assert resumed.samples > last[0].samples == 8 * 4 * 4


def test_signal_saves_both_networks(create_trainers, tmp_path):
    stop = StopRequest()
    with stop.handle_signals():
        for _ in loop.train_jointly(*create_trainers(60), stop, count().__next__):
            signal.raise_signal(signal.SIGINT)
    assert [trainer.sample_count for trainer in create_trainers(60)] == [16, 32]
    assert all(get_weights_path(tmp_path, name).is_file() for name in DEPTH_NETWORKS)


def test_step_has_no_host_transfer_or_synchronization(chunk, standing_simulator, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # unsupported on "meta"
    buffer = SceneBuffer(chunk, 1, "meta")  # reading a meta tensor's value raises
    scenes, augmentation = buffer.sample_scenes(2), CropAugmentation.sample_random(2, "meta")
    frames = build_frame_batch(buffer, scenes, augmentation)
    clipping_network, reconstruction_network = (
        load_shipped_network(name).to("meta") for name in DEPTH_NETWORKS
    )
    boxes = sample_boxes(
        scenes,
        *clipping_network(frames["depth"], frames["intrinsics"]),
        frames["instance_map"],
        augmentation.axis_scales,
        3,
    )
    point_indices = reconstruction.sample_point_indices("meta")
    crops = CropBatchBuilder(buffer, standing_simulator.bank, "meta")(
        scenes, boxes, boxes.person_index > 0, point_indices
    )
    assert reconstruction.compute_crop_loss(reconstruction_network, crops, point_indices)[0].is_meta
