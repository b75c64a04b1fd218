"""Simulated scenes, packed into chunks and stored in a ring buffer on the device."""

from collections.abc import Iterable
from dataclasses import astuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from humannet_ros.geometry.skeleton import JOINTS, PARTS
from humannet_ros.models.shapes import OUTSIDE_DEPTH, SHAPE_COEFFICIENT_COUNT
from humannet_ros.synthetic.scenes.turntable import Turntable
from humannet_ros.synthetic.simulator import Scene, Simulator
from humannet_ros.training.recipes.clipping import MAX_PEOPLE, compute_target_boxes
from humannet_ros.training.recipes.reconstruction import compute_sampling_weight, sample_seed_points
from humannet_ros.training.recipes.sampling import Sample, sample_training_scene

CHUNK_SIZE = 32
"""Number of scenes per chunk."""
SEED_COUNT = 6
"""Number of seed points stored for each ground truth box."""
_CHUNK_PIXELS = CHUNK_SIZE * 100_000  # slightly above the mean
_IMAGE_KEYS = "depth", "instance_map"
_TURNTABLE_FRACTION, _TURNTABLE_WEIGHT = 0.22, 2.5  # of scenes; sampling weight factor
SceneTensors = dict[str, Tensor]
"""The arrays of `_pack_scene`, stacked over scenes."""


def _pack_scene(
    rng: Generator, scene: Scene, start: int, weight_factor: float, vertex_count: int
) -> Sample:
    """Return the optical-frame labels of `scene`, whose pixels begin at offset `start`."""
    shapes = {
        "sampling_weights": (),
        "seeds": (SEED_COUNT, 3),
        "joints": (len(JOINTS), 3),
        "rotations": (len(PARTS), 3, 3),
        "shape": (SHAPE_COEFFICIENT_COUNT,),
        "visibility": (len(JOINTS),),
    }
    record = {name: np.zeros((MAX_PEOPLE, *shape), np.float32) for name, shape in shapes.items()}
    record["vertices"] = np.zeros((MAX_PEOPLE, vertex_count, 3), np.float16)  # pelvis-relative
    record["boxes"], record["detectable"] = compute_target_boxes(scene)
    for person_index, person in enumerate(scene.people):
        seeds = sample_seed_points(
            rng, scene, person_index, record["boxes"][person_index, :3], SEED_COUNT
        )
        if seeds is not None:
            record["seeds"][person_index] = seeds
            record["sampling_weights"][person_index] = weight_factor * compute_sampling_weight(
                person
            )
        for name in ("joints", "rotations", "visibility"):
            record[name][person_index] = getattr(person, name)
        record["shape"][person_index] = person.shape[:SHAPE_COEFFICIENT_COUNT]
        record["vertices"][person_index] = person.vertices - person.joints[0]
    camera = np.array(astuple(scene.camera)[:6], np.float32)
    return record | {"start": np.array(start), "camera": camera, "up": scene.up.astype(np.float32)}


def generate_chunk(rng: Generator, simulator: Simulator) -> Sample:
    """Generate a chunk of scenes. If their pixels fill it early, some scenes are repeated."""
    depth, instance_map = np.zeros(_CHUNK_PIXELS, np.int16), np.zeros(_CHUNK_PIXELS, np.int8)
    records: list[Sample] = []
    end = 0
    while len(records) < CHUNK_SIZE:
        if rng.random() < _TURNTABLE_FRACTION:
            seed = rng.integers(2**62, size=2).tolist()
            scene = Turntable(simulator).sample_training_scene(seed)
            weight_factor = _TURNTABLE_WEIGHT
        else:
            scene, weight_factor = sample_training_scene(rng, simulator), 1.0
        start, end = end, end + scene.depth.size
        if end > _CHUNK_PIXELS:
            break
        depth[start:end] = 1000 * scene.depth.ravel() + 0.5  # millimeters
        instance_map[start:end] = scene.instance_map.ravel()
        records.append(_pack_scene(rng, scene, start, weight_factor, len(simulator.bank.weights)))
    chunk = {
        name: np.array([record[name] for record in (records * CHUNK_SIZE)[:CHUNK_SIZE]])
        for name in records[0]
    }
    return chunk | {"depth": depth, "instance_map": instance_map}


class SceneBuffer:
    """A ring buffer of chunks. It never reallocates, and never synchronizes with the device."""

    def __init__(self, first_chunk: SceneTensors, byte_count: int, device: str) -> None:
        """Allocate `byte_count` bytes on `device`, and add `first_chunk`."""
        self._capacity = max(byte_count // sum(tensor.nbytes for tensor in first_chunk.values()), 1)
        self._chunks = {
            name: torch.empty(self._capacity, *tensor.shape, dtype=tensor.dtype, device=device)
            for name, tensor in first_chunk.items()
        }
        self._scene_count, self.added_count = torch.zeros((), dtype=torch.long, device=device), 0
        self.add_chunks([first_chunk])

    def add_chunks(self, chunks: Iterable[SceneTensors]) -> None:
        """Add `chunks`, overwriting the oldest when the buffer is full."""
        for chunk in chunks:
            for name, tensor in chunk.items():
                slot = self._chunks[name][self.added_count % self._capacity]
                slot.copy_(tensor.pin_memory() if slot.is_cuda else tensor, non_blocking=True)
            self.added_count += 1
        self._scene_count.fill_(min(self.added_count, self._capacity) * CHUNK_SIZE)

    def sample_scenes(self, count: int) -> SceneTensors:
        """Sample the labels of `count` scenes uniformly."""
        indices = (
            torch.randint(2**40, (count,), device=self._scene_count.device) % self._scene_count
        )
        scenes = {
            name: tensor.flatten(0, 1)[indices]
            for name, tensor in self._chunks.items()
            if name not in _IMAGE_KEYS
        }
        return scenes | {"start": scenes["start"] + indices // CHUNK_SIZE * _CHUNK_PIXELS}

    def warp_images(
        self, scenes: SceneTensors, warps: Tensor, bounds: Tensor, height: int, width: int
    ) -> tuple[Tensor, Tensor]:
        """Resample (N, height, width) depth in meters, and instance maps (`MAX_PEOPLE` = none).

        Args:
            scenes: N scenes from `sample_scenes`.
            warps: (N, 3, 3) homographies from output pixels to source pixels.
            bounds: (N, 4) left, top, right and bottom of the source region that is read.
            height: Output height.
            width: Output width.
        """
        column_steps, row_steps, origin = warps[..., None, None].unbind(dim=2)
        columns, rows = (torch.arange(side, device=warps.device) for side in (width, height))
        rays = column_steps * columns + (row_steps * rows[:, None] + origin)
        u, v = (rays[:, :2] / rays[:, 2:]).round().unbind(dim=1)
        left, top, right, bottom = bounds[..., None, None].unbind(dim=1)
        inside = (u >= left) & (u < right) & (v >= top) & (v < bottom)
        pixel_indices = torch.where(inside, v * scenes["camera"][:, :1, None] + u, 0).long()
        pixel_indices += scenes["start"][:, None, None]
        depth, instance_map = (self._chunks[name].take(pixel_indices) for name in _IMAGE_KEYS)
        instance_map = torch.where(inside & (instance_map >= 0), instance_map, MAX_PEOPLE)
        return torch.where(inside, depth / 1000, OUTSIDE_DEPTH), instance_map
