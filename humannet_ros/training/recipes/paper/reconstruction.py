"""Recipe of the network of HumanNet, Table 3: Eq. 9 on clipped clouds, plus pose terms."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from humannet_ros.depth.paper.farthest_point_sampling import sample_farthest_points
from humannet_ros.depth.paper.point_clouds import (
    center_cloud,
    clip_to_box,
    sample_merged_indices,
    sample_scene,
)
from humannet_ros.geometry.skeleton import JOINTS, MIRRORED, PATCHES
from humannet_ros.models.paper.clipping import PaperClipping
from humannet_ros.models.paper.reconstruction import PaperReconstruction, create_patch_grid
from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.simulator import SimulatedPerson, Simulator
from humannet_ros.training.recipes.paper.clipping import compute_box_error, compute_clipping_loss
from humannet_ros.training.recipes.paper.cloud_losses import (
    compute_emd,
    compute_expansion_penalty,
    gather_points,
    to_finite_array,
)
from humannet_ros.training.recipes.paper.scenes import (
    SUBSAMPLING_END,
    SinglePersonScene,
    initialize_encoder,
    sample_single_person_scene,
)
from humannet_ros.training.recipes.sampling import Sample, replay_items
from humannet_ros.training.recipes.weights_reloader import WeightsReloader

BATCH_SIZE = 64
OUTPUT_LAYERS = (
    "encoder.linear1.",
    "residual.encoder.linear1.",
    "residual.offset_head.",
    "readout.",
    "decoders.grid_projection.",
    "decoders.points.",
)
load_source = Simulator.load
_MAX_CLIPPING_LOSS, _EXPANSION_WEIGHT = 0.3, 0.1  # Eq. 9
_ROOM_FRACTION = 0.12
_INPUT_COUNT, _SUBSAMPLED_INPUT_COUNT = 1536, 320
_TARGET_COUNT, _SUBSAMPLED_TARGET_COUNT = PATCHES * 6**2, PATCHES * 4**2
_REFINEMENT_STRIDE = 4  # the residual decoder is the slowest part, and trains on 1 sample in 4
_MAX_BOX_OFFSET = 0.6  # meters from the person; a box farther away is a negative
_NEGATIVE_TARGETS = {
    "body": np.zeros((_TARGET_COUNT, 3), np.float32),
    "joints": np.zeros((len(JOINTS), 3), np.float32),
    "rotations": np.zeros((len(JOINTS), 3, 3), np.float32),
    "visibility": np.zeros(len(JOINTS), np.float32),
}


@torch.inference_mode()
def _predict_box(network: PaperClipping, scene: SinglePersonScene) -> tuple[np.ndarray, float]:
    """Return the clipping network's box and its loss."""
    cloud = sample_scene(scene.depth, scene.camera, scene.axes)
    if cloud is None:
        return scene.box, np.inf
    codes = network.predict_codes(torch.tensor(cloud[None]))
    loss = compute_clipping_loss(network, codes, torch.tensor(scene.box[None]), torch.ones(1))
    return network.decode_boxes(codes)[0, codes[0, :, 6].argmax()].numpy(), loss.item()


@torch.inference_mode()
def _jitter_box(
    rng: Generator, network: PaperClipping, scene: SinglePersonScene
) -> tuple[np.ndarray, float]:
    """Return a jittered ground truth box and its loss, as a fast substitute for `_predict_box`."""
    face_offsets = rng.normal(0, (0.04, 0.04, 0.04, 0.04, 0.012, 0.04)) * rng.choice([1, 1, 1, 2])
    low = scene.box[:3] - scene.box[3:] / 2 + face_offsets[:3]
    high = np.maximum(scene.box[:3] + scene.box[3:] / 2 + face_offsets[3:], low + 0.1)
    box = np.r_[(low + high) / 2, high - low].astype(np.float32)
    codes = network.encode_boxes(torch.tensor(np.array([box, scene.box])))[:, 0]
    return box, compute_box_error(codes[0], codes[1]).item()


def _build_targets(
    person: SimulatedPerson, axes: np.ndarray, center: np.ndarray, point_indices: np.ndarray
) -> Sample:
    return {
        "body": person.body[point_indices] @ axes - center,
        "joints": person.joints @ axes - center,
        "rotations": axes.T @ person.rotations[: len(JOINTS)],
        "visibility": person.visibility,
    }


def _augment_sample(rng: Generator, sample: Sample) -> Sample:
    """Return `sample` with random mirroring, scale and yaw."""
    side = rng.choice([-1, 1])
    order = list(MIRRORED) if side < 0 else slice(None)
    rotation = (make_rotation(y=rng.normal(0, 0.1)) * (side, 1, 1)).astype(np.float32)
    linear = rotation.T * np.float32(rng.uniform(0.94, 1.06))
    return {
        **sample,
        "cloud": sample["cloud"] @ linear,
        "body": sample["body"] @ linear,
        "joints": sample["joints"][order] @ linear,
        "rotations": rotation @ sample["rotations"][order] * np.array([1, side, 1], np.float32),
        "visibility": sample["visibility"][order],
    }


def generate_samples(
    rng: Generator, simulator: Simulator, *, reuse_count: int, output_directory: Path
) -> Iterator[Sample]:
    """Yield clipped clouds indefinitely, each about `reuse_count` squared times."""
    clipping, bank = WeightsReloader(output_directory, "paper_clipping"), simulator.bank
    rest = (bank.surface @ bank.mean[: len(bank.weights)]).astype(np.float32)
    # Farthest point subsets cover the body evenly; random subsets would add noise to the EMD.
    orders = (rng.permutation(len(rest)) for _ in range(64))
    point_subsets = [order[sample_farthest_points(rest[order], _TARGET_COUNT)] for order in orders]

    def generate_items() -> list[Sample]:
        room = rng.random() < _ROOM_FRACTION
        scene = sample_single_person_scene(rng, simulator, room=room)
        if scene.person is None or rng.random() < (0.3 if room else 0.03):
            box, loss = _predict_box(clipping(), scene)
        else:
            box, loss = _jitter_box(rng, clipping(), scene)
        cloud = clip_to_box(scene.camera.compute_cloud(scene.depth) @ scene.axes, box[:3], box[3:])
        if not len(cloud):
            return []
        random_points = np.resize(rng.permutation(cloud), (_INPUT_COUNT - _TARGET_COUNT, 3))
        cloud, center = center_cloud(
            np.concatenate([cloud[sample_farthest_points(cloud, _TARGET_COUNT)], random_points])
        )
        sample = {"cloud": cloud, "present": 0, "loss": loss, **_NEGATIVE_TARGETS}
        if scene.person is not None and np.linalg.norm(box[:3] - scene.box[:3]) < _MAX_BOX_OFFSET:
            point_indices = point_subsets[rng.integers(len(point_subsets))]
            sample |= {
                "present": 1,
                **_build_targets(scene.person, scene.axes, center, point_indices),
            }
        return [{name: np.asarray(value, np.float32) for name, value in sample.items()}]

    for sample in replay_items(rng, generate_items, reuse_count=reuse_count**2, capacity=5000):
        yield _augment_sample(rng, sample)


def subsample_batch(batch: dict[str, Tensor], progress: float) -> dict[str, Tensor]:
    """Keep a prefix of both clouds, which are in farthest point order."""
    if progress > SUBSAMPLING_END:
        return batch
    return {
        **batch,
        "cloud": batch["cloud"][:, :_SUBSAMPLED_INPUT_COUNT],
        "body": batch["body"][:, :_SUBSAMPLED_TARGET_COUNT],
    }


def initialize_network(network: PaperReconstruction, simulator: Simulator) -> None:
    """Initialize the encoder's features at typical limb positions."""
    rng = np.random.default_rng(0)
    people = (sample_single_person_scene(rng, simulator, room=False).person for _ in range(200))
    bodies = islice((person.body[::16] for person in people if person), 128)
    points = torch.tensor(np.concatenate([body - body.mean(axis=0) for body in bodies])).float()
    initialize_encoder(network.encoder, points + 0.05 * torch.randn_like(points), points)


def _refine_cloud(network: PaperReconstruction, coarse: Tensor, cloud: Tensor) -> Tensor:
    count = coarse.shape[1]
    pairs = zip(to_finite_array(coarse), to_finite_array(cloud[:, :count]), strict=True)
    indices = np.array([sample_merged_indices(*pair) for pair in pairs])
    is_input_point = torch.as_tensor(indices >= count, device=coarse.device).float()
    return network.residual(
        gather_points(torch.cat([coarse, cloud], dim=1), indices), is_input_point
    )


def compute_loss(
    network: PaperReconstruction, batch: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss and the metrics of `batch`."""
    cloud, body, present = batch["cloud"], batch["body"], batch["present"]
    gate = present * (batch["loss"] < _MAX_CLIPPING_LOSS)

    def compute_gated_mean(values: Tensor) -> Tensor:
        return (values * gate[: len(values)]).sum() / gate[: len(values)].sum().clamp(min=1)

    side = round((body.shape[1] / PATCHES) ** 0.5)
    grid = create_patch_grid(side, torch.rand(PATCHES, side**2, 2)).to(cloud.device)
    coarse, pose = network.predict_coarse_body(cloud, grid)
    refined_count = max(len(cloud) // _REFINEMENT_STRIDE, 2)
    refined = _refine_cloud(network, coarse[:refined_count], cloud[:refined_count])
    final_emd = compute_gated_mean(compute_emd(refined, body[:refined_count]))
    coarse_emd = compute_gated_mean(compute_emd(coarse, body))
    expansion = compute_gated_mean(compute_expansion_penalty(coarse))
    surface_loss = final_emd + coarse_emd + _EXPANSION_WEIGHT * expansion

    cross_entropy = functional.binary_cross_entropy_with_logits
    joint_error = compute_gated_mean((pose.joints - batch["joints"]).norm(dim=2).mean(dim=1))
    rotation_error = compute_gated_mean(
        (pose.rotations - batch["rotations"]).flatten(2).norm(dim=2).mean(dim=1)
    )
    visibility_loss = compute_gated_mean(
        cross_entropy(pose.visibility, batch["visibility"], reduction="none").mean(dim=1)
    )
    confidence = cross_entropy(pose.confidence, present)
    loss = surface_loss + joint_error + 0.05 * (rotation_error + visibility_loss) + 0.1 * confidence
    metrics = {
        "coarse mm": 1000 * coarse_emd,
        "final mm": 1000 * final_emd,
        "joints mm": 1000 * joint_error,
        "confidence": confidence,
        "gate": gate.mean(),
    }
    return 10 * loss, metrics
