"""The wheel's contents and requirements, and the behavior without the extras."""

import runpy
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
import zipfile
from email import message_from_bytes
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from humannet_ros.errors import MissingExtraError
from humannet_ros.extras import EXTRA_BY_MODULE, import_extra

ROOT = Path(__file__).resolve().parents[1]
BUILD_FILES = ("LICENSE", "MANIFEST.in", "package.xml", "pyproject.toml", "setup.py")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The wheel's files by name. It is built in a copy, so no stale build directory adds to it."""
    source = tmp_path_factory.mktemp("source")
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "humannet_ros", source / "humannet_ros", ignore=ignore)
    for name in BUILD_FILES:
        shutil.copy(ROOT / name, source)
    script = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", script], cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def read_dist_info(wheel, name):
    return next(data for path, data in wheel.items() if path.endswith(f".dist-info/{name}"))


def get_requirements(wheel, kernel_release="6.8.0-49-generic", extra=""):
    """Return the version specifier of each requirement that applies, by name."""
    lines = message_from_bytes(read_dist_info(wheel, "METADATA")).get_all("Requires-Dist")
    environment = {"platform_release": kernel_release, "extra": extra}
    return {
        requirement.name: requirement.specifier
        for requirement in map(Requirement, lines)
        if not requirement.marker or requirement.marker.evaluate(environment)
    }


def test_wheel_contains_every_file_of_the_package(wheel):
    files = [path for path in (ROOT / "humannet_ros").rglob("*") if path.is_file()]
    expected = {str(path.relative_to(ROOT)) for path in files if "__pycache__" not in path.parts}
    assert {name for name in wheel if ".dist-info/" not in name} == expected


def test_wheel_has_the_command_and_the_version_of_package_xml(wheel):
    assert b"humannet = humannet_ros.cli:main" in read_dist_info(wheel, "entry_points.txt")
    version = message_from_bytes(read_dist_info(wheel, "METADATA"))["Version"]
    assert version == ET.parse(ROOT / "package.xml").findtext("version")


def test_pc_requires_opencv(wheel):
    assert "opencv-python-headless" in get_requirements(wheel)


def test_jetson_keeps_its_opencv_torch_and_numpy(wheel):
    requirements = get_requirements(wheel, "5.15.148-tegra")
    assert not [name for name in requirements if "opencv" in name]
    assert requirements["torch"].contains("2.5.0a0+872d972e41.nv24.8", prereleases=True)
    assert requirements["numpy"].contains("1.21.5")


def test_ros_extra_suits_both_colcon_and_torch(wheel):
    requirements = get_requirements(wheel, extra="ros")
    assert list(requirements["setuptools"].filter(["79.0.1", "80.0.0"])) == ["79.0.1"]
    assert not requirements["packaging"].contains("21.3")


def test_build_with_the_setuptools_of_ubuntu_22_04_fails_with_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "setuptools", SimpleNamespace(__version__="59.6.0"))
    with pytest.raises(SystemExit, match="pip install --upgrade pip"):
        runpy.run_path(str(ROOT / "setup.py"))


@pytest.mark.parametrize(("module_name", "extra"), EXTRA_BY_MODULE.items())
def test_missing_module_error_names_the_extra_that_provides_it(
    wheel, monkeypatch, module_name, extra
):
    distribution = {"ot": "pot"}.get(module_name, module_name)
    assert distribution in get_requirements(wheel, extra=extra)
    assert distribution not in get_requirements(wheel)
    monkeypatch.setitem(sys.modules, module_name, None)
    with pytest.raises(MissingExtraError, match=rf"a feature needs .* pip install '\.\[{extra}\]'"):
        import_extra(module_name, "a feature")


def run_without_extras(*arguments):
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({list(EXTRA_BY_MODULE)}))\n"
        "from humannet_ros.cli import main; main()"
    )
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_run_needs_no_extra(tmp_path):
    result = run_without_extras("run", ROOT / "resource/demo", "--picture", tmp_path / "out.png")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "out.png").is_file()


def test_html_report_without_its_extra_gives_the_install_command(tmp_path):
    result = run_without_extras("evaluate", ROOT / "resource/demo", "--html", tmp_path / "out.html")
    assert result.returncode == 1
    assert "pip install '.[evaluate]'" in result.stderr
    assert "Traceback" not in result.stderr
