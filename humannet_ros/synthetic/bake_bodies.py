"""Regenerates the shipped body bank: `python -m humannet_ros.synthetic.bake_bodies`.

Loading Anny takes a minute and needs the `train` extra; loading the bank needs neither.
"""

from typing import Any

import numpy as np
import torch

from humannet_ros.extras import import_extra
from humannet_ros.synthetic.bodies import rig
from humannet_ros.synthetic.bodies.body_bank import BANK_FILE, BodyBank
from humannet_ros.synthetic.bodies.surface_sampling import sample_body_points

_SHAPE_COUNT, _COMPONENT_COUNT = 2400, 40
_LIMB_BONES = (
    "{side}Arm",
    "{side}ForeArm",
    "{side}Hand {side}FingerBase {side}HandFinger1 {side[0]}Thumb",
    "{side}UpLeg",
    "{side}Leg",
    "{side}Foot {side}ToeBase",
)
# The bones of Anny's cmu_mb rig that merge into each rig bone; the first gives the pivot.
_MERGED_BONES = [
    "Hips LHipJoint RHipJoint",
    "Spine Spine1",
    "Head",
    *(names.format(side=side) for side in ("Left", "Right") for names in _LIMB_BONES),
    "LowerBack",
    "Neck Neck1",
    "LeftShoulder",
    "RightShoulder",
]
_LOCAL_CHANGES = (
    "measure-upperarm-length-incr measure-lowerarm-length-incr measure-upperleg-height-incr "
    "measure-lowerleg-height-incr measure-shoulder-dist-incr measure-waist-circ-incr "
    "measure-hips-circ-incr measure-neck-height-incr measure-thigh-circ-incr torso-vshape-incr "
    "torso-scale-depth-incr torso-scale-horiz-incr torso-scale-vert-incr buttocks-volume-incr "
    "head-scale-horiz-incr head-scale-depth-incr stomach-pregnant-incr"
)
_RIG_FROM_ANNY = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])


def _sample_bodies(model: Any) -> tuple[np.ndarray, ...]:
    """Sample rest vertices, bone heads, ages in years and a mask of female bodies.

    One in seven is a child. Weight, muscle and proportions are each uniform with probability 1/3.
    """
    age_distribution = torch.distributions.MixtureSameFamily(
        torch.distributions.Categorical(torch.tensor([1.0, 6.0])),
        torch.distributions.Uniform(
            torch.tensor([2.0, 16.0]).double(),
            torch.tensor([16.0, 85.0]).double(),
            validate_args=False,
        ),
    )
    distributions = import_extra("anny.shape_distribution", "baking the body bank")
    ages, phenotypes = distributions.SimpleShapeDistribution(model, age_distribution).sample(
        _SHAPE_COUNT
    )
    for name in ("weight", "muscle", "proportions"):
        unusual = torch.rand(_SHAPE_COUNT) < 1 / 3
        phenotypes[name] = torch.where(unusual, torch.rand(_SHAPE_COUNT).double(), phenotypes[name])
    changes = {name: 0.3 * torch.randn(_SHAPE_COUNT).double() for name in _LOCAL_CHANGES.split()}
    bodies = model(phenotype_kwargs=phenotypes, local_changes_kwargs=changes)
    vertices, heads = (
        bodies[key].numpy() @ _RIG_FROM_ANNY.T for key in ("rest_vertices", "rest_bone_heads")
    )
    return vertices, heads, ages.numpy(), phenotypes["gender"].numpy() > 0.5


def _compute_rest_frames(
    vertices: np.ndarray, pivots: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    frames = np.tile(np.eye(3), (rig.BONE_COUNT, 1, 1))
    for bone in (*rig.ARMS, *rig.LEGS):
        frames[bone] = rig.align_bone(np.eye(3), pivots[bone + 1] - pivots[bone])
        frames[bone + 1] = rig.align_bone(frames[bone], pivots[bone + 2] - pivots[bone + 1])
    for bone in rig.ARMS:
        palm = np.average(vertices, axis=0, weights=weights[:, bone + 2])
        frames[bone + 2] = rig.align_bone(frames[bone + 1], palm - pivots[bone + 2])
    return frames


def bake_body_bank() -> None:
    """Write `BANK_FILE`: the principal components of bodies in a common rest pose."""
    anny = import_extra("anny", "baking the body bank")
    torch.manual_seed(0)
    model = anny.Anny(
        rig="cmu_mb", topology="notoes_collapse10pc", local_changes="default", skinning_method="lbs"
    )
    groups = [[model.bone_labels.index(name) for name in names.split()] for names in _MERGED_BONES]
    dense_weights = np.zeros((len(model.vertex_bone_weights), len(model.bone_labels)))
    rows = np.arange(len(dense_weights))[:, None]
    np.add.at(
        dense_weights, (rows, model.vertex_bone_indices.numpy()), model.vertex_bone_weights.numpy()
    )
    weights = np.stack([dense_weights[:, group].sum(axis=1) for group in groups], axis=1)

    vertices, heads, ages, female = _sample_bodies(model)
    skull = vertices[:, weights[:, rig.HEAD] > 0.9]
    head_center = (skull.min(axis=1) + skull.max(axis=1)) / 2
    pivots = np.concatenate([heads[:, [group[0] for group in groups]], head_center[:, None]], 1)
    pivots[:, rig.HIPS] = pivots[:, rig.LEGS].mean(axis=1)
    frames = _compute_rest_frames(vertices.mean(axis=0), pivots.mean(axis=0), weights)
    bodies = np.array(
        [
            np.concatenate(
                rig.skin_vertices(
                    v, p, weights, frames @ _compute_rest_frames(v, p, weights).swapaxes(1, 2)
                )
            )
            for v, p in zip(vertices, pivots, strict=True)
        ]
    )
    mean = bodies.mean(axis=0)
    u, singular_values, basis = np.linalg.svd(
        (bodies - mean).reshape(_SHAPE_COUNT, -1), full_matrices=False
    )
    arrays = {
        "mean": mean.astype(np.float32),
        "basis": (singular_values[:, None] * basis / _SHAPE_COUNT**0.5)[:_COMPONENT_COUNT].astype(
            np.float16
        ),
        "shapes": (u[:, :_COMPONENT_COUNT] * _SHAPE_COUNT**0.5).astype(np.float16),
        "ages": ages.astype(np.uint8),
        "female": female,
        "frames": frames,
        "weights": weights.astype(np.float32),
        "faces": model.faces.numpy().astype(np.int16),
    }
    # The body points are selected on clothed bodies, which requires a loadable bank file.
    np.savez(BANK_FILE, **arrays, corners=np.zeros((1, 3), int), shares=np.ones((1, 3)))
    corners, barycentric = sample_body_points(BodyBank())
    np.savez_compressed(BANK_FILE, **arrays, corners=corners, shares=barycentric)


if __name__ == "__main__":
    bake_body_bank()
