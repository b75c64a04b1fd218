"""Color statistics of each body region, sampled where the fitted body projects into the image.

A sample is rejected if it is outside the image, if the depth image shows an occluder or the
background there, or if the silhouette of a nearer person covers it. Each person's samples are then
shifted sideways to where their parts are most uniform, because imperfect calibration or
synchronization of the two images would otherwise put the limbs' samples on the background.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types

from humannet_ros.geometry.skeleton import BONES, JOINTS, PARTS, POINT_PARTS
from humannet_ros.geometry.vectors import add_scaled, dot, store_vector, subtract
from humannet_ros.jit import Float32Array3D, Float64Array2D, Float64Array3D, jitable, kernel
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import Person

# The images belong to the caller, so they may be read-only or strided.
_ColorImage = Annotated[np.ndarray, types.Array(types.uint8, 3, "A", readonly=True)]
_DepthImage = Annotated[np.ndarray, types.Array(types.float32, 2, "A", readonly=True)]

REGIONS = (
    "hair",
    "head",
    "chest",
    "abdomen",
    "hips",
    "upper_arm",
    "forearm",
    "thigh",
    "shin",
    "foot",
)
"""The described regions. Left and right limbs share one, so a mirrored pose changes nothing."""
REGION_COUNT = len(REGIONS)
_HAIR, _HEAD = REGIONS.index("hair"), REGIONS.index("head")
_NECK_JOINT, _HEAD_JOINT = JOINTS.index("neck"), JOINTS.index("head")
_SAMPLES_PER_REGION = 24
_TORSO_RADIUS, _LIMB_RADIUS = 0.35, 0.17  # of a silhouette, as fractions of the spine's length
_SHIFT_PENALTY = 0.01  # relative cost per step, so that a tie leaves the samples unshifted


class SamplingParameters(NamedTuple):
    """Tuned parameters of the sampling."""

    contraction: float = 0.6  # toward each part's centroid; keeps misregistered samples on the body
    max_depth_in_front: float = 0.35  # m; a nearer surface is an occluder
    max_depth_behind: float = 0.25  # m; a more distant surface is the background
    min_visibility: float = 0.3  # of a part's joints, where no valid depth decides
    shift_step: float = 0.05  # of the search across the spine, as a fraction of the spine's length
    shift_count: int = 4  # steps to each side
    min_depth_order: float = (
        0.1  # fraction of the range by which a person is clearly behind another
    )


_PARAMETERS = SamplingParameters()


def _select_points() -> tuple[np.ndarray, ...]:
    """Return the sampled indices of `Person.body`, and each sampled part's layout.

    The layout is a row of: first sample, end sample, region and the part's two joints.
    """
    indices: list[int] = []
    layout = []
    for part, name in enumerate(PARTS):
        region = name.removeprefix("left_").removeprefix("right_")
        if region not in REGIONS:
            continue
        is_limb = region != name
        count = _SAMPLES_PER_REGION * (2 if region == "head" else 1) // (2 if is_limb else 1)
        joints = (part, part + 1) if is_limb and region != "foot" else (part % len(JOINTS),) * 2
        layout.append((len(indices), len(indices) + count, REGIONS.index(region), *joints))
        points = np.flatnonzero(part == POINT_PARTS)
        indices += points[np.linspace(0, len(points) - 1, count).astype(int)].tolist()
    return np.array(indices), np.array(layout)


_POINT_INDICES, _PART_LAYOUT = _select_points()
_BONES = np.array(BONES)


class RegionColors(NamedTuple):
    """The colors of N people's R `REGIONS`.

    Attributes:
        colors: (N, R, 3) RGB from 0 to 255: the samples' interquartile mean, by intensity.
        intensity_ranges: (N, R, 2) the 20th and 80th percentiles of the intensity.
        coverages: (N, R) visible fraction of each region; about 1 if it is fully visible.
        overlaps: (N,) fraction of each person that shares pixels with another person.
        spine_lengths: (N,) pixels that the spine would span if it were parallel to the image.
    """

    colors: np.ndarray
    intensity_ranges: np.ndarray
    coverages: np.ndarray
    overlaps: np.ndarray
    spine_lengths: np.ndarray


def sample_region_colors(people: Sequence[Person], frame: Perception) -> RegionColors:
    """Sample `frame.color`, which must be present, on `people` in `frame`'s optical frame."""
    assert frame.color is not None
    color_matrix = (frame.color_camera or frame.camera).matrix
    color_from_camera = np.eye(4) if frame.color_from_camera is None else frame.color_from_camera
    samples, overlaps, spine_lengths = _locate_samples(
        np.array([person.body.T.take(_POINT_INDICES, axis=1) for person in people], np.float32),
        np.array([person.joints for person in people], float),
        np.array([[*p.visibility.tolist(), p.range_from == "depth"] for p in people], float),
        frame.color,
        color_matrix @ color_from_camera[:3],
        np.zeros((0, 0), np.float32) if frame.depth is None else frame.depth,
        frame.camera.matrix @ np.eye(3, 4),
        _PARAMETERS,
    )
    colors, intensity_ranges, coverages = _summarize_regions(samples, frame.color)
    return RegionColors(colors, intensity_ranges, coverages, overlaps, spine_lengths)


@jitable
def _read_pixel(image: Any, column: float, row: float) -> tuple[float, float, float]:
    """Return the RGB value of the nearest pixel of `image`."""
    y = min(max(int(row + 0.5), 0), image.shape[0] - 1)
    x = min(max(int(column + 0.5), 0), image.shape[1] - 1)
    return float(image[y, x, 0]), float(image[y, x, 1]), float(image[y, x, 2])


@jitable
def _unpack_projection(matrix: Any) -> Any:
    """Return a (3, 4) `matrix` as tuples, which a loop can pass without reference counting."""
    return (
        (matrix[0, 0], matrix[0, 1], matrix[0, 2]),
        (matrix[1, 0], matrix[1, 1], matrix[1, 2]),
        (matrix[2, 0], matrix[2, 1], matrix[2, 2]),
        (matrix[0, 3], matrix[1, 3], matrix[2, 3]),
    )


@jitable
def _project_point(projection: Any, point: Any) -> tuple[float, float, float]:
    """Return the column, row and depth of `point` under an `_unpack_projection` result."""
    row_x, row_y, row_z, translation = projection
    rotated = dot(row_x, point), dot(row_y, point), dot(row_z, point)
    x, y, z = add_scaled(rotated, 1.0, translation)
    scale = 1 / max(z, 1e-3)
    return x * scale, y * scale, z


@jitable
def _is_inside_image(shape: Any, column: float, row: float) -> bool:
    return 0 <= row + 0.5 < shape[0] and 0 <= column + 0.5 < shape[1]


@jitable
def _mark_silhouette(pixels: Any, spine_length: float, samples: Any, is_inside: Any) -> None:
    """Set (S,) `is_inside` for `samples` in capsules around the bones of (15, 3) `pixels`."""
    is_inside[:] = False
    for bone in range(len(_BONES)):
        start, end = _BONES[bone, 0], _BONES[bone, 1]
        start_x, start_y = pixels[start, 0], pixels[start, 1]
        axis_x, axis_y = pixels[end, 0] - start_x, pixels[end, 1] - start_y
        inverse_squared_length = 1 / (axis_x**2 + axis_y**2 + 1e-9)
        squared_radius = (spine_length * (_LIMB_RADIUS if bone else _TORSO_RADIUS)) ** 2
        for index in range(len(samples)):
            x, y = samples[index, 0] - start_x, samples[index, 1] - start_y
            along = min(max((x * axis_x + y * axis_y) * inverse_squared_length, 0.0), 1.0)
            squared_distance = (x - along * axis_x) ** 2 + (y - along * axis_y) ** 2
            is_inside[index] |= squared_distance < squared_radius


@jitable
def _reject_covered_samples(
    samples: Any, is_in_image: Any, person: int, skeletons: Any, min_depth_order: float
) -> float:
    """Zero the weights of (S, 4) `samples` that another person covers, and return the overlap.

    `skeletons` is the result of `_project_skeletons`, and `person` an index into it.
    """
    pixels, spine_lengths, bounds = skeletons
    is_shared, is_inside = np.zeros(len(samples), np.bool_), np.empty(len(samples), np.bool_)
    for other in range(len(pixels)):
        left, right = bounds[other, 0, 0], bounds[other, 0, 1]
        if other == person or left > bounds[person, 0, 1] or right < bounds[person, 0, 0]:
            continue
        _mark_silhouette(pixels[other], spine_lengths[other], samples, is_inside)
        is_occluder = pixels[other, 0, 2] < pixels[person, 0, 2] * (1 + min_depth_order)
        for index in range(len(samples)):
            if is_inside[index] and is_in_image[index]:
                is_shared[index] = True
                if is_occluder:
                    samples[index, 2] = 0.0
    return float(is_shared.sum() / max(is_in_image.sum(), 1))


@jitable
def _project_skeletons(joints: Any, projection: Any) -> tuple[np.ndarray, ...]:
    """Return (N, 15, 3) projected joints, (N,) spine lengths and (N, 2, 2) bounds, in pixels."""
    pixels, spine_lengths = np.empty(joints.shape), np.empty(len(joints))
    bounds = np.empty((len(joints), 2, 2))
    focal_length = np.sqrt(abs(projection[0][0] * projection[1][1]))
    for n in range(len(joints)):
        for j in range(joints.shape[1]):
            store_vector(pixels[n, j], _project_point(projection, joints[n, j]))
        spine = subtract(joints[n, _NECK_JOINT], joints[n, 0])
        spine_lengths[n] = np.sqrt(dot(spine, spine)) * focal_length / max(pixels[n, 0, 2], 0.1)
        for axis in range(2):
            bounds[n, axis, 0] = pixels[n, :, axis].min() - spine_lengths[n] / 2
            bounds[n, axis, 1] = pixels[n, :, axis].max() + spine_lengths[n] / 2
    return pixels, spine_lengths, bounds


@jitable
def _insert_sorted(samples: Any, count: int, color: Any) -> None:
    """Insert an RGB `color` into the first `count` rows of `samples`, by ascending intensity."""
    red, green, blue = color
    intensity = (red + green + blue) / 3
    while count and samples[count - 1, 3] > intensity:
        for channel in range(4):
            samples[count, channel] = samples[count - 1, channel]
        count -= 1
    store_vector(samples[count], (red, green, blue))
    samples[count, 3] = intensity


@jitable
def _estimate_misregistration(
    image: Any, samples: Any, step_x: float, step_y: float, step_count: int
) -> int:
    """Return the number of steps by which to shift `samples` so that each part is most uniform."""
    shift_count, max_y, max_x = 2 * step_count + 1, image.shape[0] - 1, image.shape[1] - 1
    costs, moments = np.zeros(shift_count), np.empty((shift_count, 2), np.int64)
    for part in range(len(_PART_LAYOUT)):
        count, moments[:] = 0, 0
        for index in range(_PART_LAYOUT[part, 0], _PART_LAYOUT[part, 1]):
            if samples[index, 2] > 0:
                count += 1
                column, row = samples[index, 0] + 0.5, samples[index, 1] + 0.5
                # The innermost loop reads neighboring pixels, which share cache lines.
                for shift in range(shift_count):
                    x = min(max(int(column + (shift - step_count) * step_x), 0), max_x)
                    y = min(max(int(row + (shift - step_count) * step_y), 0), max_y)
                    value = np.int64(image[y, x, 0]) + image[y, x, 1] + image[y, x, 2]
                    moments[shift, 0] += value
                    moments[shift, 1] += value * value
        for shift in range(shift_count):  # `count` times the standard deviation
            costs[shift] += np.sqrt(count * moments[shift, 1] - moments[shift, 0] ** 2)
    for shift in range(shift_count):
        costs[shift] = (costs[shift] + 1) * (1 + _SHIFT_PENALTY * abs(shift - step_count))
    return int(costs.argmin()) - step_count


@kernel
def _locate_samples(
    points: Float32Array3D,
    joints: Float64Array3D,
    visibility: Float64Array2D,
    image: _ColorImage,
    color_matrix: Float64Array2D,
    depth: _DepthImage,
    depth_matrix: Float64Array2D,
    parameters: SamplingParameters,
) -> tuple[np.ndarray, ...]:
    """Project (N, 3, S) `points` into `image`, and weight them by their visibility.

    `visibility` has an additional last column, which is 1 where the person's range is measured.
    `depth` is empty if the frame has none.

    Returns:
        (N, S, 4) column, row, weight and region of each sample, and the last two fields of
        `RegionColors`.
    """
    person_count = len(points)
    samples, overlaps = np.zeros((person_count, points.shape[2], 4)), np.zeros(person_count)
    color_projection = _unpack_projection(color_matrix)
    depth_projection = _unpack_projection(depth_matrix)
    skeletons = _project_skeletons(joints, color_projection)
    pixels, spine_lengths, _ = skeletons
    for n in range(person_count):
        is_in_image = np.zeros(points.shape[2], np.bool_)
        head_axis = subtract(joints[n, _HEAD_JOINT], joints[n, _NECK_JOINT])
        for part in range(len(_PART_LAYOUT)):
            first, end, region = _PART_LAYOUT[part, 0], _PART_LAYOUT[part, 1], _PART_LAYOUT[part, 2]
            centroid = 0.0, 0.0, 0.0
            for index in range(first, end):
                vertex = points[n, 0, index], points[n, 1, index], points[n, 2, index]
                centroid = add_scaled(centroid, 1 / (end - first), vertex)
            part_visibility = (
                visibility[n, _PART_LAYOUT[part, 3]] + visibility[n, _PART_LAYOUT[part, 4]]
            ) / 2
            for index in range(first, end):
                vertex = points[n, 0, index], points[n, 1, index], points[n, 2, index]
                offset = subtract(vertex, centroid)
                point = add_scaled(centroid, parameters.contraction, offset)
                column, row, z = _project_point(color_projection, point)
                if not (z > 0 and _is_inside_image(image.shape, column, row)):
                    continue
                is_in_image[index] = True
                weight = part_visibility
                depth_column, depth_row, z = _project_point(depth_projection, point)
                if visibility[n, -1] and _is_inside_image(depth.shape, depth_column, depth_row):
                    measured = depth[int(depth_row + 0.5), int(depth_column + 0.5)]
                    if measured > 0:
                        is_occluded = measured < z - parameters.max_depth_in_front
                        is_background = measured > z + parameters.max_depth_behind
                        weight = 0.0 if is_occluded or is_background else 1.0
                samples[n, index, 0], samples[n, index, 1] = column, row
                samples[n, index, 2] = weight if weight > parameters.min_visibility else 0.0
                is_hair = region == _HEAD and dot(offset, head_axis) > 0
                samples[n, index, 3] = _HAIR if is_hair else region
        overlaps[n] = _reject_covered_samples(
            samples[n], is_in_image, n, skeletons, parameters.min_depth_order
        )

        spine_x, spine_y, _ = subtract(pixels[n, _NECK_JOINT], pixels[n, 0])
        scale = parameters.shift_step * spine_lengths[n] / (np.sqrt(spine_x**2 + spine_y**2) + 1e-9)
        step_x, step_y = scale * spine_y, -scale * spine_x
        steps = _estimate_misregistration(image, samples[n], step_x, step_y, parameters.shift_count)
        for index in range(points.shape[2]):
            samples[n, index, 0] += steps * step_x
            samples[n, index, 1] += steps * step_y
    return samples, overlaps, spine_lengths


@kernel
def _summarize_regions(samples: Float64Array3D, image: _ColorImage) -> tuple[np.ndarray, ...]:
    """Return the first three fields of `RegionColors`, for the result of `_locate_samples`."""
    colors = np.zeros((len(samples), REGION_COUNT, 3))
    intensity_ranges = np.zeros((len(samples), REGION_COUNT, 2))
    coverages = np.zeros((len(samples), REGION_COUNT))
    counts = np.zeros((len(samples), REGION_COUNT), np.int64)
    sorted_colors = np.zeros((REGION_COUNT, 2 * _SAMPLES_PER_REGION, 4))
    for n in range(len(samples)):
        for index in range(samples.shape[1]):
            weight, region = samples[n, index, 2], int(samples[n, index, 3])
            if weight > 0:
                color = _read_pixel(image, samples[n, index, 0], samples[n, index, 1])
                _insert_sorted(sorted_colors[region], counts[n, region], color)
                counts[n, region] += 1
                coverages[n, region] += weight / _SAMPLES_PER_REGION
        for region in range(REGION_COUNT):
            count = counts[n, region]
            if not count:
                continue
            first, end = count // 4, count - count // 4
            mean = 0.0, 0.0, 0.0
            for index in range(first, end):
                mean = add_scaled(mean, 1 / (end - first), sorted_colors[region, index])
            store_vector(colors[n, region], mean)
            intensity_ranges[n, region, 0] = sorted_colors[region, count // 5, 3]
            intensity_ranges[n, region, 1] = sorted_colors[region, count - 1 - count // 5, 3]
    return colors, intensity_ranges, coverages
