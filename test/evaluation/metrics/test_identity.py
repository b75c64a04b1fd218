"""HOTA, IDF1, MOTA and the located identity switches."""

import numpy as np
import pytest

from humannet_ros.evaluation.metrics.identity import IdentityMatcher, compare_boxes, score_sequences

pytest.importorskip("motrics")
BOX, OTHER_BOX = (0, 0, 10, 20), (50, 0, 60, 20)


def make_sequence(*track_ids):
    return [compare_boxes([1], [BOX], [track_id], [BOX]) for track_id in track_ids]


def make_random_sequence(seed):
    """Return five people who overlap and vanish, with noisy tracks whose ids are shuffled."""
    rng, frames = np.random.default_rng(seed), []
    corners, track_ids = rng.uniform(0, 40, (5, 2)), np.arange(5)
    for _ in range(60):
        corners = corners + rng.normal(0, 2, (5, 2))
        track_ids = rng.permutation(8)[:5] if rng.random() < 0.1 else track_ids
        boxes = np.c_[corners, corners + 20]
        track_boxes = boxes + np.tile(rng.normal(0, 2, (5, 2)), 2)
        labeled, tracked = rng.random((2, 5)) < rng.choice([0.1, 0.8, 0.9])
        frames.append(
            compare_boxes(
                np.flatnonzero(labeled), boxes[labeled], track_ids[tracked], track_boxes[tracked]
            )
        )
    return frames


def test_one_switch_halfway_has_the_analytic_scores():
    score = score_sequences([make_sequence(1, 1, 2, 2)])
    assert (score.hota, score.idf1, score.mota) == pytest.approx((0.5**0.5, 0.5, 0.75))


def test_sequences_are_weighted_by_their_counts_and_share_no_ids():
    score = score_sequences([make_sequence(1, 2), make_sequence(*[3] * 6), []])
    assert (score.hota, score.idf1, score.switches) == pytest.approx(((7 / 8) ** 0.5, 7 / 8, 1))


def test_ratios_without_people_or_tracks_are_none():
    score = score_sequences([[compare_boxes([], [], [], [])]])
    assert (score.hota, score.idf1, score.mota, score.people) == (None, None, None, 0)


def test_ignored_person_excuses_one_track():
    frame = compare_boxes([1, 2], [BOX, OTHER_BOX], [5, 6], [BOX, BOX], ignored=[True, True])
    score = score_sequences([[frame]])
    assert (score.people, score.missed, score.false) == (0, 0, 1)


@pytest.mark.parametrize("seed", range(8))
def test_located_switches_are_those_that_the_library_counts(seed):
    frames, matcher = make_random_sequence(seed), IdentityMatcher()
    matches = [match for frame in frames for match in matcher.match_frame(frame)]
    score = score_sequences([frames])
    assert sum(match.is_switch for match in matches) == score.switches > 0
    assert len(matches) == score.people - score.missed


def test_crowded_sequences_have_the_scores_of_trackeval():
    """The expected values are those of TrackEval 1.3.0 on the same similarities."""
    score = score_sequences(map(make_random_sequence, range(8)))
    assert (score.hota, score.idf1, score.mota) == pytest.approx((0.2631054, 0.3340122, 0.4514825))
    assert score.switches == 198
