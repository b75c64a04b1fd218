"""Atomic replacement of output files, so that a failed write keeps the previous file."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content` through `replace_atomically`."""
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # otherwise a power loss can leave an empty file


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the suffix of `path`, and move it to `path` on success.

    A symbolic link is followed. A device or a pipe receives a copy and is never replaced.

    Raises:
        OSError: With `path` in its message, if the body or the move fails.
    """
    with stage_output(path) as temporary_path, name_write_errors(path):
        yield temporary_path
        commit_output(temporary_path, path)


@contextmanager
def stage_output(path: Path) -> Iterator[Path]:
    """Yield a temporary path for `commit_output`, and delete it on exit."""
    parent = None if _is_special_file(path) else path.resolve().parent
    with name_write_errors(path):
        directory = tempfile.TemporaryDirectory(prefix=".humannet-", dir=parent)
    with directory:
        yield Path(directory.name) / f"output{path.suffix}"


def commit_output(temporary_path: Path, path: Path) -> None:
    """Move a complete file from `stage_output` to `path`."""
    if _is_special_file(path):
        with temporary_path.open("rb") as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)
    else:
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path.resolve())


@contextmanager
def name_write_errors(path: Path) -> Iterator[None]:
    """Add `path` to an `OSError`; the error of a failed write() names no file."""
    try:
        yield
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error


def _is_special_file(path: Path) -> bool:
    return path.exists() and not path.is_file()
