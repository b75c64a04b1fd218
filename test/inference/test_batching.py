"""Splitting inputs over fixed batch sizes."""

import numpy as np
import pytest

from humannet_ros.inference.batching import BatchBinding, run_in_batches


def create_negation_binding(batch_size):
    inputs, outputs = np.zeros(batch_size), np.zeros(batch_size)
    return BatchBinding([inputs], lambda: [np.negative(inputs, out=outputs)])


@pytest.mark.parametrize("sample_count", [1, 2, 3, 7])
def test_outputs_keep_their_order_and_survive_the_next_call(sample_count):
    bindings = {size: create_negation_binding(size) for size in (1, 3)}
    (outputs,) = run_in_batches(bindings, [np.arange(sample_count) + 1])
    run_in_batches(bindings, [np.arange(sample_count) + 50])
    np.testing.assert_array_equal(outputs, -1 - np.arange(sample_count))
