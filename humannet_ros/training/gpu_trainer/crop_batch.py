"""The reconstruction network's batch: a batched `VirtualCamera`, with labels in its frame."""

import torch
from torch import Tensor
from torch.nn import functional

from humannet_ros.depth.parameters import CROPS
from humannet_ros.geometry.skeleton import MIRRORED
from humannet_ros.models.shapes import DEPTH_CROP_SIZE, VOTE_STRIDE
from humannet_ros.synthetic.bodies.body_bank import BodyBank
from humannet_ros.synthetic.bodies.rig import ABDOMEN
from humannet_ros.training.gpu_trainer.box_sampling import BoxBatch
from humannet_ros.training.gpu_trainer.scene_buffer import SceneBuffer, SceneTensors
from humannet_ros.training.recipes.clipping import MAX_PEOPLE


def _compute_virtual_cameras(boxes: BoxBatch, mirrored: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (K, 3, 3) axes and (K, 14) geometry of the virtual cameras."""
    distance = boxes.center.norm(dim=1, keepdim=True).clamp(min=1e-3)
    forward = boxes.center / distance
    right = functional.normalize(forward.cross(boxes.up, dim=1), dim=1)
    axes = torch.stack(
        [torch.where(mirrored, -right, right), forward.cross(right, dim=1), forward], 2
    )
    half_width = CROPS.size_gain * boxes.size.amax(dim=1, keepdim=True) + CROPS.margin
    half_width = half_width.clamp(CROPS.min_half_width, CROPS.max_half_width)
    up, seed = (torch.stack([boxes.up, boxes.seed - boxes.center], dim=1) @ axes).unbind(dim=1)
    tan_half_fov = (half_width / distance).clamp(max=CROPS.max_tan_half_fov)
    return axes, torch.cat([axes[:, 2], up, boxes.size, seed, distance, tan_half_fov], dim=1)


class CropBatchBuilder:
    """Builds the batch for `recipes.reconstruction.compute_crop_loss` from a scene buffer."""

    def __init__(self, buffer: SceneBuffer, bank: BodyBank, device: str) -> None:
        self._buffer = buffer
        self._mirrored_vertices = torch.tensor(bank.mirror_indices, device=device)
        self._surface = torch.tensor(bank.surface.toarray(), device=device).float()
        self._mirrored_parts = torch.tensor([*MIRRORED, ABDOMEN], device=device)

    def __call__(
        self, scenes: SceneTensors, boxes: BoxBatch, mirrored: Tensor, point_indices: Tensor
    ) -> dict[str, Tensor]:
        """Crop K `boxes`; `mirrored` is (K,), and `point_indices` selects the body points."""
        axes, geometry = _compute_virtual_cameras(boxes, mirrored[:, None])
        box_scenes = {name: scenes[name][boxes.scene_index] for name in ("camera", "start")}
        size, focal, center = box_scenes["camera"][..., None].split(2, dim=1)
        right, down, forward = axes.unbind(dim=2)
        tan_half_fov = geometry[:, 13:]
        step = 2 * tan_half_fov / DEPTH_CROP_SIZE
        rays = torch.stack(
            [right * step, down * step, forward - (right + down) * tan_half_fov], dim=2
        )
        warps = torch.cat([focal * rays[:, :2] + center * rays[:, 2:], rays[:, 2:]], dim=1)
        bounds = functional.pad(size[..., 0], (2, 0))
        depth, instance_map = self._buffer.warp_images(
            box_scenes, warps, bounds, DEPTH_CROP_SIZE, DEPTH_CROP_SIZE
        )
        is_person = boxes.person_index < MAX_PEOPLE
        person_mask = (
            instance_map[:, ::VOTE_STRIDE, ::VOTE_STRIDE].flatten(1) == boxes.person_index[:, None]
        )

        def gather_labels(name: str, mirror_indices: Tensor | None = None) -> Tensor:
            values = scenes[name][
                boxes.scene_index, boxes.person_index.clamp(max=MAX_PEOPLE - 1)
            ].float()
            swapped = values if mirror_indices is None else values[:, mirror_indices]
            return torch.where(mirrored.view(-1, *[1] * (values.ndim - 1)), swapped, values)

        joints = (gather_labels("joints", self._mirrored_parts[:-1]) - boxes.center[:, None]) @ axes
        rotations = axes.mT[:, None] @ gather_labels("rotations", self._mirrored_parts)
        rotations[..., 1] *= torch.where(mirrored, -1, 1)[:, None, None]
        points = (
            gather_labels("vertices", self._mirrored_vertices).mT @ self._surface[point_indices].T
        )
        return {
            "depth": depth,
            "geometry": geometry,
            "is_person": is_person.float(),
            "mask": (person_mask & is_person[:, None]).float(),
            "joints": joints,
            "rotations": rotations,
            "body": axes.mT @ points + joints[:, 0, :, None],
            "shape": gather_labels("shape"),
            "visibility": gather_labels("visibility", self._mirrored_parts[:-1]),
        }
