"""The counting rules of the `returns` protocol."""

from humannet_ros.evaluation.protocols.identity_returns import OTHER_FRAME_TRIALS, ReturnCounts


def test_each_outcome_is_counted():
    counts = ReturnCounts()
    counts.add_trial(
        {"kept": [1] * 9, "late": [2] * 9, "confused": [3] * 8 + [1], "brief": [4] * 2},
        {
            "kept": [7] + [1] * 8,
            "late": [8] * 6 + [2] * 3,
            "confused": [1] * 9,
            "brief": [9] * 9,
            "new": [10] * 9,
            "merged": [11] * 8 + [3],
        },
    )
    assert counts == ReturnCounts(
        returning=3, kept=1, recalled=2, confused=1, delays=[1, 6], newcomers=2, merged_newcomers=1
    )


def test_the_visits_of_a_trial_share_no_frame():
    for visits in OTHER_FRAME_TRIALS:
        first, second = (
            {(name, index) for name, start, stop in clips for index in range(start, stop)}
            for clips in visits
        )
        assert not first & second
