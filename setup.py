"""The entry point for pip: the library and the `humannet` command. colcon uses CMakeLists.txt."""

import xml.etree.ElementTree as ET
from pathlib import Path

import setuptools

# In a --system-site-packages environment, Ubuntu 22.04's pip 22.0 builds with the system's
# setuptools 59, which ignores pyproject.toml and would install an empty package named UNKNOWN.
if int(setuptools.__version__.partition(".")[0]) < 77:
    raise SystemExit(
        f"the build needs setuptools 77 or later, but pip used {setuptools.__version__}; "
        "run `python -m pip install --upgrade pip`, then install again"
    )

setuptools.setup(version=ET.parse(Path(__file__).with_name("package.xml")).findtext("version"))
