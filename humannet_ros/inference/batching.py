"""Runs any number of samples through a network that is compiled for fixed batch sizes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class BatchBinding:
    """A network bound to preallocated buffers of one batch size.

    Attributes:
        inputs: The input buffers, which the caller fills before `run`.
        run: Runs inference and returns the output buffers, which the next call overwrites.
    """

    inputs: Sequence[np.ndarray]
    run: Callable[[], Sequence[np.ndarray]]


def run_in_batches(
    bindings: Mapping[int, BatchBinding], inputs: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Run `inputs` on the smallest binding that fits them, or in chunks on the largest.

    `bindings` is keyed by batch size. The returned arrays are copies.
    """
    max_batch_size, chunks = max(bindings), []
    for start in range(0, len(inputs[0]), max_batch_size):
        sample_count = min(len(inputs[0]) - start, max_batch_size)
        binding = bindings[min(size for size in bindings if size >= sample_count)]
        for buffer, batch in zip(binding.inputs, inputs, strict=True):
            buffer[:sample_count] = batch[start : start + sample_count]
        chunks.append([output[:sample_count].copy() for output in binding.run()])
    if len(chunks) == 1:
        return chunks[0]
    return [np.concatenate(outputs) for outputs in zip(*chunks, strict=True)]
