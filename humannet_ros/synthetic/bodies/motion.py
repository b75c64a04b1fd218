"""Motion capture: BVH clips retargeted to the rig and split by subject."""

import hashlib
import lzma
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from humannet_ros.cache import ensure_cache_entry
from humannet_ros.errors import InputError
from humannet_ros.synthetic.bodies import bvh, rig
from humannet_ros.synthetic.bodies.body_bank import Split
from humannet_ros.synthetic.pack import PACK_FILE, read_poses

MOTION_ARCHIVE = "motion.tar.xz"
"""File name of the BVH archive in a data directory."""
_ALIGNED_BONES = (3, 4, 5, 6, 7, 9, 10, 11, 12, 13)  # must point exactly along -z
_VALIDATION_CLIP_INTERVAL = 10


def _find_up_rotation(clips: list[bvh.BvhClip]) -> np.ndarray:
    """Return the rotation that maps the dominant foot-to-head axis of `clips` to +z."""
    feet = [leg + 2 for leg in rig.LEGS]
    pivots = np.concatenate([clip.pivots for clip in clips])
    foot_to_head = (pivots[:, [rig.HEAD]] - pivots[:, feet]).sum(axis=(0, 1))
    axis = int(np.abs(foot_to_head).argmax())
    sign = np.sign(foot_to_head[axis])
    return np.roll(np.eye(3), 2 - axis, axis=0) * np.array([[1], [sign], [sign]])


def _calibrate_zero_pose(frames: np.ndarray, pivots: np.ndarray) -> np.ndarray | None:
    """Return (19, 3, 3) rotations from BVH bone frames to the rig's, or None if never standing.

    Zero poses differ between skeletons, so the rotations are averaged over the frames in which
    the subject stands with arms down. In that pose all of the rig's bone frames are parallel.
    """

    def is_vertical(upper: int, lower: int, min_cosine: float) -> np.ndarray:
        bone = pivots[:, upper] - pivots[:, lower]
        return bone[:, 2] > min_cosine * np.linalg.norm(bone, axis=1)

    standing = is_vertical(rig.HEAD, rig.HIPS, 0.97)
    for bone in rig.LEGS:
        standing &= is_vertical(bone, bone + 1, 0.95) & is_vertical(bone + 1, bone + 2, 0.95)
    for bone in rig.ARMS:
        standing &= is_vertical(bone, bone + 2, 0.85)
    if not standing.any():
        return None
    left = pivots[standing, rig.LEGS[0]] - pivots[standing, rig.LEGS[1]]
    yaw = np.arctan2(-left[:, 0], left[:, 1])
    heading = Rotation.from_rotvec(yaw[:, None] * (0, 0, 1)).as_matrix()
    samples = frames[standing].swapaxes(2, 3) @ heading[:, None]
    return np.array([Rotation.from_matrix(s).mean().as_matrix() for s in samples.swapaxes(0, 1)])


def is_validation_clip(clip: Path) -> bool:
    """Return whether `clip` is under `validation`, or of a CMU subject whose number ends in 3."""
    directories = [part.lower() for part in clip.parent.parts]
    return "validation" in directories or (
        "cmu" in directories and clip.name.split("_")[0].endswith("3")
    )


def _is_clip(name: Path) -> bool:
    return name.suffix.lower() == ".bvh" and not name.name.startswith(".")  # macOS adds ._ files


def _read_clip_files(source: Path) -> Iterator[tuple[Path, bytes]]:
    if source.is_dir():
        for path in sorted(filter(_is_clip, source.rglob("*"))):
            yield path.relative_to(source), path.read_bytes()
        return
    with tarfile.open(source) as tar:
        for member in tar:
            if _is_clip(Path(member.name)) and (content := tar.extractfile(member)):
                yield Path(member.name), content.read()


def _retarget_clips(source: Path, directory: Path) -> None:
    """Write each split's poses. Clips with the same directory and joints share a zero pose."""
    clips = {
        name: bvh.read_clip(content, f"{source / name}")
        for name, content in _read_clip_files(source)
    }
    validation_names = set(filter(is_validation_clip, clips)) or set(
        sorted(clips)[::-_VALIDATION_CLIP_INTERVAL]
    )
    if len(validation_names) == len(clips):
        raise InputError(
            f"{source} needs at least one training clip and one validation clip in BVH format"
        )
    skeletons: dict[tuple[Path, tuple[str, ...]], list[Path]] = defaultdict(list)
    for name, clip in clips.items():
        skeletons[name.parent, clip.skeleton].append(name)
    poses: dict[bool, list[np.ndarray]] = {False: [], True: []}
    for names in map(sorted, skeletons.values()):
        training_clips = [
            clips[name] for name in [n for n in names if n not in validation_names] or names
        ]
        up_rotation = _find_up_rotation(training_clips)
        corrections = _calibrate_zero_pose(
            up_rotation @ np.concatenate([clip.frames[::4] for clip in training_clips]),
            np.concatenate([clip.pivots[::4] for clip in training_clips]) @ up_rotation.T,
        )
        if corrections is None:
            raise InputError(
                f"no clip in {source / names[0].parent} with the skeleton of {names[0].name} "
                "shows its subject standing with arms down; add one, to calibrate the zero pose"
            )
        for name in names:
            clip_corrections = corrections.copy()
            for bone in _ALIGNED_BONES:
                clip_corrections[bone] = rig.align_bone(corrections[bone], clips[name].axes[bone])
            poses[name in validation_names].append(
                (up_rotation @ clips[name].frames @ clip_corrections).astype(np.float16)
            )
    for split, is_validation in (("training", False), ("validation", True)):
        np.save(directory / f"{split}.npy", np.concatenate(poses[is_validation]))


def load_poses(source: Path, split: Split) -> np.ndarray:
    """Load the (F, 19, 3, 3) poses of a split, in clip order.

    Args:
        source: A directory or tar archive of BVH clips. For a data directory's `MOTION_ARCHIVE`,
            a pack file in that directory takes precedence.
        split: The subset of clips to load.
    """
    if source.name == MOTION_ARCHIVE and source.with_name(PACK_FILE).is_file():
        return read_poses(source.with_name(PACK_FILE), split)
    if not source.exists():
        raise InputError(f"the motion source {source} does not exist")
    digest = hashlib.sha256(Path(__file__).read_bytes() + Path(bvh.__file__).read_bytes())
    for name, content in (
        _read_clip_files(source) if source.is_dir() else [(Path(), source.read_bytes())]
    ):
        digest.update(bytes(name) + content)
    try:
        directory = ensure_cache_entry(
            f"poses-{digest.hexdigest()[:16]}", lambda entry: _retarget_clips(source, entry)
        )
    except (tarfile.TarError, lzma.LZMAError, EOFError) as error:
        raise InputError(f"cannot read the motion archive {source}: {error}") from error
    return np.load(directory / f"{split}.npy")
