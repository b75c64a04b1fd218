"""Stamp resolution, waiting for color, and color-only frames."""

import threading
import time

import pytest

from humannet_ros.io.synchronizer import StampResolver, Synchronizer

PERIOD = 1 / 30


def feed_streams(color_lag, frame_count=6):
    """Feed all that has arrived by depth image `frame_count`; return its stamp and arrival too."""
    synchronizer, now = Synchronizer(), time.monotonic()
    for index in range(frame_count + 1):
        arrival = now + (index - frame_count) * PERIOD
        synchronizer.add_depth(index * PERIOD, arrival)
        if arrival + color_lag <= now:
            synchronizer.add_color(index, index * PERIOD, arrival + color_lag)
    return synchronizer, frame_count * PERIOD, now


def match_with_delayed_color(synchronizer, stamp, arrival, timeout):
    """Return the match while the exact one is added after 0.2 s, so only blocking can get it."""
    timer = threading.Timer(0.2, synchronizer.add_color, ("delayed", stamp, arrival))
    timer.start()
    match = synchronizer.match_color(stamp, arrival, timeout)
    timer.cancel()
    return match


def test_color_that_arrived_first_is_matched():
    assert match_with_delayed_color(*feed_streams(-0.1), 30) == 6


def test_match_blocks_for_color_that_is_due():
    assert match_with_delayed_color(*feed_streams(0.01), 30) == "delayed"


@pytest.mark.parametrize(("color_lag", "expected"), [(0.032, 5), (0.1, None)])
def test_match_does_not_block_for_late_color(monkeypatch, color_lag, expected):
    synchronizer, stamp, now = feed_streams(color_lag)
    monkeypatch.setattr(time, "monotonic", lambda: now - 30)  # any wait would now be long
    assert match_with_delayed_color(synchronizer, stamp, now, 0.03) == expected


def test_match_does_not_block_for_absent_or_stopped_color():
    assert match_with_delayed_color(Synchronizer(), 1.0, time.monotonic(), 30) is None
    synchronizer, stamp, now = feed_streams(0.01)
    assert match_with_delayed_color(synchronizer, stamp + 2 * PERIOD, now + 2 * PERIOD, 30) is None


@pytest.mark.parametrize("lag_frames", [21, 60])
def test_depth_that_arrives_long_after_its_color_is_matched(lag_frames):
    synchronizer = Synchronizer()
    for index in range(200):
        is_color_only = synchronizer.add_color(index, index * PERIOD, index * PERIOD)
        if (depth_index := index - lag_frames) > 0:
            assert not is_color_only
        if depth_index >= 0:
            synchronizer.add_depth(depth_index * PERIOD, index * PERIOD)
            assert synchronizer.match_color(depth_index * PERIOD, index * PERIOD) == depth_index


def test_repeated_stamps_match_the_newest_color_until_it_expires():
    synchronizer, now = Synchronizer(), time.monotonic()
    for index in range(8):
        synchronizer.add_color(index, 0.0, now + (index - 7) * PERIOD)
    assert [synchronizer.match_color(0.0, now + delay, 0.03) for delay in (0, 5)] == [7, None]


def test_color_is_a_frame_only_after_depth_has_stopped():
    synchronizer, stamp, now = feed_streams(0.01)
    assert not synchronizer.add_color(0, stamp + 0.1, now + 0.1)
    assert not synchronizer.add_color(0, stamp + 0.1, now + 2), "this process stalled"
    assert not synchronizer.add_color(0, stamp + 7, now + 0.1), "color has another clock"
    assert synchronizer.add_color(0, stamp + 0.4, now + 0.4)


def test_depth_timeout_allows_for_startup_and_for_a_low_rate():
    synchronizer = Synchronizer()
    assert [synchronizer.add_color(0, t, t) for t in (1.0, 1.2, 1.4)] == [False, False, True]
    for t in (2.0, 3.0):
        synchronizer.add_depth(t, t)
    assert [synchronizer.add_color(0, t, t) for t in (3.9, 6.0)] == [False, True]


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([1, 2, 2, 3], [1, 2, 2, 3]),
        ([0, 0, 0, 0], [100, 101, 102, 103]),
        ([1, 0, 3], [1, 101, 3]),
        ([5, 5, 5, 5, 6, 7, 8, 9], [5, 5, 102, 103, 104, 105, 8, 9]),
        ([5, 5, 5, 6, 6, 6, 7], [5, 5, 102, 103, 104, 105, 106]),
    ],
    ids=["one_duplicate", "zero", "one_zero", "stuck_then_recovered", "coarse_clock"],
)
def test_zero_and_stuck_stamps_resolve_to_receive_times(stamps, expected):
    resolver = StampResolver()
    assert [resolver.resolve(stamp, 100 + i) for i, stamp in enumerate(stamps)] == expected
