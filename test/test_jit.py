"""Kernel signatures, and the invalidation and recovery of the kernel cache."""

import importlib
import subprocess
import sys
from typing import NamedTuple

import numba
import numpy as np
import pytest

from humannet_ros.jit import Float64Array1D, kernel

HELPER_SOURCE = """
import numpy as np
from typing import NamedTuple
from humannet_ros.jit import jitable, lazy_kernel

class Limits(NamedTuple):
    low: float
    high: float

GAIN = 2.0
OFFSET = 100.0
TABLE = np.array([1000.0])
LIMITS = Limits(0.0, 10000.0)
UNUSED = 1.0

@jitable
def apply_gain(x):
    return GAIN * x

@lazy_kernel()
def get_bias():
    return 10.0
"""
KERNEL_SOURCE = """
import sample_helpers
from sample_helpers import LIMITS, TABLE, apply_gain, get_bias
from humannet_ros.jit import kernel

@kernel
def compute_sum(x: float) -> float:
    return apply_gain(x) + get_bias() + sample_helpers.OFFSET + TABLE[0] + LIMITS.high
"""


@pytest.fixture
def import_kernel(tmp_path, monkeypatch):
    """Return a function that imports the sample kernel afresh, against the given helper source."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "sample_kernels.py").write_text(KERNEL_SOURCE)

    def unload_modules():
        for name in ("sample_helpers", "sample_kernels"):
            sys.modules.pop(name, None)

    def import_kernel(helper_source=HELPER_SOURCE):
        (tmp_path / "sample_helpers.py").write_text(helper_source)
        unload_modules()
        importlib.invalidate_caches()
        return importlib.import_module("sample_kernels").compute_sum

    yield import_kernel
    unload_modules()


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected"),
    [
        ("GAIN * x", "GAIN * x + 1", 11113),
        ("GAIN = 2.0", "GAIN = 3.0", 11113),
        ("return 10.0", "return 20.0", 11122),
        ("OFFSET = 100.0", "OFFSET = 200.0", 11212),
        ("[1000.0]", "[2000.0]", 12112),
        ("low: float\n    high: float", "high: float\n    low: float", 1112),
    ],
)
def test_kernel_is_recompiled_when_a_dependency_in_another_file_changes(
    import_kernel, old_text, new_text, expected
):
    assert import_kernel()(1.0) == 11112
    assert import_kernel(HELPER_SOURCE.replace(old_text, new_text))(1.0) == expected


def test_unrelated_edit_causes_no_recompilation(import_kernel):
    assert import_kernel().stats.cache_misses
    compute_sum = import_kernel("# comment\n" + HELPER_SOURCE.replace("UNUSED = 1", "UNUSED = 2"))
    assert compute_sum(1.0) == 11112
    assert not compute_sum.stats.cache_misses


@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda _: b"", id="empty"),
        pytest.param(lambda content: content[:-100], id="truncated"),
        pytest.param(lambda content: content[:500] + bytes(500) + content[1000:], id="zeroed"),
    ],
)
def test_corrupt_cache_file_is_replaced(import_kernel, tmp_path, corrupt):
    import_kernel()
    for path in (tmp_path / "cache").iterdir():
        path.write_bytes(corrupt(path.read_bytes()))
    recompiled = import_kernel()
    assert recompiled(1.0) == 11112
    assert recompiled.stats.cache_misses
    assert not import_kernel().stats.cache_misses


def test_kernel_works_with_an_unwritable_cache(import_kernel, tmp_path):
    (tmp_path / "cache").touch()  # unlike permissions, this also stops root
    assert import_kernel()(1.0) == 11112


def test_kernel_accepts_any_layout_but_no_other_dtype():
    @kernel
    def compute_total(values: Float64Array1D, factor: float) -> float:
        return factor * (values[0] + values[1])

    assert compute_total(np.arange(4.0)[::2], 3) == 6
    with pytest.raises(TypeError):
        compute_total(np.arange(2), 1.0)
    assert len(compute_total.signatures) == 1


def test_kernel_accepts_a_named_tuple(tmp_path, monkeypatch):
    class Line(NamedTuple):
        slope: float
        step_count: int

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    @kernel
    def compute_rise(line: Line) -> float:
        return line.slope * line.step_count

    assert compute_rise(Line(0.5, 3)) == 1.5


def test_command_line_help_does_not_import_numba():
    script = "import sys, humannet_ros.cli.app; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_a_second_start_compiles_no_kernel():
    modules = "pipeline.pipeline", "fusion.person_fusion", "navigation.change_detector"
    command = [sys.executable, "-c", "; ".join(f"import humannet_ros.{name}" for name in modules)]
    subprocess.run(command, check=True)
    assert (
        "Compiling"
        not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    )
