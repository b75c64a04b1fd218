"""The clipping network's batch: a batched `resample_to_grid` with zoom, scale and mirroring."""

from typing import NamedTuple

import torch
from torch import Tensor

from humannet_ros.models.shapes import GRID_HEIGHT, GRID_WIDTH
from humannet_ros.training.gpu_trainer.scene_buffer import SceneBuffer, SceneTensors

_MAX_ZOOM, _LOG_SCALE_STDDEV = 1.2, 0.035


class CropAugmentation(NamedTuple):
    """The augmentation parameters of N scenes."""

    zoom: Tensor  # (N, 1) at least 1
    window_position: Tensor  # (N, 2) of the zoomed window in the image, 0 to 1
    axis_scales: Tensor  # (N, 3) factors on optical x, y and z; a negative x mirrors

    @classmethod
    def sample_random(cls, count: int, device: str) -> "CropAugmentation":
        """Sample `count` augmentations; about a third have no zoom, and half are mirrored."""
        zoom, window_position, mirror_choice = torch.rand(count, 4, device=device).split(
            [1, 2, 1], dim=1
        )
        scale = (_LOG_SCALE_STDDEV * torch.randn(count, 1, device=device)).exp()
        axis_scales = torch.cat(
            [torch.where(mirror_choice < 0.5, -scale, scale), scale, scale], dim=1
        )
        return cls(
            1 + (_MAX_ZOOM - 1) * (1.5 * zoom - 0.5).clamp(min=0), window_position, axis_scales
        )


def build_frame_batch(
    buffer: SceneBuffer, scenes: SceneTensors, augmentation: CropAugmentation
) -> dict[str, Tensor]:
    """Build the batch for `recipes.clipping.compute_loss`."""
    size, focal, center = scenes["camera"].split(2, dim=1)
    window = (size / augmentation.zoom).round()
    corner = ((size - window) * augmentation.window_position).round()
    grid = torch.stack([torch.full_like(size[:, 0], n) for n in (GRID_WIDTH, GRID_HEIGHT)], dim=1)
    coarse_focal = (grid * focal / window).amin(dim=1, keepdim=True)
    signs, scale = augmentation.axis_scales.sign(), augmentation.axis_scales[:, 2, None, None]
    step = focal / coarse_focal * signs[:, :2]
    origin = corner + (window - 1 - step * (grid - 1)) / 2
    warps = torch.diag_embed(torch.cat([step, signs[:, 2:]], dim=1))
    warps[:, :2, 2] = origin
    bounds = torch.cat([corner, corner + window], dim=1)
    depth, instance_map = buffer.warp_images(scenes, warps, bounds, GRID_HEIGHT, GRID_WIDTH)
    centers, sizes = scenes["boxes"].split(3, dim=2)
    return {
        "depth": torch.where(depth > 0, depth * scale, depth),
        "intrinsics": torch.cat([coarse_focal, coarse_focal, (center - origin) / step], dim=1),
        "instance_map": instance_map,
        "boxes": torch.cat([centers * augmentation.axis_scales[:, None], sizes * scale], dim=2),
        "detectable": scenes["detectable"],
        "up": scenes["up"] * signs,
    }
