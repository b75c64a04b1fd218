"""Exact farthest point sampling, fast for clouds whose consecutive points are close in space.

The points of a depth image are such a cloud. Skipping blocks of them by their bounding boxes is
three times as fast as the k-d tree of the fpsample library.
"""

import numpy as np

from humannet_ros.jit import lazy_kernel

_BLOCK_SIZE = 64


def sample_farthest_points(cloud: np.ndarray, count: int) -> np.ndarray:
    """Return `count` indices into the (N, 3) `cloud`, each the farthest from those before it.

    Every prefix is therefore evenly distributed too. Indices repeat if N is less than `count`.
    """
    block_count = -(-len(cloud) // _BLOCK_SIZE)
    blocks = np.resize(cloud, (block_count, _BLOCK_SIZE, 3)).transpose(0, 2, 1)
    indices = _sample_blocks(np.ascontiguousarray(blocks, np.float32), min(count, len(cloud)))
    return np.resize(indices % len(cloud), count)


@lazy_kernel(fastmath=True)
def _sample_blocks(blocks: np.ndarray, count: int) -> np.ndarray:  # noqa: C901 - one kernel
    block_count, _, block_size = blocks.shape
    low, high = np.empty((3, block_count), np.float32), np.empty((3, block_count), np.float32)
    for b in range(block_count):
        for axis in range(3):
            low[axis, b], high[axis, b] = blocks[b, axis].min(), blocks[b, axis].max()
    # Squared distances to the sample: per point, per block's farthest point, per bounding box.
    distances = np.full((block_count, block_size), np.float32(1e30))
    block_maxima = np.full(block_count, np.float32(1e30))
    box_distances, zero = np.empty(block_count, np.float32), np.float32(0)
    # Positive floats order like their bit patterns, and only the integer maximum vectorizes.
    distance_bits, maxima_bits = distances.view(np.int32), block_maxima.view(np.int32)
    indices, block, offset = np.empty(count, np.int64), 0, 0
    for step in range(count):
        indices[step] = block * block_size + offset
        x, y, z = blocks[block, 0, offset], blocks[block, 1, offset], blocks[block, 2, offset]
        for b in range(block_count):
            dx = max(low[0, b] - x, x - high[0, b], zero)
            dy = max(low[1, b] - y, y - high[1, b], zero)
            dz = max(low[2, b] - z, z - high[2, b], zero)
            box_distances[b] = dx * dx + dy * dy + dz * dz
        for b in range(block_count):
            if box_distances[b] < block_maxima[b]:
                for i in range(block_size):
                    dx, dy, dz = blocks[b, 0, i] - x, blocks[b, 1, i] - y, blocks[b, 2, i] - z
                    distances[b, i] = min(distances[b, i], dx * dx + dy * dy + dz * dz)
                maximum = np.int32(0)
                for i in range(block_size):
                    maximum = max(maximum, distance_bits[b, i])
                maxima_bits[b] = maximum
        maximum = np.int32(0)
        for b in range(block_count):
            maximum = max(maximum, maxima_bits[b])
        block = offset = 0
        while maxima_bits[block] != maximum:
            block += 1
        while distance_bits[block, offset] != maximum:
            offset += 1
    return indices
