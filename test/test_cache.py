"""Cache entries: atomic creation, locking and recovery."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from humannet_ros.cache import ensure_cache_entry


@pytest.fixture(autouse=True)
def _redirect_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def write_entry(directory):
    (directory / "data").write_text("content")


def test_concurrent_callers_generate_an_entry_once():
    calls = []

    def generate_slowly(directory):
        calls.append(directory)
        time.sleep(0.05)
        write_entry(directory)

    with ThreadPoolExecutor(3) as pool:
        entries = list(pool.map(ensure_cache_entry, ["entry"] * 3, [generate_slowly] * 3))
    assert len(calls) == 1
    assert [(entry / "data").read_text() for entry in entries] == ["content"] * 3


@pytest.mark.parametrize(
    "corrupt",
    [lambda path: path.write_text("CONTENT"), lambda path: path.unlink()],
    ids=["modified", "deleted"],
)
def test_corrupt_entry_is_regenerated(corrupt):
    corrupt(ensure_cache_entry("entry", write_entry) / "data")
    assert (ensure_cache_entry("entry", write_entry) / "data").read_text() == "content"


def test_interrupted_generation_leaves_no_entry(tmp_path):
    def interrupt(directory):
        write_entry(directory)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ensure_cache_entry("entry", interrupt)
    assert not list(tmp_path.rglob("data"))
