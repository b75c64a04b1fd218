"""Parses a BVH clip with any units and joint names into the rig's 19 bones."""

import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.extras import import_extra

_TARGET_RATE = 24.0  # Hz; faster clips are decimated to about this rate
_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SKIPPED_JOINT_WORDS = {"twist", "roll"}


class BvhClip(NamedTuple):
    """The rig's bones in the axes and units of a BVH file.

    Attributes:
        skeleton: The file's joint names.
        frames: (F, 19, 3, 3) rotation of each bone from the zero pose.
        pivots: (F, 19, 3) origin of each bone.
        axes: (19, 3) direction of each bone in the zero pose.
    """

    skeleton: tuple[str, ...]
    frames: np.ndarray
    pivots: np.ndarray
    axes: np.ndarray


def _split_name(joint: Any) -> set[str]:
    return {word.lower() for word in _WORD_PATTERN.findall(joint.name.rpartition(":")[2])}


def _get_chain(joint: Any) -> list[Any]:
    """Return the kinematic chain from the root to `joint`, without twist and roll joints."""
    ancestors = _get_chain(joint.parent) if joint.parent else []
    return ancestors if _split_name(joint) & _SKIPPED_JOINT_WORDS else [*ancestors, joint]


def _count_common_joints(a: list[Any], b: list[Any]) -> int:
    return sum(x is y for x, y in zip(a, b, strict=False))


def _find_bones(joints: list[Any]) -> list[Any]:
    """Select the rig's bones: head, hands and feet by name, the others from the hierarchy."""

    def find_chain(side: str, *names: str) -> list[Any]:
        sides = (side, side[:1])
        for joint in joints:
            words = _split_name(joint)
            matches_separate = words & set(names) and (not side or words & set(sides))
            matches_joined = words & {prefix + name for prefix in sides for name in names}
            if (matches_separate or matches_joined) and "ik" not in words:
                return _get_chain(joint)
        raise ValueError(f"no joint is named as the {side} {' or '.join(names)}".replace("  ", " "))

    head = find_chain("", "head")
    arms = [find_chain(side, "hand", "wrist") for side in ("left", "right")]
    legs = [find_chain(side, "foot", "ankle") for side in ("left", "right")]
    hips = _count_common_joints(*legs) - 1
    chest = min(_count_common_joints(*arms), _count_common_joints(arms[0], head)) - 1
    if min(map(len, legs)) < hips + 4 or min(map(len, arms)) < _count_common_joints(*arms) + 3:
        raise ValueError("each arm and leg needs 3 joints that no other limb shares")
    # In some skeletons the collar bones are children of the neck.
    chest -= "neck" in _split_name(head[chest])
    limbs = [joint for pair in zip(arms, legs, strict=True) for limb in pair for joint in limb[-3:]]
    abdomen, neck = head[(hips + chest + 1) // 2], head[min(chest + 1, len(head) - 1)]
    return [legs[0][hips], head[chest], head[-1], *limbs, abdomen, neck, *(arm[-4] for arm in arms)]


def _get_bone_axis(joint: Any) -> np.ndarray:
    """Return the direction to the children of `joint`, or its own offset if it has none."""
    offset = sum((child.offset for child in joint.children), np.zeros(3))
    return offset if offset.any() else np.array(joint.offset)


def _strip_position_channels(text: str) -> str:
    """Remove the position channels of all joints but the root, since pybvh rejects them."""
    declared = [line.split()[2:] for line in re.findall(r"CHANNELS.*", text)]
    keep_mask = [
        not i or "pos" not in name.lower() for i, names in enumerate(declared) for name in names
    ]
    if all(keep_mask):
        return text
    hierarchy, time, motion = re.split(r"(Frame Time:.*\n)", text, maxsplit=1)
    kept_names = (
        [name for name in names if not i or "pos" not in name.lower()]
        for i, names in enumerate(declared)
    )
    channels = (f"CHANNELS {len(names)} {' '.join(names)}" for names in kept_names)
    hierarchy = re.sub(r"CHANNELS.*", lambda _: next(channels), hierarchy)
    rows = np.array([line.split() for line in motion.splitlines() if line.strip()])
    return hierarchy + time + "\n".join(map(" ".join, rows[:, keep_mask].tolist()))


def _parse_bvh(content: bytes) -> Any:
    pybvh = import_extra("pybvh", "the BVH reader")
    text = "\n".join(content.decode("utf-8-sig", "replace").splitlines())
    # pybvh truncates a name such as "Bip01 L Hand" at the first space.
    text = re.sub(
        r"(?m)^(\s*(?:ROOT|JOINT))\s+(.+)", lambda m: f"{m[1]} {'_'.join(m[2].split())}", text
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory) / "clip.bvh"
        path.write_bytes(_strip_position_channels(text).encode("ascii", "backslashreplace"))
        try:
            return pybvh.read_bvh_file(path, world_up="+y")
        except ValueError as error:
            raise ValueError(str(error).replace(str(path), "the file")) from error


def read_clip(content: bytes, name: str) -> BvhClip:
    """Parse the `content` of a BVH file. `name` identifies the clip in error messages."""
    try:
        clip = _parse_bvh(content)
        joints = [node for node in clip.nodes if not node.is_end_site()]
        bones = _find_bones(joints)
        if not np.isfinite(clip.joint_angles).all():
            raise ValueError("its joint angles contain NaN or infinity")
    except (ValueError, IndexError) as error:
        raise InputError(f"cannot use the motion clip {name}: {error}") from error
    local = clip.to_rotmat()[1][:: max(round(1 / (_TARGET_RATE * clip.frame_time)), 1)]
    frames, pivots = {id(None): np.eye(3)}, {id(None): np.zeros((len(local), 3))}
    for index, joint in enumerate(joints):
        parent = id(joint.parent)
        frames[id(joint)] = frames[parent] @ local[:, index]
        pivots[id(joint)] = pivots[parent] + frames[parent] @ joint.offset
    return BvhClip(
        tuple(clip.joint_names),
        np.stack([frames[id(bone)] for bone in bones], axis=1),
        np.stack([pivots[id(bone)] for bone in bones], axis=1),
        np.array([_get_bone_axis(bone) for bone in bones]),
    )
