"""Timing checks on message times. The doctor's tests cover the remaining faults."""

import numpy as np
import pytest

from humannet_ros.diagnostics.timing import (
    check_output_age,
    check_pairing,
    check_timing,
    diagnose_unpaired_streams,
)

STAMPS = 100 + np.arange(60) / 30


def make_times(stamps, latency=0.01):
    return [(stamp, stamp + latency) for stamp in stamps.tolist()]


@pytest.mark.parametrize(
    ("images", "infos"),
    [
        (make_times(STAMPS, latency=0.8), make_times(STAMPS)),
        (make_times(STAMPS), make_times(STAMPS[::15] + 0.01)),
        (make_times(STAMPS), [(0.0, 100.0)]),
        (make_times(STAMPS + np.random.default_rng(0).uniform(-0.005, 0.005, 60)), []),
        (make_times(np.concatenate([STAMPS, STAMPS + 60])), []),
        (make_times(np.concatenate([STAMPS, STAMPS[:20]])), []),
    ],
    ids=["slow_transport", "rare_info", "latched_info", "jitter", "restart", "loop"],
)
def test_ordinary_timing_gives_no_warning(images, infos):
    assert check_timing(images, infos, check_clock=True) == []


def test_free_running_color_at_half_the_rate_pairs():
    assert check_pairing(make_times(STAMPS), make_times(STAMPS[::2] + 0.015, latency=0.1)) == []


def test_unpaired_color_is_diagnosed_as_late_or_unsynchronized():
    late = diagnose_unpaired_streams(make_times(STAMPS), make_times(STAMPS, latency=0.16))
    assert "color_wait" in late.message
    assert late.values == {"measured": "150 ms apart, color late"}
    skewed = diagnose_unpaired_streams(make_times(STAMPS[::6]), make_times(STAMPS[::6] + 0.08))
    assert "color_wait" not in skewed.message
    assert skewed.values == {"measured": "80 ms apart"}


def test_frame_loss_names_the_profile_variable_of_every_distribution():
    (warning,) = check_timing(make_times(STAMPS[::2]), make_times(STAMPS), check_clock=True)
    assert warning.values == {"measured": "50% of 30 Hz"}
    assert "FASTDDS_DEFAULT_PROFILES_FILE" in warning.message
    assert "up to Jazzy: FASTRTPS_DEFAULT_PROFILES_FILE" in warning.message


def test_only_an_age_on_this_clock_exceeds_max_age():
    assert [bool(check_output_age(age, 1.0)) for age in (-5, 0.9, 1.1, 1e6)] == [0, 0, 1, 0]
    assert not check_output_age(5, 0.0)


def test_offset_of_another_clock_is_measured():
    (warning,) = check_timing(make_times(STAMPS, latency=-40), [], check_clock=True)
    assert "use_sim_time" in warning.message
    assert warning.values == {"measured": "40.0 s ahead"}
