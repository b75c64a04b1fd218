"""Bags of each storage format: complete, split, compressed, truncated and with bad metadata."""

import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import replace

import numpy as np
import pytest
import yaml
from rosbags.convert import convert

from humannet_ros.errors import InputError
from humannet_ros.io.bags.writer import write_bag
from humannet_ros.io.sources import open_source

ALIAS_BOMB = "a0: &a0 {k: 1}\n" + "".join(
    f"a{level + 1}: &a{level + 1} {{<<: [{', '.join([f'*a{level}'] * 9)}]}}\n"
    for level in range(12)
)


def assert_bag_equals(path, frames):
    source = open_source(path)
    assert len(source) == len(frames)
    assert source.rate == pytest.approx(4.0)
    for actual, expected in zip(source, frames, strict=True):
        assert vars(actual) | {"depth": None} == vars(expected) | {"depth": None}
        assert actual.depth.dtype == expected.depth.dtype
        np.testing.assert_array_equal(actual.depth, expected.depth)


def convert_bag(bag, path, storage="mcap", compression=None, compression_mode="file"):
    convert([bag], path, storage, 8, compression, compression_mode, None, None, (), (), (), ())
    return path


@pytest.mark.parametrize("file_name", ["", "metadata.yaml", "bag.mcap"])
def test_written_bag_round_trips(bag, frames, file_name):
    assert_bag_equals(bag / file_name, frames)


@pytest.mark.parametrize(
    ("name", "storage", "file_name"),
    [("a.bag", "mcap", "a.bag"), ("a", "sqlite3", "a/a.db3"), ("a", "mcap", "a/a.mcap")],
)
def test_each_format_is_read_with_any_suffix_case(bag, frames, tmp_path, name, storage, file_name):
    assert_bag_equals(convert_bag(bag, tmp_path / name, storage), frames)
    file = tmp_path / file_name
    assert_bag_equals(file.rename(tmp_path / file.name.upper()), frames)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.bag", ("mcap", "bz2")),
        ("a.bag", ("mcap", "lz4")),
        ("a", ("sqlite3", "zstd", "file")),
        ("a", ("sqlite3", "zstd", "message")),
    ],
)
def test_compressed_bags_are_read(bag, frames, tmp_path, name, options):
    assert_bag_equals(convert_bag(bag, tmp_path / name, *options), frames)


@pytest.mark.parametrize("suffix", [".bag", ".db3", ".mcap"])
def test_split_bag_is_read_without_metadata(frames, tmp_path, suffix):
    (tmp_path / "split").mkdir()
    for index, part in enumerate((frames[:1], frames[1:])):
        write_bag(tmp_path / f"{index}", part)
        name = f"run_{index}.bag" if suffix == ".bag" else f"run_{index}"
        storage = "mcap" if suffix == ".mcap" else "sqlite3"
        convert_bag(tmp_path / f"{index}", tmp_path / name, storage)
        file = next(tmp_path.rglob(f"run_{index}{suffix}"))
        file = file.rename(tmp_path / "split" / file.name)
    assert_bag_equals(tmp_path / "split", frames)
    for stem in ("another", "20240501_130500"):  # the RealSense Viewer's names end in the time
        file = file.rename(file.with_stem(stem))
        with pytest.raises(InputError, match="several bags; name one"):
            open_source(tmp_path / "split")


def test_compressed_files_without_metadata_are_not_skipped(bag, frames):
    (bag / "metadata.yaml").unlink()
    (bag / "earlier.mcap.zstd").touch()
    with pytest.raises(InputError, match=r"decompress its \.zstd files"):
        open_source(bag)
    (bag / "earlier.mcap.zstd").rename(bag / "bag.mcap.zstd")
    assert_bag_equals(bag, frames)


def test_error_for_a_file_of_compressed_messages_suggests_its_directory(bag, tmp_path):
    path = convert_bag(bag, tmp_path / "a", "sqlite3", "zstd", "message")
    with pytest.raises(InputError, match="name its directory"):
        open_source(path / "a.db3")


@pytest.mark.parametrize("name", ["run.bag", "run #2", "at 50%25?"])
def test_directory_name_may_hold_any_character(bag, frames, tmp_path, name):
    assert_bag_equals(convert_bag(bag, tmp_path / "a", "sqlite3").rename(tmp_path / name), frames)


def test_compressed_file_is_decompressed_once_and_then_deleted(bag, tmp_path, monkeypatch):
    path = convert_bag(bag, tmp_path / "a", "sqlite3", "zstd")
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    source = open_source(path)
    (decompressed,) = tmp_path.rglob("a.db3")
    assert [list(tmp_path.rglob("a.db3")) for _ in source] == [[decompressed]] * 3
    assert not list(tmp_path.rglob("a.db3"))


@pytest.mark.parametrize("name", ["x.bag", "x.db3", "x.mcap"])
@pytest.mark.parametrize("length", [0, 5000])
def test_error_names_a_corrupt_bag(bag, tmp_path, name, length):
    (tmp_path / name).write_bytes((bag / "bag.mcap").read_bytes()[:length])
    with pytest.raises(InputError, match=f"cannot read the bag .*{name}"):
        list(open_source(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "storage", "remedy"),
    [
        ("a.bag", "mcap", "rosbag reindex"),
        ("a", "sqlite3", ".dump"),
        ("a", "mcap", "mcap recover"),
    ],
)
def test_truncated_bag_is_rejected_with_a_repair_command(bag, tmp_path, name, storage, remedy):
    path = convert_bag(bag, tmp_path / name, storage)
    file = next(path.glob("a.*")) if path.is_dir() else path
    file.write_bytes(file.read_bytes()[:300_000])
    with pytest.raises(InputError, match=remedy):
        list(open_source(path))


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 command")
def test_repair_command_recovers_a_truncated_database(frames, tmp_path):
    frames = [replace(frames[0], name=f"{i:06d}", stamp=10 + i / 4) for i in range(20)]
    write_bag(tmp_path / "bag", frames)
    path = convert_bag(tmp_path / "bag", tmp_path / "my bag", "sqlite3")
    file = path / "my bag.db3"
    file.write_bytes(file.read_bytes()[:2_000_000])
    with pytest.raises(InputError) as raised:
        list(open_source(path))
    subprocess.run(str(raised.value).split("`")[1], shell=True, check=True, cwd=tmp_path)
    repaired = list(open_source(tmp_path / "repaired_my bag.db3"))
    assert [frame.stamp for frame in repaired[:8]] == [frame.stamp for frame in frames[:8]]
    np.testing.assert_array_equal(repaired[-1].depth, frames[0].depth)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ALIAS_BOMB, "aliases expand"),
        ("[" * 100_000, "nested"),
        ("a:\n\tb: 1\n", "tab"),
        ("#" * 5_000_000, "larger than"),
        ("", "not rosbag2 metadata"),
        ("rosbag2_bagfile_information: [1]", "not rosbag2 metadata"),
    ],
    ids=["aliases", "nesting", "tab", "size", "empty", "structure"],
)
def test_malformed_metadata_is_rejected_quickly(bag, text, cause):
    (bag / "metadata.yaml").write_text(text)
    start = time.process_time()
    with pytest.raises(InputError, match=rf"metadata\.yaml.*{cause}"):
        open_source(bag)
    assert time.process_time() - start < 3


@pytest.mark.parametrize(
    ("file_names", "qos_profiles", "cause"),
    [
        (["bag.mcap"], ALIAS_BOMB, "offered_qos_profiles.*aliases expand"),
        (["bag.mcap"] * 2, "", "more than once"),
        (["fifo"], "", "not a regular file"),
    ],
    ids=["embedded_yaml", "repeated_file", "fifo"],
)
def test_metadata_with_unsafe_values_is_rejected(bag, file_names, qos_profiles, cause):
    os.mkfifo(bag / "fifo")
    document = yaml.safe_load((bag / "metadata.yaml").read_text())
    (metadata,) = document.values()
    metadata["relative_file_paths"] = file_names
    topic = metadata["topics_with_message_count"][0]["topic_metadata"]
    topic["offered_qos_profiles"] = qos_profiles
    (bag / "metadata.yaml").write_text(yaml.safe_dump(document))
    with pytest.raises(InputError, match=cause):
        open_source(bag)
