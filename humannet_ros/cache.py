"""The on-disk cache of derived files, which are slow to generate and safe to delete."""

import fcntl
import logging
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

from humannet_ros.errors import ConfigError

_CHECKSUM_FILE = ".crc32"
_READ_CHUNK_BYTES = 1 << 20


def get_cache_directory() -> Path:
    """Return the root directory of the cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "humannet_ros"


def ensure_cache_entry(name: str, generate: Callable[[Path], object]) -> Path:
    """Return the directory of cache entry `name`, generating it if it is missing or corrupt.

    `generate` receives an empty directory. The entry appears atomically, and concurrent processes
    wait for the first one instead of repeating its work. Callers must not modify an entry.

    Raises:
        ConfigError: The cache directory is not writable.
    """
    root = get_cache_directory()
    entry = root / name
    if _is_intact(entry):
        return entry
    with _create_staging_directory(root) as staging, (root / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_intact(entry):
            return entry
        if entry.exists():
            logging.getLogger(__name__).warning("Regenerating the corrupt cache entry %s.", entry)
            shutil.rmtree(entry)
        new_entry = Path(staging) / name
        new_entry.mkdir()
        generate(new_entry)
        (new_entry / _CHECKSUM_FILE).write_bytes(_compute_checksum(new_entry))
        new_entry.rename(entry)
    return entry


def _is_intact(entry: Path) -> bool:
    try:
        return (entry / _CHECKSUM_FILE).read_bytes() == _compute_checksum(entry)
    except OSError:
        return False


def _compute_checksum(entry: Path) -> bytes:
    """Return the CRC-32 of the names and contents of the files in `entry`, in hexadecimal."""
    checksum = 0
    for path in sorted(entry.rglob("*")):
        if path.is_file() and path.name != _CHECKSUM_FILE:
            checksum = zlib.crc32(bytes(path.relative_to(entry)), checksum)
            with path.open("rb") as file:
                while chunk := file.read(_READ_CHUNK_BYTES):
                    checksum = zlib.crc32(chunk, checksum)
    return b"%08x" % checksum


def _create_staging_directory(root: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        root.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(dir=root)
    except OSError as error:
        raise ConfigError(
            f"cannot write to the cache directory {root}: {error.strerror}; "
            "set XDG_CACHE_HOME to a writable directory"
        ) from error
