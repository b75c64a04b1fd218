"""Recipe of the reconstruction network: crops from ground truth and proposed boxes.

Each output point corresponds to a fixed body point, so the point-to-point loss is an upper bound
of HumanNet's EMD and needs no matching.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from humannet_ros.depth.proposals import BoxProposal
from humannet_ros.depth.virtual_camera import VirtualCamera
from humannet_ros.geometry.skeleton import BODY_POINTS, JOINTS, MIRRORED, PARTS
from humannet_ros.models.body_template import BodyTemplate
from humannet_ros.models.depth.reconstruction import ReconstructionNetwork
from humannet_ros.models.depth.refinement import project_to_crop
from humannet_ros.models.shapes import DEPTH_CROP_SIZE, SHAPE_COEFFICIENT_COUNT, VOTE_STRIDE
from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.body_bank import BodyBank, compute_part_weights
from humannet_ros.synthetic.scenes.turntable import Turntable
from humannet_ros.synthetic.simulator import Scene, SimulatedPerson, Simulator
from humannet_ros.training.recipes.sampling import (
    MIN_VISIBLE_FRACTION,
    Sample,
    compute_ground_truth_box,
    replay_items,
    sample_training_scene,
)
from humannet_ros.training.recipes.weights_reloader import ProposalGenerator

BATCH_SIZE = 96
OUTPUT_LAYERS = (
    "vote_head.",
    "readout.",
    "point_refiner.",
    "backbone.stem.",
    "joint_refiner.offset_head.",
    "joint_refiner.joint_embeddings",
)
load_source = Simulator.load
Proposer = Callable[[Scene], list[BoxProposal]]
_POINT_STRIDE = 16  # a batch trains every 16th body point
_TURNTABLE_FRACTION = 0.4  # of scenes; one unoccluded person, without noise
GROUND_TRUTH_BOX_FRACTION = 0.35
"""Fraction of detected people who are cropped by their ground truth box instead."""
MAX_NEGATIVE_BOXES, MIN_NEGATIVE_DISTANCE = 2, 0.15
"""Negative boxes per scene, and the minimum meters from a negative's seed to any body."""
_NO_PERSON = -1
_WRISTS, _HIPS = [5, 11], [6, 12]
# Arm joints have larger weights, since they converge most slowly.
_JOINT_LOSS_WEIGHTS = (0.8, 0.8, 0.8, *(0.9, 1.4, 1.8, 0.7, 1.0, 1.1) * 2)


def fill_template(template: BodyTemplate, bank: BodyBank) -> None:
    """Load the mean body and the leading shape components of `bank` into `template`."""
    count = len(bank.weights)
    basis = bank.basis[:SHAPE_COEFFICIENT_COUNT].reshape(SHAPE_COEFFICIENT_COUNT, -1, 3)
    bodies = np.concatenate([bank.mean[None], basis])
    arrays = {
        "points": np.array([(bank.surface @ body[:count]).T for body in bodies]),
        "joints": rig.extract_joints(bodies[:, count:]),
        "normals": (bank.surface @ bank.normals).T,
        "weights": (bank.surface @ compute_part_weights(bank.weights)).T,
        "frames": bank.frames[: len(PARTS)],
    }
    template.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})


@dataclass(frozen=True)
class _CropTarget:
    """A person or a negative in a scene, with the clipping network's proposal if there is one."""

    scene: Scene
    person_index: int
    proposal: BoxProposal | None


def initialize_network(network: ReconstructionNetwork, simulator: Simulator) -> None:
    """Fill the template of a new network."""
    fill_template(network.template, simulator.bank)


def compute_sampling_weight(person: SimulatedPerson) -> float:
    """Return the expected crop count, 0 to 2, from `person.visible`, depth and arm pose."""
    if person.visible < 0.3 or person.joints[0, 2] > 6:
        return 0.4 * (person.visible >= MIN_VISIBLE_FRACTION)
    wrist_distances = np.linalg.norm(person.joints[_WRISTS] - person.joints[_HIPS], axis=1)
    has_extended_arm = (person.visibility[_WRISTS] & (wrist_distances > 0.4)).any()
    return 2 if has_extended_arm and person.visible > 0.6 else 1


def _select_targets(rng: Generator, scene: Scene, propose: Proposer) -> list[_CropTarget]:
    proposal_by_person: dict[int, BoxProposal] = {}
    targets = []
    for proposal in propose(scene):
        limit = (scene.camera.width - 1, scene.camera.height - 1)
        u, v = np.clip(np.rint(scene.camera.project(proposal.seed)), 0, limit).astype(int)
        person_index = int(scene.instance_map[v, u])
        if person_index != _NO_PERSON:
            proposal_by_person.setdefault(person_index, proposal)
        elif all(
            np.square(person.vertices - proposal.seed).sum(axis=1).min() > MIN_NEGATIVE_DISTANCE**2
            for person in scene.people
        ):
            targets.append(_CropTarget(scene, _NO_PERSON, proposal))
    targets = targets[:MAX_NEGATIVE_BOXES]
    for person_index, person in enumerate(scene.people):
        targets += [_CropTarget(scene, person_index, proposal_by_person.get(person_index))] * int(
            compute_sampling_weight(person) + rng.random()
        )
    return targets


def sample_seed_points(
    rng: Generator, scene: Scene, person_index: int, center: np.ndarray, count: int
) -> np.ndarray | None:
    """Sample (count, 3) depth points of a person, biased toward `center`; None if too few."""
    rows, columns = np.nonzero(
        (scene.instance_map[::2, ::2] == person_index) & (scene.depth[::2, ::2] > 0)
    )
    if len(rows) < 4:
        return None
    pixel_indices = rng.integers(len(rows), size=(count, 3))
    u, v = 2 * columns[pixel_indices], 2 * rows[pixel_indices]
    points = scene.camera.backproject(u, v, scene.depth[v, u])
    return points[range(count), np.linalg.norm(points - center, axis=2).argmin(axis=1)]


def _jitter_ground_truth_box(rng: Generator, scene: Scene, person_index: int) -> BoxProposal | None:
    center, size = compute_ground_truth_box(scene.people[person_index], scene.up)
    if (seeds := sample_seed_points(rng, scene, person_index, center, 1)) is None:
        return None
    return BoxProposal(center + rng.normal(0, 0.05, 3), size, scene.up, seeds[0], 1.0)


def _swap_sides(person: SimulatedPerson, bank: BodyBank) -> SimulatedPerson:
    """Swap the left and right labels of `person`, for a mirrored crop."""
    joints = list(MIRRORED)
    return replace(
        person,
        joints=person.joints[joints],
        rotations=person.rotations[[*joints, rig.ABDOMEN]] * (1, -1, 1),
        vertices=person.vertices[bank.mirror_indices],
        visibility=person.visibility[joints],
    )


def _build_sample(rng: Generator, target: _CropTarget, bank: BodyBank) -> Sample | None:
    scene, person_index, proposal = target.scene, target.person_index, target.proposal
    if person_index != _NO_PERSON and (
        proposal is None or rng.random() < GROUND_TRUTH_BOX_FRACTION
    ):
        proposal = _jitter_ground_truth_box(rng, scene, person_index)
    if proposal is None:
        return None
    mirrored = rng.random() < 0.5
    virtual_camera = VirtualCamera(
        replace(
            proposal,
            center=proposal.center + rng.normal(0, 0.03, 3),
            size=proposal.size * rng.lognormal(0, 0.05, 3),
            up=rig.make_rotation(*rng.normal(0, 0.04, 3)) @ proposal.up,
        ),
        mirrored=mirrored,
    )
    sample = {
        "depth": virtual_camera.crop_image(scene.depth, scene.camera),
        "geometry": virtual_camera.geometry,
        "is_person": np.array(person_index != _NO_PERSON),
        "mask": np.zeros((DEPTH_CROP_SIZE // VOTE_STRIDE) ** 2),
        "joints": np.zeros((len(JOINTS), 3)),
        "rotations": np.zeros((len(PARTS), 3, 3)),
        "body": np.zeros((3, BODY_POINTS), np.float32),
        "shape": np.zeros(SHAPE_COEFFICIENT_COUNT),
        "visibility": np.zeros(len(JOINTS)),
    }
    if person_index != _NO_PERSON:
        person = scene.people[person_index]
        person = _swap_sides(person, bank) if mirrored else person
        person_mask = (
            virtual_camera.crop_image(
                (scene.instance_map == person_index).astype(np.float32), scene.camera
            )
            > 0
        )
        sample |= {
            "mask": person_mask[::VOTE_STRIDE, ::VOTE_STRIDE].ravel(),
            "joints": virtual_camera.from_optical(person.joints),
            "rotations": virtual_camera.axes.T @ person.rotations,
            "body": (
                person.surface @ virtual_camera.from_optical(person.vertices).astype(np.float32)
            ).T,
            "shape": person.shape[:SHAPE_COEFFICIENT_COUNT],
            "visibility": person.visibility,
        }
    return {name: array.astype(np.float32, copy=False) for name, array in sample.items()}


def generate_samples(
    rng: Generator, simulator: Simulator, *, reuse_count: int, output_directory: Path
) -> Iterator[Sample]:
    """Yield crops indefinitely, each target about `reuse_count` times with new box jitter."""
    propose, turntable = ProposalGenerator(output_directory), Turntable(simulator)

    def generate_items() -> list[_CropTarget]:
        if rng.random() < _TURNTABLE_FRACTION:
            return _select_targets(
                rng, turntable.sample_training_scene(rng.integers(2**62, size=2).tolist()), propose
            )
        return _select_targets(rng, sample_training_scene(rng, simulator), propose)

    for target in replay_items(rng, generate_items, reuse_count=reuse_count, capacity=8000):
        if sample := _build_sample(rng, target, simulator.bank):
            yield sample


def sample_point_indices(device: torch.device | str) -> Tensor:
    """Sample the indices of the body points that one batch trains."""
    offset = torch.randint(_POINT_STRIDE, (), device=device)
    return offset + torch.arange(0, BODY_POINTS, _POINT_STRIDE, device=device)


def compute_loss(
    network: ReconstructionNetwork, batch: dict[str, Tensor]
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss and the metrics of `batch`."""
    point_indices = sample_point_indices(batch["body"].device)
    return compute_crop_loss(
        network, batch | {"body": batch["body"][..., point_indices]}, point_indices
    )


def compute_crop_loss(
    network: ReconstructionNetwork, batch: dict[str, Tensor], point_indices: Tensor
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the result of `compute_loss` for a batch whose "body" has only `point_indices`."""
    outputs = network.compute_outputs(batch["depth"], batch["geometry"], point_indices)
    is_person, joints, body = batch["is_person"], batch["joints"], batch["body"]

    def average_over_people(values: Tensor) -> Tensor:
        per_crop = values.flatten(1).mean(dim=1)
        return (per_crop * is_person).sum() / is_person.sum().clamp(min=1)

    def compute_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")

    # Occluded joints are ambiguous; at full weight their gradient noise slows convergence.
    visibility_weights = (0.55 + 0.6 * batch["visibility"]).unbind(dim=1)
    joint_weights = torch.stack(
        [a * b for a, b in zip(visibility_weights, _JOINT_LOSS_WEIGHTS, strict=True)], dim=1
    )
    joint_errors = (outputs.joints - joints).norm(dim=2)
    intermediate_errors = (outputs.intermediate_joints - joints[:, None]).norm(dim=3)
    body_error = average_over_people((outputs.body - body).norm(dim=1))
    coarse_error = average_over_people((outputs.coarse_body - body).norm(dim=1))
    rotation_errors = (outputs.rotations - batch["rotations"]).flatten(2).norm(dim=2)
    # The hips and chest determine the box heading. The extent term offsets the shrinkage that
    # point errors cause.
    rotation_error = average_over_people(rotation_errors) + 0.5 * average_over_people(
        rotation_errors[:, :2]
    )
    axes = batch["rotations"][:, 0].mT
    predicted_projections, true_projections = (
        torch.cat([axes, -axes], dim=1) @ points for points in (outputs.body, body)
    )
    extent_error = average_over_people(
        (predicted_projections.amax(dim=2) - true_projections.amax(dim=2)).abs()
    )
    shape_error = average_over_people((outputs.shape - batch["shape"]).square())

    # Vote weights should peak at the joint's pixel, and each cell there should vote accurately.
    cells = torch.arange(0, DEPTH_CROP_SIZE, VOTE_STRIDE, device=joints.device)
    pixels = project_to_crop(joints.transpose(1, 2), batch["geometry"]).clamp(
        0, DEPTH_CROP_SIZE - VOTE_STRIDE
    )
    x_weights, y_weights = (
        (-(((pixels[..., None] - cells) / (0.8 * VOTE_STRIDE)) ** 2) / 2).softmax(3).unbind(1)
    )
    target_heatmaps = (y_weights[..., None] * x_weights[..., None, :]).flatten(2)
    heatmap_loss = -average_over_people(
        joint_weights * (target_heatmaps * outputs.vote_weights.log_softmax(dim=2)).sum(dim=2)
    )
    # The person's other cells also get a vote loss, which teaches the direction of limbs.
    limb_weights = target_heatmaps.clamp(min=1e-20) ** 0.1 * batch["mask"][:, None]
    cell_weights = target_heatmaps + limb_weights / (limb_weights.sum(dim=2, keepdim=True) + 0.5)
    vote_error = average_over_people(
        (cell_weights * (outputs.votes - joints[..., None]).abs().sum(dim=2)).sum(dim=2)
    )

    confidence = compute_cross_entropy(outputs.confidence, is_person).mean()
    loss = (
        average_over_people(
            joint_weights
            * (8 * intermediate_errors[:, 0] + 3 * intermediate_errors[:, 1] + 3 * joint_errors)
        )
        + 2 * (body_error + coarse_error)
        + 2 * extent_error
        + 2.5 * vote_error
        + 0.5 * heatmap_loss
        + 0.6 * rotation_error
        + 0.1 * shape_error
        + 0.3 * average_over_people(compute_cross_entropy(outputs.visibility, batch["visibility"]))
        + 2 * compute_cross_entropy(outputs.mask, batch["mask"]).mean()
        + 1.2 * confidence
    )
    metrics = {"joints mm": 1000 * average_over_people(joint_errors), "body mm": 1000 * body_error}
    metrics["unfitted mm"] = 1000 * average_over_people(intermediate_errors[:, 0])
    return loss, {**metrics, "confidence": confidence}
