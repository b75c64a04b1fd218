"""A synthetic dataset's ground truth: `truth/dataset.json`, and `truth/NAME.npz` for each frame."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.geometry.skeleton import BODY_POINTS, JOINTS, PARTS
from humannet_ros.parsing import load_json

FORMAT_VERSION = 1
GROUND_TRUTH_DIRECTORY, MANIFEST_NAME = "truth", "dataset.json"
_SEQUENCE_COUNT_KEY = "films"  # the stored name
_SHAPES = {  # N people, V vertices and F faces
    "joints": ("N", len(JOINTS), 3),
    "rotations": ("N", len(PARTS), 3, 3),
    "vertices": ("N", "V", 3),
    "faces": ("F", 3),
    "visible": ("N",),
    "measured": ("N",),
    "visibility": ("N", len(JOINTS)),
    "pose": ("N",),
    "sex": ("N",),
    "age": ("N",),
    "stature": ("N",),
    "up": (3,),
    "camera_height": (),
    "points": ("N", BODY_POINTS, 3),
    "velocities": ("N", 3),
    "fixed_from_camera": (4, 4),
}
_STRING_FIELDS = ("pose", "sex")


@dataclass(frozen=True, kw_only=True, eq=False)
class FrameGroundTruth:
    """Every person in the room, visible or not, in meters in the optical frame.

    In a sequence, person i is the same in every frame. The field names are the NPZ keys.

    Attributes:
        joints: (N, 15, 3) positions.
        rotations: (N, 16, 3, 3) orientations of the parts.
        vertices: (N, V, 3) clothed surfaces.
        faces: (F, 3) their triangles.
        visible: (N,) fraction of each silhouette that is in the image and not occluded.
        measured: (N,) fraction of each body that also has valid depth.
        visibility: (N, 15) whether the body is visible at each joint.
        pose: (N,) a `Person.posture`, "wheelchair" or "on the floor".
        sex: (N,) "female" or "male".
        age: (N,) years.
        stature: (N,) standing height.
        up: (3,) unit vector.
        camera_height: Above the floor.
        points: (N, 4096, 3) uniform samples of the surfaces; only in the `paper` preset.
        velocities: (N, 3) horizontal, m/s; only in sequences.
        fixed_from_camera: (4, 4) camera pose; only in sequences.
    """

    joints: np.ndarray
    rotations: np.ndarray
    vertices: np.ndarray
    faces: np.ndarray
    visible: np.ndarray
    measured: np.ndarray
    visibility: np.ndarray
    pose: np.ndarray
    sex: np.ndarray
    age: np.ndarray
    stature: np.ndarray
    up: np.ndarray
    camera_height: np.ndarray
    points: np.ndarray | None = None
    velocities: np.ndarray | None = None
    fixed_from_camera: np.ndarray | None = None


def format_sequence_name(index: int) -> str:
    """Return the directory name of one sequence in a dataset of several."""
    return f"film_{index:04d}"


def write_ground_truth(path: Path, ground_truth: FrameGroundTruth) -> None:
    """Write one frame's ground truth. Equal input gives identical bytes."""
    arrays = {name: array for name, array in vars(ground_truth).items() if array is not None}
    np.savez_compressed(path, **arrays)


def write_manifest(directory: Path, manifest: Mapping[str, Any]) -> None:
    """Write `manifest`, with the format version, into a dataset's `truth` directory."""
    text = json.dumps({"format_version": FORMAT_VERSION, **manifest}, indent=2)
    (directory / MANIFEST_NAME).write_text(text + "\n", encoding="utf-8")


@dataclass(frozen=True)
class GroundTruthDataset:
    """A frame directory or a bag with ground truth, or a directory of several such sequences.

    Attributes:
        directory: The parent of the `truth` directory.
        manifest: The content of `truth/dataset.json`.
    """

    directory: Path
    manifest: dict[str, Any]

    @classmethod
    def find(cls, path: Path) -> "GroundTruthDataset | None":
        """Open the ground truth of the input `path`; return None if it has none."""
        is_bag_file = path.is_file() and (path.parent / "metadata.yaml").exists()
        directory = path.parent if is_bag_file else path
        manifest_path = directory / GROUND_TRUTH_DIRECTORY / MANIFEST_NAME
        if not manifest_path.is_file():
            return None
        manifest = load_json(manifest_path)
        _check_manifest(manifest, manifest_path)
        return cls(directory, manifest)

    @property
    def rate(self) -> float | None:
        """Frames per second of a sequence; None for independent scenes."""
        return self.manifest.get("rate")

    def list_recordings(self) -> list["GroundTruthDataset"]:
        """Return the dataset's sequences, or the dataset itself if it is a single recording."""
        if _SEQUENCE_COUNT_KEY not in self.manifest:
            return [self]
        sequences = []
        for name in map(format_sequence_name, range(self.manifest[_SEQUENCE_COUNT_KEY])):
            sequence = GroundTruthDataset.find(self.directory / name)
            if sequence is None or _SEQUENCE_COUNT_KEY in sequence.manifest:
                raise InputError(f"the dataset {self.directory} lacks the sequence {name}")
            sequences.append(sequence)
        return sequences

    def read_frame(self, name: str) -> FrameGroundTruth:
        """Read and validate the ground truth of the frame `name`."""
        path = self.directory / GROUND_TRUTH_DIRECTORY / f"{name}.npz"
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                ground_truth = FrameGroundTruth(**{k: arrays[k] for k in _SHAPES if k in arrays})
            _check_arrays(ground_truth, is_sequence=self.rate is not None)
        except Exception as error:  # zipfile, zlib and NumPy raise many types for a corrupt file
            raise InputError(f"cannot read the ground truth in {path}: {error}") from error
        return ground_truth


def _check_manifest(manifest: Any, path: Path) -> None:
    if not isinstance(manifest, dict) or "format_version" not in manifest:
        raise InputError(f"{path} must be a JSON object with the key 'format_version'")
    if (version := manifest["format_version"]) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version!r:.40}, "
            f"but this humannet_ros reads version {FORMAT_VERSION}"
        )
    count_key = _SEQUENCE_COUNT_KEY if _SEQUENCE_COUNT_KEY in manifest else "frames"
    if type(count := manifest.get(count_key)) is not int or count < 1:
        raise InputError(f"{count_key} in {path} must be a positive integer, not {count!r:.40}")
    rate = manifest.get("rate", 1.0)
    if type(rate) not in (int, float) or not 0 < rate < math.inf:
        raise InputError(f"rate in {path} must be a positive number, not {rate!r:.40}")


def _check_arrays(ground_truth: FrameGroundTruth, *, is_sequence: bool) -> None:
    """Raise `ValueError` for inconsistent shapes, non-finite values or missing arrays."""
    sizes: dict[str, int] = {}
    for name, shape in _SHAPES.items():
        if (array := getattr(ground_truth, name)) is None:
            continue
        expected = tuple(
            sizes.setdefault(dimension, size) if isinstance(dimension, str) else dimension
            for dimension, size in zip(shape, array.shape, strict=False)
        )
        if array.ndim != len(shape) or array.shape != expected:
            raise ValueError(f"{name} has shape {array.shape}, not {shape}")
        if name not in _STRING_FIELDS and not np.isfinite(array).all():
            raise ValueError(f"{name} contains NaN or infinity")
    faces = ground_truth.faces
    if sizes["N"] and not (
        faces.dtype.kind in "iu" and 0 <= faces.min() <= faces.max() < sizes["V"]
    ):
        raise ValueError(f"faces must be integer indices of the {sizes['V']} vertices")
    if is_sequence and (ground_truth.velocities is None or ground_truth.fixed_from_camera is None):
        raise ValueError("a sequence requires the arrays velocities and fixed_from_camera")
