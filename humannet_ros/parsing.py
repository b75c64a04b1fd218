"""JSON and YAML loading with limits, so that a malformed file is rejected quickly.

Every function raises `InputError` with the name of the input and the cause. The launch file
imports this module under the system Python of ROS, so it uses only the standard library and PyYAML.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from humannet_ros.errors import InputError

MAX_NESTING_DEPTH = 64
MAX_TEXT_BYTES = 4 * 2**20
MAX_ALIASED_NODES = 100_000
"""Number of nodes that the aliases of one YAML stream may expand to."""

_NESTING_MESSAGE = f"it is nested more than {MAX_NESTING_DEPTH} levels deep"


def load_json(path: Path) -> Any:
    """Return the content of a JSON file in UTF-8, UTF-16 or UTF-32."""
    with _translate_errors(path, "JSON"):
        return _check_nesting(json.loads(path.read_bytes()))


def load_yaml(path: Path) -> Any:
    """Return the first document of a YAML file, or None if the file is empty."""
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, name: Path | str) -> Any:
    """Return the first document of `text`, or None if it is empty. Errors refer to `name`."""
    check_yaml(text, name)
    with _translate_errors(name, "YAML"):
        return _check_nesting(next(yaml.load_all(text, _UniqueKeyLoader), None))


def check_yaml(text: str, name: Path | str) -> None:
    """Check the syntax, nesting depth and alias expansion of YAML without constructing it.

    Use it before another library loads `text`. Duplicate keys and unknown tags are accepted.
    """
    open_collections: list[tuple[str | None, float]] = []  # anchor, and node_count at its start
    anchor_sizes: dict[str | None, float] = {}
    node_count = aliased_count = 0.0
    with _translate_errors(name, "YAML"):
        for event in yaml.parse(text, yaml.SafeLoader):
            if isinstance(event, yaml.AliasEvent):
                size = anchor_sizes.get(event.anchor, 1)
                node_count, aliased_count = node_count + size, aliased_count + size
                if aliased_count > MAX_ALIASED_NODES:
                    raise ValueError(f"its aliases expand to more than {MAX_ALIASED_NODES:,} nodes")
            elif isinstance(event, yaml.ScalarEvent):
                node_count += 1
            elif isinstance(event, yaml.CollectionStartEvent):
                open_collections.append((event.anchor, node_count))
                node_count += 1
                anchor_sizes[event.anchor] = math.inf  # an alias inside it would be recursive
                if len(open_collections) > MAX_NESTING_DEPTH:
                    raise ValueError(_NESTING_MESSAGE)
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start_count = open_collections.pop()
                anchor_sizes[anchor] = node_count - start_count


def read_text(path: Path) -> str:
    """Return a text file of at most `MAX_TEXT_BYTES`, in UTF-8, UTF-16 or UTF-32."""
    with _translate_errors(path, "text"), path.open("rb") as file:
        data = file.read(MAX_TEXT_BYTES + 1)
        if len(data) > MAX_TEXT_BYTES:
            raise ValueError(f"it is larger than {MAX_TEXT_BYTES:,} bytes")
        return data.decode(json.detect_encoding(data))


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects a duplicate key, of which PyYAML would silently keep the last value."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen_keys = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen_keys:
                raise ValueError(f"line {key.start_mark.line + 1}: duplicate key {key.value!r:.80}")
            seen_keys.add(key.value)
        return node


@contextmanager
def _translate_errors(name: Path | str, file_format: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from error
    except Exception as error:  # PyYAML's constructors also raise KeyError, AttributeError and more
        raise InputError(f"cannot read {name} as {file_format}: {_format_cause(error)}") from error


def _format_cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return _NESTING_MESSAGE
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        is_tab = (mark.buffer or "").startswith("\t", mark.pointer)
        problem = "a tab is not allowed here; use spaces" if is_tab else error.problem
        return f"line {mark.line + 1}, column {mark.column + 1}: {problem}"
    return " ".join(str(error).split())


def _check_nesting(document: Any) -> Any:
    """Return `document`, unless it is deep enough to overflow the stack of a recursive caller."""
    containers: list[Any] = [[document]]
    for _ in range(MAX_NESTING_DEPTH + 1):
        containers = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
            if isinstance(child, (dict, list, tuple))
        ]
        if not containers:
            return document
    raise ValueError(_NESTING_MESSAGE)
