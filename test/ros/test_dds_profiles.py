"""Which Fast DDS profile the nodes select, and through which variable."""

import os
from pathlib import Path

import pytest

from humannet_ros.ros import dds_profiles

OLD_VARIABLE, NEW_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
HUMBLE, JAZZY, KILTED, LYRICAL = 3, 7, 9, 10  # major versions of rclpy


@pytest.mark.parametrize(
    ("rclpy_version", "user_variable", "user_file", "expected_variables"),
    [
        (HUMBLE, None, None, [OLD_VARIABLE]),
        (JAZZY, None, None, [OLD_VARIABLE]),
        (JAZZY, OLD_VARIABLE, None, []),
        (JAZZY, None, "DEFAULT_FASTRTPS_PROFILES.xml", []),
        (KILTED, None, None, [NEW_VARIABLE]),
        (KILTED, OLD_VARIABLE, None, []),
        (LYRICAL, NEW_VARIABLE, None, []),
        (LYRICAL, None, "DEFAULT_FASTDDS_PROFILES.xml", []),
        (LYRICAL, None, "DEFAULT_FASTRTPS_PROFILES.xml", [NEW_VARIABLE]),
    ],
)
def test_default_profile_uses_the_distributions_variable_unless_the_user_has_a_profile(
    monkeypatch, tmp_path, rclpy_version, user_variable, user_file, expected_variables
):
    monkeypatch.setattr(dds_profiles, "_get_rclpy_major_version", lambda: rclpy_version)
    monkeypatch.chdir(tmp_path)
    for variable in (OLD_VARIABLE, NEW_VARIABLE):
        monkeypatch.setenv(variable, "user.xml" if variable == user_variable else "")
    if user_file:
        Path(user_file).touch()
    dds_profiles.set_default_profile("node.xml")
    variables = [v for v in (OLD_VARIABLE, NEW_VARIABLE) if os.environ[v].endswith("node.xml")]
    assert variables == expected_variables
    assert all(Path(os.environ[variable]).is_file() for variable in variables)
