"""Loading and validation shared by the label parsers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from humannet_ros.errors import InputError
from humannet_ros.parsing import load_json

PERSON_CLASS_NAMES = ("person", "people", "pedestrian", "human", "man", "woman", "child", "worker")


@contextmanager
def open_label_file(path: Path) -> Iterator[Any]:
    """Yield a JSON file's content. Raise the parser's errors as an `InputError` naming `path`."""
    content = load_json(path)
    try:
        yield content
    except KeyError as error:
        raise InputError(f"the labels in {path} lack the key {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(f"cannot read the labels in {path}: {error}") from error


def parse_numbers(value: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    """Return a JSON `value` as a float array.

    Raises:
        ValueError: With `name`, unless `value` consists of finite numbers and has `shape`.
    """
    array = np.array(value, object)
    is_numeric = all(type(item) in (int, float) for item in array.ravel())
    if array.shape != shape or not is_numeric or not np.isfinite(array.astype(float)).all():
        expected = f"{shape[0]} finite numbers" if shape else "a finite number"
        raise ValueError(f"{name} must be {expected}, but is {value!r:.120}")
    return array.astype(float)


def parse_flag(value: Any, name: str) -> bool:
    """Return a JSON boolean, 0 or 1 as a bool, or raise `ValueError` with `name`."""
    if value not in (True, False):
        raise ValueError(f"{name} must be a boolean, not {value!r:.40}")
    return bool(value)


def parse_id(value: Any, name: str) -> int | str | None:
    """Return a person's id, or None for null, "" or a negative number, which all mean unknown.

    7, 7.0 and "7" are one id.

    Raises:
        ValueError: With `name`, unless `value` is null, an integer or a string.
    """
    if isinstance(value, str) and not re.fullmatch(r"-?[0-9]{1,18}", value):
        return value or None
    if type(value) in (int, str) or (type(value) is float and value.is_integer()):
        return int(value) if int(value) >= 0 else None
    if value is not None:
        raise ValueError(f"{name} must be an integer or a string, not {value!r:.40}")
    return None


def is_person_class(name: str) -> bool:
    """Return whether `name` is one of `PERSON_CLASS_NAMES` or its plural in s, in any case."""
    return name.strip().lower().removesuffix("s") in PERSON_CLASS_NAMES
