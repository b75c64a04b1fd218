"""MOTChallenge ground truth: `gt.txt`, with the optional `labels.txt` and `seqinfo.ini`."""

import configparser
import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from humannet_ros.datasets.depth_labels import LabeledBox
from humannet_ros.datasets.label_files import is_person_class, parse_id
from humannet_ros.datasets.label_set import MOT_CHALLENGE, LabelSet
from humannet_ros.errors import InputError
from humannet_ros.parsing import read_text

MAX_FILE_BYTES = 128 * 2**20
MAX_FRAME_NUMBER = 2_000_000
"""18 hours at 30 Hz. A larger number is probably a timestamp."""
_COLUMNS = ("frame", "id", "left", "top", "width", "height", "flag", "class")
_HEADER_PATTERNS = (
    "frame",
    "id|track|object",
    "left|x",
    "top|y",
    r"width|(\b|_)w\b",
    r"height|(\b|_)h\b",
)
_MIN_COLUMN_COUNT, _MAX_COLUMN_COUNT = 6, 10
_CLASS_COLUMN_COUNTS = (8, 9)  # with 10 columns (MOT15), the last three are a world position
_PEDESTRIAN_CLASSES = frozenset({-1, 1})
# Person on a vehicle, static person, distractor, reflection and crowd.
_IGNORED_CLASSES = frozenset({2, 7, 8, 12, 13})
_MIN_KEYFRAME_COUNT = 4  # fewer frames may be evenly spaced by chance
_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)


@dataclass(frozen=True)
class _SequenceInfo:
    frame_count: int | None = None
    rate: float | None = None
    image_size: tuple[int, int] | None = None


def read_mot_challenge(path: Path) -> LabelSet:
    """Read rows of frame, id, left, top, width, height and optionally flag, class and visibility.

    Frames and pixels are one-based in the file, and zero-based in the result.
    """
    person_classes, ignored_classes = _read_classes(path.with_name("labels.txt"))
    boxes: dict[int, list[LabeledBox]] = defaultdict(list)
    indices, other_classes = set(), set()
    try:
        for line_number, cells in _read_rows(path):
            index, class_id, label = _parse_row(cells, line_number, ignored_classes)
            indices.add(index)
            if class_id is None or class_id in person_classes or class_id in ignored_classes:
                boxes[index].append(label)
            else:
                other_classes.add(class_id)
        class_list = ", ".join(map(str, sorted(other_classes)[:10]))
        if not boxes:
            raise ValueError(
                f"no row is a person: column 8 has the classes {class_list}; a pedestrian is "
                "class 1, unless a labels.txt beside the file names the classes"
                if other_classes
                else f"it has no rows of {', '.join(_COLUMNS[:_MIN_COLUMN_COUNT])}"
            )
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"cannot read {path} as MOTChallenge labels: {error}") from error
    info = _read_sequence_info(path)
    frames = {index: boxes[index] for index in _list_labeled_indices(indices, info.frame_count)}
    sizes = dict.fromkeys(frames, info.image_size) if info.image_size else {}
    notes = (f"Labels of the classes {class_list} are not people.",) if other_classes else ()
    return LabelSet(path, MOT_CHALLENGE, frames, sizes, info.rate, notes)


def _list_labeled_indices(indices: Collection[int], frame_count: int | None) -> range:
    """Return the frames in which the absence of a row means that nobody is there."""
    first, last = min(indices), max(indices)
    stride = math.gcd(*(index - first for index in indices))
    if stride > 1 and len(indices) >= _MIN_KEYFRAME_COUNT:
        return range(first, last + 1, stride)
    return range(max(frame_count, last + 1)) if frame_count else range(first, last + 1)


def _read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield each data row's line number and cells, skipping comments, titles and the header."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
    data, column_count = path.read_bytes(), 0
    text = data.decode(json.detect_encoding(data), errors="replace")
    for line_number, line in enumerate(text.splitlines(), 1):
        cells = _split_line(line)
        if not cells or cells[0].startswith("#"):
            continue
        if not column_count and not any(map(_NUMBER.fullmatch, cells[:_MIN_COLUMN_COUNT])):
            _check_header(cells, line_number)
            continue
        if not _MIN_COLUMN_COUNT <= len(cells) <= _MAX_COLUMN_COUNT:
            raise ValueError(
                f"line {line_number} has {len(cells)} columns, but a row has {_MIN_COLUMN_COUNT} "
                f"to {_MAX_COLUMN_COUNT}: {line!r:.80}"
            )
        if len(cells) != (column_count := column_count or len(cells)):
            raise ValueError(
                f"line {line_number} has {len(cells)} columns, but earlier rows have {column_count}"
            )
        yield line_number, cells


def _split_line(line: str) -> list[str]:
    delimiter = next((each for each in ";\t|," if each in line), " ")
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _check_header(cells: list[str], line_number: int) -> None:
    """Reject a header of other columns, such as corners, whose rows would be misread."""
    is_header = len(cells) >= _MIN_COLUMN_COUNT and " ".join(cells).isprintable()
    pairs = zip(_HEADER_PATTERNS, cells, strict=False)
    if is_header and not all(re.search(pattern, cell.lower()) for pattern, cell in pairs):
        raise ValueError(
            f"line {line_number} names the columns {', '.join(cells):.80}, "
            f"but they must start with {', '.join(_COLUMNS[:_MIN_COLUMN_COUNT])}"
        )


def _parse_row(
    cells: list[str], line_number: int, ignored_classes: Collection[int]
) -> tuple[int, int | None, LabeledBox]:
    """Return the zero-based frame index, the class if there is one, and the box."""
    values = {}
    names = _COLUMNS if len(cells) in _CLASS_COLUMN_COUNTS else _COLUMNS[:-1]
    for name, cell in zip(names, cells, strict=False):
        value = values[name] = (
            float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else math.nan
        )
        is_integer = name in ("frame", "id", "class")
        if not (value.is_integer() if is_integer else math.isfinite(value)):
            expected = "an integer" if is_integer else "a finite number"
            raise ValueError(f"line {line_number}: {name} must be {expected}, not {cell!r:.40}")
    if not 1 <= values["frame"] <= MAX_FRAME_NUMBER:
        raise ValueError(
            f"line {line_number}: frame is {cells[0]:.40}, but frames are numbered from 1 "
            f"(to at most {MAX_FRAME_NUMBER:,})"
        )
    class_id = int(values["class"]) if "class" in values else None
    left, top = values["left"] - 1, values["top"] - 1
    label = LabeledBox(
        box=[left, top, left + values["width"], top + values["height"]],
        ignore=values.get("flag") == 0 or class_id in ignored_classes,
        id=parse_id(values["id"], "id"),
    )
    return int(values["frame"]) - 1, class_id, label


def _read_classes(path: Path) -> tuple[Collection[int], Collection[int]]:
    """Return the person classes and the ignored ones. CVAT lists class n on line n of `path`."""
    if not path.is_file():
        return _PEDESTRIAN_CLASSES, _IGNORED_CLASSES
    names = read_text(path).splitlines()
    person_classes = {number for number, name in enumerate(names, 1) if is_person_class(name)}
    # Without a person class, the file is not a class list: it may be these labels themselves.
    return (
        ({-1, *person_classes}, ()) if person_classes else (_PEDESTRIAN_CLASSES, _IGNORED_CLASSES)
    )


def _read_sequence_info(label_path: Path) -> _SequenceInfo:
    directory = label_path.absolute().parent
    path = (directory.parent if directory.name == "gt" else directory) / "seqinfo.ini"
    if not path.is_file():
        return _SequenceInfo()
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(read_text(path))
        count, width, height = (
            parser.getint("Sequence", key, fallback=0)
            for key in ("seqLength", "imWidth", "imHeight")
        )
        rate = parser.getfloat("Sequence", "frameRate", fallback=None)
        if not 0 <= count <= MAX_FRAME_NUMBER:
            raise ValueError(f"seqLength must be 1 to {MAX_FRAME_NUMBER:,}, not {count}")
        if rate is not None and not 0 < rate < math.inf:
            raise ValueError(f"frameRate must be positive, not {rate}")
    except (configparser.Error, ValueError) as error:
        raise InputError(f"cannot read {path}: {' '.join(str(error).split())}") from error
    return _SequenceInfo(count, rate, (width, height) if width and height else None)
