"""Default sizes of the evaluations. The published results use these."""

SYNTHETIC_SCENE_COUNT = 2000
"""Scenes or people in the `synthetic`, `groups` and `lifting` protocols."""
RANGE_ERROR_PERSON_COUNT = 500
"""People in the `placing` protocol."""
PAPER_EMD_COUNT, REPORT_EMD_COUNT = 12, 4
"""People whose exact earth mover's distance is computed, which is slow: in `paper`, in a report."""
DRIVING_MINUTES = 10.0
"""Duration of the `driving` protocol."""
