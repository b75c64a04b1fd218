"""The queue between the executor and the worker thread, and the rate limiter."""

import threading

import numpy as np
import pytest

from humannet_ros.ros.latest_value_queue import LatestValueQueue, RateLimiter


def test_put_replaces_the_unconsumed_item():
    queue = LatestValueQueue()
    assert [queue.put(item) for item in "abc"] == [False, True, True]
    assert queue.get() == "c"
    assert queue.put("d") is False


def test_close_unblocks_a_waiting_consumer():
    queue = LatestValueQueue()
    threading.Timer(0.05, queue.close).start()
    assert queue.get() is None


@pytest.mark.parametrize(
    ("period", "expected_count"), [(0, 300), (1 / 30, 300), (0.05, 200), (0.25, 40)]
)
def test_rate_limiter_holds_a_jittery_30_hz_stream_to_the_limit(period, expected_count):
    arrivals = np.arange(300) / 30 + np.random.default_rng(0).uniform(0, 0.008, 300)
    admitted_count = sum(map(RateLimiter(period).try_acquire, arrivals))
    assert admitted_count == pytest.approx(expected_count, abs=1)


def test_rate_limiter_admits_no_burst_after_a_pause():
    limiter = RateLimiter(0.2)
    admitted = [limiter.try_acquire(now) for now in (0.0, 60.0, 60.03, 60.06)]
    assert admitted == [True, True, False, False]
