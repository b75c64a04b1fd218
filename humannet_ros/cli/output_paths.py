"""Validates output paths before any work is done or any file is truncated."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from humannet_ros.errors import ConfigError


def check_suffix(option: str, path: Path | None, suffixes: Collection[str]) -> None:
    """Raise `ConfigError` unless `path`, the value of `option`, ends in one of `suffixes`."""
    if path and path.suffix.lower() not in suffixes:
        raise ConfigError(f"{option} must end in {' or '.join(suffixes)}, but is {path}")


def prepare_outputs(
    files: Sequence[Path], *, directories: Sequence[Path] = (), inputs: Iterable[Path] = ()
) -> None:
    """Reject outputs that are inputs, duplicates or unwritable; create their parent directories."""
    outputs = [*files, *directories]
    # realpath, unlike exists(), resolves `missing/../file`, which is valid once `missing` is made.
    real_paths = [Path(os.path.realpath(path)) for path in outputs]
    existing = {
        _get_inode(real_path): path
        for path, real_path in zip(outputs, real_paths, strict=True)
        if real_path.exists()
    }
    for path in inputs if existing else ():
        if path.exists() and (output := existing.get(_get_inode(path))):
            raise ConfigError(
                f"{output} is an input, and is never overwritten; choose another path"
            )
    for path, real_path in zip(outputs, real_paths, strict=True):
        if real_paths.count(real_path) > 1:
            raise ConfigError(f"{path} is given for two outputs")
        if real_path.exists() and real_path.is_dir() != (path in directories):
            file_type = "a directory" if real_path.is_dir() else "a file"
            raise ConfigError(f"cannot write {path}: it is {file_type}")
    for path in outputs:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"cannot create the directory of {path}: {error}") from error
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ConfigError(f"cannot write {path}: permission denied")


def _get_inode(path: Path) -> tuple[int, int]:
    """Return the device and inode, which every link to a file shares."""
    status = path.stat()
    return status.st_dev, status.st_ino
