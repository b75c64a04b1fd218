"""The colcon build: the executables' interpreter, and the installed Python package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from ament_index_python.packages import get_package_prefix

ROOT = Path(__file__).resolve().parents[2]
SOURCE_DIRECTORIES = ("config", "humannet_ros", "launch", "msg", "resource", "srv")
# From Lyrical on, ament_cmake_python installs the generated package from such an extension.
DEFERRED_INSTALL_REGISTRATION = """
find_package(ament_cmake_core REQUIRED)
ament_register_extension(ament_package deferred_install "${CMAKE_CURRENT_LIST_DIR}/deferred.cmake")
"""
DEFERRED_INSTALL = """
file(WRITE ${CMAKE_BINARY_DIR}/deferred/__init__.py "")
install(DIRECTORY ${CMAKE_BINARY_DIR}/deferred/ DESTINATION ${PYTHON_INSTALL_DIR}/${PROJECT_NAME})
"""


def get_node_environment(prefix):
    """Return the virtual environment in the shebang of the installed node."""
    shebang = (Path(prefix) / "lib/humannet_ros/perception").read_text("utf-8").splitlines()[0]
    return Path(shebang.removeprefix("#!")).parents[1]


def test_node_uses_the_python_of_the_virtual_environment():
    assert sys.prefix != sys.base_prefix
    assert get_node_environment(get_package_prefix("humannet_ros")) == Path(sys.prefix)


def test_symlink_install_works_when_the_generated_package_is_installed_last(tmp_path):
    source = tmp_path / "source"
    for directory in SOURCE_DIRECTORIES:
        shutil.copytree(ROOT / directory, source / directory)
    for name in ("CMakeLists.txt", "package.xml"):
        shutil.copy(ROOT / name, source)
    (tmp_path / "register.cmake").write_text(DEFERRED_INSTALL_REGISTRATION)
    (tmp_path / "deferred.cmake").write_text(DEFERRED_INSTALL)
    command = [sys.executable, "-m", "colcon", "build", "--symlink-install", "--cmake-args"]
    command.append(f"-DCMAKE_PROJECT_INCLUDE={tmp_path / 'register.cmake'}")
    subprocess.run(command, cwd=tmp_path, check=True)
    prefix = tmp_path / "install" / "humannet_ros"
    assert get_node_environment(prefix) == Path(sys.prefix)

    (site_packages,) = prefix.glob("**/*-packages")
    assert (tmp_path / "build/humannet_ros/deferred/__init__.py").exists()
    assert (site_packages / "humannet_ros/__init__.py").samefile(
        source / "humannet_ros/__init__.py"
    )
    result = subprocess.run(
        [prefix / "lib/humannet_ros/perception", "--ros-args", "-p", "min_score:=2"],
        env=os.environ | {"PYTHONPATH": f"{site_packages}:{os.environ['PYTHONPATH']}"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "min_score must" in result.stderr  # so every import succeeded
