"""Worker processes that simulate scenes. Chunks use shared memory, since a pipe is too slow."""

import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import parent_process
from queue import Empty
from typing import Any

import numpy as np
import torch
from torch import multiprocessing

from humannet_ros.errors import HumanNetError
from humannet_ros.synthetic.scenes.furniture import MeshLibrary
from humannet_ros.synthetic.simulator import Simulator
from humannet_ros.training.gpu_trainer.scene_buffer import SceneTensors, generate_chunk

_CHUNKS_PER_MESH_LIBRARY = 400  # new furniture after this many chunks prevents overfitting
_SLOTS_PER_WORKER = 3


def _run_worker(
    simulator: Simulator,
    seed: tuple[int, ...],
    slots: SceneTensors,
    free_slots: Any,
    full_slots: Any,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    os.nice(5)  # the process that feeds the GPU has priority
    rng, chunk_count, parent = np.random.default_rng(seed), 0, parent_process()
    while parent and parent.is_alive():
        with suppress(Empty):
            slot = free_slots.get(timeout=1)
            if chunk_count % _CHUNKS_PER_MESH_LIBRARY == 0:
                simulator.mesh_library = MeshLibrary(rng)
            for name, array in generate_chunk(rng, simulator).items():
                slots[name][slot].numpy()[:] = array
            full_slots.put(slot)
            chunk_count += 1


class SceneProducer:
    """Generates chunks until it is closed. With `worker_count` 0, each poll generates one."""

    def __init__(self, simulator: Simulator, seed: tuple[int, ...], worker_count: int) -> None:
        self._simulator, self._rng = simulator, np.random.default_rng(seed)
        self.first_chunk = self._generate_chunk()
        self._slot_count = _SLOTS_PER_WORKER * worker_count
        self._slots = {
            name: tensor.new_empty(self._slot_count, *tensor.shape).share_memory_()
            for name, tensor in self.first_chunk.items()
        }
        self._free_slots: Any = multiprocessing.Queue()
        self._full_slots: Any = multiprocessing.SimpleQueue()
        shared = self._slots, self._free_slots, self._full_slots
        self._workers = [
            multiprocessing.Process(
                target=_run_worker, args=(simulator, (*seed, index + 1), *shared), daemon=True
            )
            for index in range(worker_count)
        ]
        for worker in self._workers:
            worker.start()
        for slot in range(self._slot_count):
            self._free_slots.put(slot)

    def _generate_chunk(self) -> SceneTensors:
        chunk = generate_chunk(self._rng, self._simulator)
        return {name: torch.from_numpy(array) for name, array in chunk.items()}

    def poll_chunks(self) -> Iterator[SceneTensors]:
        """Yield the completed chunks. Each is valid until the iterator advances."""
        if not self._workers:
            yield self._generate_chunk()
        for worker in self._workers:
            if not worker.is_alive():
                raise HumanNetError(
                    f"a simulation worker exited with code {worker.exitcode}; "
                    "if memory ran out, lower --workers"
                )
        for _ in range(self._slot_count):
            if self._full_slots.empty():
                return
            slot = self._full_slots.get()
            yield {name: tensor[slot] for name, tensor in self._slots.items()}
            self._free_slots.put(slot)

    def close(self) -> None:
        """Kill the workers. A forked worker inherits the parent's SIGTERM handler."""
        for worker in self._workers:
            worker.kill()
            worker.join()
