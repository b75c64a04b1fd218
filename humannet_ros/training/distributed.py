"""Process group helpers for `torchrun`. Without it, the rank is 0 and the world size is 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import distributed

from humannet_ros.errors import ConfigError

Value = TypeVar("Value")


@contextmanager
def join_process_group(device: str) -> Iterator[None]:
    """Join the process group and select this rank's GPU, if `torchrun` started this process."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if device == "cuda":
        local_rank, device_count = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
        if local_rank >= device_count:
            raise ConfigError(
                f"local rank {local_rank} needs its own CUDA device, but torch finds {device_count}"
            )
        torch.cuda.set_device(local_rank)
    distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def get_rank() -> int:
    """Return this process's rank."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def get_world_size() -> int:
    """Return the number of processes."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def broadcast_value(value: Value) -> Value:
    """Return the `value` of rank 0. Every rank must call this."""
    values = [value]
    if get_world_size() > 1:
        distributed.broadcast_object_list(values)
    return values[0]


def reduce_max(value: int) -> int:
    """Return the maximum of `value` over all ranks. Every rank must call this."""
    values: list[Any] = [value] * get_world_size()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return max(values)
