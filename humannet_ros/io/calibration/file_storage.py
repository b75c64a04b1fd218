"""OpenCV's FileStorage format, whose YAML dialect and matrix tags YAML libraries reject."""

import re
from pathlib import Path
from typing import Any

import cv2

from humannet_ros.errors import InputError

_SIGNATURE = re.compile(r"\A%YAML:|\A<\?xml|!!opencv-")
# OpenCV 4 parses recursively with no depth limit, and each level needs one of these tokens.
_NESTING_TOKEN = re.compile(r"[\[{<:]|-(?![\d.])")
_MAX_NESTING_TOKENS = 1000
_PARSE_ERROR = re.compile(r"\((\d+)\): (.*)'")


def is_file_storage(text: str) -> bool:
    """Return whether `text` is FileStorage YAML or XML. FileStorage JSON is ordinary JSON."""
    return bool(_SIGNATURE.search(text))


def parse_file_storage(text: str, path: Path) -> dict[str, Any]:
    """Return the top-level entries of `text`. A matrix becomes a mapping with `data`."""
    if len(_NESTING_TOKEN.findall(text)) > _MAX_NESTING_TOKENS:
        raise InputError(f"{path} has more than {_MAX_NESTING_TOKENS} FileStorage entries")
    # OpenCV selects the parser by the header.
    header = [] if text.startswith(("%YAML", "<?xml")) else ["%YAML:1.0"]
    text = "\n".join([*header, *text.splitlines(), ""])
    try:
        storage = cv2.FileStorage()
        storage.open(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        document = _convert_node(storage.root(), remaining_depth=3)
    except (cv2.error, ValueError) as error:
        match = _PARSE_ERROR.search(str(error))
        cause = f"line {int(match[1]) - len(header)}: {match[2]}" if match else str(error).strip()
        raise InputError(f"cannot read {path} as OpenCV FileStorage: {cause}") from error
    return document if isinstance(document, dict) else {}


def _convert_node(node: cv2.FileNode, remaining_depth: int) -> Any:
    if node.isMap() and remaining_depth:
        keys = node.keys()
        return {key: _convert_node(node.getNode(key), remaining_depth - 1) for key in keys}
    # `at` takes linear time, so long sequences, such as a calibration's image points, are omitted.
    if node.isSeq() and remaining_depth and node.size() <= 16:
        return [_convert_node(node.at(i), remaining_depth - 1) for i in range(node.size())]
    if node.isInt() or node.isReal():
        return node.real()
    return node.string() if node.isString() else None
