"""The names of the synthetic dataset presets."""

SCENE_PRESETS = ("paper", "rooms")
"""Presets whose frames are independent scenes."""
SEQUENCE_PRESETS = {
    "walks": "walk",
    "turning": "turn",
    "entering": "entry",
    "approach": "approach",
    "driving": "drive",
    "drifting": "drift",
    "returning": "return",
    "falls": "fall",
    "activities": "activity",
    "rig": "rig",
    "opposite": "opposite",
}
"""Presets that are sequences, mapped to NAME in `Scenarios.simulate_NAME`, which also seeds it."""
RIG_PRESETS = ("rig", "opposite")
"""The sequence presets with several cameras."""
PAPER_SCENE_COUNT = 480
"""Scenes in the HumanNet paper's protocol: ten for each pair of person and camera angles."""
