"""Finds the files of ROS 1, sqlite3 and MCAP bags, single or split, and reads their messages."""

import re
import shlex
import textwrap
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PosixPath, PurePath
from typing import Any
from urllib.parse import quote

from humannet_ros.errors import InputError
from humannet_ros.io.bags.realsense import is_text_info_topic, parse_text_info
from humannet_ros.io.images.directories import IMAGE_SUFFIXES, list_files
from humannet_ros.messages.topic_selection import CAMERA_INFO_TYPE
from humannet_ros.parsing import check_yaml, load_yaml

BAG_SUFFIXES = (".bag", ".db3", ".mcap")
METADATA_FILE = "metadata.yaml"
_REPAIR_COMMANDS = {
    ".bag": "rosbag reindex {0}",
    ".active": "rosbag reindex {0}",
    # `.recover` yields nothing from a file that is shorter than its header states.
    ".db3": "sqlite3 {0} 'PRAGMA writable_schema=ON' .dump | sed s/^ROLLBACK/COMMIT/ | sqlite3 {1}",
    ".mcap": "mcap recover {0} -o {1}",
}
_MAX_CAUSE_LENGTH = 500  # characters of a library's error message that are quoted


def find_bag(path: Path) -> Path | None:
    """Return the bag that the existing `path` names, or None if it is another type of input."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_dir():
        if path.name == METADATA_FILE or path.suffix == ".zstd":
            return path.parent
        return path if path.suffix.lower() in _REPAIR_COMMANDS else None
    if (path / METADATA_FILE).exists():
        return path
    # A killed recorder writes no metadata, and a split ROS 1 bag never has any.
    if (path / "depth").is_dir() or (path / "color").is_dir() or list_files(path, IMAGE_SUFFIXES):
        return None
    return path if _list_storage_files(path) else None


def list_bag_files(path: Path) -> list[Path]:
    """List the files of the bag at `path`. A file in a rosbag2 directory implies all the others."""
    directory = path if path.is_dir() else path.parent
    if directory != path and not (directory / METADATA_FILE).exists():
        return [path]
    return [*_list_storage_files(directory), directory / METADATA_FILE]


def describe_repair(path: Path) -> str:
    """Return the remedy for a truncated recording, whose last file is the incomplete one."""
    files = list_files(path, _REPAIR_COMMANDS) if path.is_dir() else [path]
    if not files:
        return "If it is truncated, decompress its .zstd files, and name the last complete one"
    arguments = map(shlex.quote, (str(files[-1]), f"repaired_{files[-1].name}"))
    command = _REPAIR_COMMANDS[files[-1].suffix.lower()].format(*arguments)
    remedy = f"If it is truncated, repair it with `{command}` and read the result"
    if path.is_file() and path.with_name(METADATA_FILE).exists():
        return f"If its messages are compressed, name its directory. {remedy}"
    return remedy


class _BagPath(PosixPath):
    """Adapts a path to rosbags, which needs a lower-case suffix and puts the path into a URI."""

    @property
    def suffix(self) -> str:
        return "" if self.is_dir() else super().suffix.lower().replace(".active", ".bag")

    def __format__(self, _: str) -> str:
        return quote(bytes(self))


class BagReader:
    """An open bag. Every failure is an `InputError` that names the bag and a remedy.

    Opening a bag with file compression decompresses all of it, so reuse the reader.
    The RealSense SDK's text intrinsics are presented as CameraInfo messages.

    Attributes:
        topic_types: The message type of each topic that has messages.
        message_counts: The number of messages on each of those topics.
        duration: Seconds from the first message to the last; positive.
        close: Closes the files. Garbage collection also calls it.
    """

    def __init__(self, path: Path) -> None:
        from rosbags.highlevel import AnyReader  # slow to import, and only bags need it
        from rosbags.typesys import Stores, get_typestore

        self._path, parts = path, [path]
        if (path / METADATA_FILE).exists():
            _check_metadata(path / METADATA_FILE)
        elif path.is_dir():
            parts = _list_split_files(path)
        typestore = get_typestore(Stores.ROS2_HUMBLE)  # bags from before Iron embed no definitions
        with self._translate_errors():
            self._reader = AnyReader([*map(_BagPath, parts)], default_typestore=typestore)
            self._reader.open()
            self.close = weakref.finalize(self, self._reader.close)
            topics = {name: topic for name, topic in self._reader.topics.items() if topic.msgcount}
            self.topic_types = {name: topic.msgtype or "" for name, topic in topics.items()}
            self.message_counts = {name: topic.msgcount for name, topic in topics.items()}
            self.duration = max(self._reader.duration, 1) / 1e9
            self._text_info_topics = {
                name for name in topics if is_text_info_topic(name, self.topic_types[name])
            }
        self.topic_types |= dict.fromkeys(self._text_info_topics, CAMERA_INFO_TYPE)

    def read_messages(self, topics: Collection[str | None]) -> Iterator[tuple[str, float, Any]]:
        """Yield the topic, receive time in seconds and message of everything on `topics`."""
        reader = self._reader
        connections = [each for each in reader.connections if each.topic in topics]
        with self._translate_errors():
            for connection, receive_time_ns, data in reader.messages(connections):
                message: Any = reader.deserialize(data, connection.msgtype)
                if connection.topic in self._text_info_topics:
                    message = parse_text_info(message.data, receive_time_ns, connection.topic)
                yield connection.topic, receive_time_ns / 1e9, message

    def read_first_message(self, topic: str) -> Any:
        """Return the first message on `topic`, which must be in `topic_types`."""
        for _, _, message in self.read_messages([topic]):
            return message
        raise InputError(
            f"the messages listed on {topic} are missing. {describe_repair(self._path)}"
        )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # corruption also raises sqlite, lz4, zstd and struct errors
            cause = textwrap.shorten(str(error), _MAX_CAUSE_LENGTH).rstrip(".")
            raise InputError(
                f"cannot read the bag {self._path}: {cause}. {describe_repair(self._path)}"
            ) from error


def _check_metadata(path: Path) -> None:
    """Reject a metadata file on which rosbags, whose YAML loader has no limits, would hang."""
    if not path.is_file():
        raise InputError(f"{path} is not a regular file")
    document = load_yaml(path)
    try:
        metadata = document["rosbag2_bagfile_information"]
        names = [PurePath(name).name for name in metadata["relative_file_paths"]]
        topics = metadata["topics_with_message_count"]
        qos_profiles = [topic["topic_metadata"].get("offered_qos_profiles") for topic in topics]
        is_valid = all(int(topic["message_count"]) >= 0 for topic in topics)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        is_valid = False
    if not is_valid:
        raise InputError(
            f"{path} is not rosbag2 metadata: it needs rosbag2_bagfile_information with "
            "relative_file_paths and topics_with_message_count. Name a file of the bag instead"
        )
    for text in {profiles for profiles in qos_profiles if isinstance(profiles, str)}:
        check_yaml(text, f"offered_qos_profiles in {path}")  # up to version 8, embedded YAML
    if len(set(names)) < len(names):
        raise InputError(f"{path} lists a file more than once in relative_file_paths")
    for file in (path.parent / name for name in names):
        if file.exists() and not file.is_file():
            raise InputError(f"{path} lists {file}, which is not a regular file")


def _list_storage_files(directory: Path) -> list[Path]:
    return list_files(directory, (*_REPAIR_COMMANDS, ".zstd", ".db3-wal"))


def _list_split_files(directory: Path) -> list[Path]:
    """List the files of a bag without metadata. Raise if any is unreadable or of another bag."""
    files = list_files(directory, _REPAIR_COMMANDS)
    if any(file.with_suffix("") not in files for file in list_files(directory, [".zstd"])):
        raise InputError(
            f"{directory} has no {METADATA_FILE}, so decompress its .zstd files there first"
        )
    # A recorder numbers its files consecutively. The RealSense Viewer appends the time instead.
    matches = (re.search(r"_(\d+)\.\D", file.name) for file in files)
    indices = sorted(int(match[1]) for match in matches if match)
    first_index = min(indices, default=0)
    if len(files) > 1 and indices != list(range(first_index, first_index + len(files))):
        raise InputError(f"{directory} holds several bags; name one: {', '.join(map(str, files))}")
    return files
