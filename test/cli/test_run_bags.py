"""`humannet run` on long bags: interruption, corruption midway, and memory use."""

import json
import signal
import tracemalloc
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from humannet_ros.io.bags.reader import BagReader
from humannet_ros.io.bags.writer import write_bag
from humannet_ros.structures.frame import Frame

ODOM_FROM_CAMERA = np.array([[0, 0, 1, 5], [-1, 0, 0, 0], [0, -1, 0, 1.2], [0, 0, 0, 1.0]])


@pytest.fixture
def make_bag(tmp_path, camera):
    def write_frames(frame_count):
        depth, path = np.full((240, 320), 2001, np.uint16), tmp_path / f"input{frame_count}"
        stamps = 50 + np.arange(frame_count) / 30
        write_bag(path, (Frame("", t, depth, camera, "optical", ODOM_FROM_CAMERA) for t in stamps))
        return path

    return write_frames


def count_person_arrays(path):
    return len(list(BagReader(Path(path)).read_messages(["/humannet/people"])))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_interrupted_run_leaves_valid_outputs(humannet, make_bag, pipeline, signal_number, request):
    previous_handler = signal.signal(signal_number, signal.SIG_DFL)
    request.addfinalizer(partial(signal.signal, signal_number, previous_handler))
    perceive_frame = pipeline.perceive_frame

    def interrupt_third_frame(frame):
        if len(pipeline.calls) == 2:
            signal.raise_signal(signal_number)
        return perceive_frame(frame)

    pipeline.perceive_frame = interrupt_third_frame
    result = humannet("run", make_bag(20), "--jsonl", "a.jsonl", "--bag", "out", "--video", "a.mp4")
    assert (result.status, signal.getsignal(signal_number)) == (128 + signal_number, signal.SIG_DFL)
    assert len([*map(json.loads, Path("a.jsonl").read_text().splitlines())]) == 3
    assert count_person_arrays("out") == 3
    assert cv2.VideoCapture("a.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 3


def test_corruption_midway_ends_the_run_with_a_remedy_and_valid_outputs(humannet, make_bag):
    (file,) = make_bag(70).glob("*.mcap")
    data = file.read_bytes()
    offset = data.rindex(b"\x28\xb5\x2f\xfd", 0, len(data) * 2 // 3)  # the start of a zstd frame
    file.write_bytes(data[:offset] + bytes(8) + data[offset + 8 :])
    result = humannet("run", file.parent, "--bag", "out")
    assert result.status == 1
    assert "mcap recover" in result.err
    assert 20 < count_person_arrays("out") < 60


def test_memory_use_does_not_grow_with_the_bag_length(humannet, make_bag, pipeline):
    perceive_frame = pipeline.perceive_frame
    pipeline.perceive_frame = lambda frame: (perceive_frame(frame), pipeline.calls.clear())[0]

    def measure_peak_size(bag):
        tracemalloc.start()
        status = humannet("run", bag, "--jsonl", "a.jsonl", "--bag", f"{bag}-out").status
        peak_size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert status == 0
        return peak_size

    short_bag, long_bag = make_bag(25), make_bag(150)  # the second holds 23 MB of depth
    long_peak_size = measure_peak_size(long_bag)
    assert long_peak_size - measure_peak_size(short_bag) < 4e6
