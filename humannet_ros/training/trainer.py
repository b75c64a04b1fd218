"""The training loop: time-limited and resumable, on the CPU or CUDA, in one process or several."""

import io
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from humannet_ros.atomic import write_atomically
from humannet_ros.errors import ConfigError, WeightsError
from humannet_ros.inference.networks import create_network, load_network
from humannet_ros.inference.weights import (
    ASSETS_DIRECTORY,
    FORMAT_VERSION,
    find_weights,
    get_weights_path,
    migrate_format_1,
    write_weights,
)
from humannet_ros.models.weight_keys import migrate_keys
from humannet_ros.training.distributed import broadcast_value, get_rank, get_world_size, reduce_max
from humannet_ros.training.metrics_logger import MetricsLogger, TrainingProgress
from humannet_ros.training.optimizer import Optimizer, select_compute_dtype
from humannet_ros.training.recipes.registry import get_recipe
from humannet_ros.training.sample_dataset import SampleDataset
from humannet_ros.training.stop_request import StopRequest

_WARMUP_STEPS = 60
_DECAY_FRACTION = 0.7  # of the run, over which the learning rate falls linearly to 0
_SAVE_INTERVAL = 180  # seconds of training
_VALIDATION_BATCHES = 12


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    """The settings of one network's training run.

    Attributes:
        network_name: One of `inference.registry.TRAINED_NETWORKS`.
        output_directory: Receives weights, checkpoint and logs. A checkpoint there is resumed.
        minutes: Total training time, including the time recorded in a checkpoint.
        initial_weights: Weights directory for a new run; None initializes randomly.
        device: "cpu" or "cuda".
        threads: Number of torch CPU threads.
        workers: Number of data loader processes; 0 generates samples between steps.
        learning_rate: Peak learning rate.
        seed: Seed of the samples and of random initialization.
        tensorboard: Whether to write TensorBoard events.
    """

    network_name: str
    output_directory: Path
    minutes: float
    initial_weights: Path | None = ASSETS_DIRECTORY
    device: str = "cpu"
    threads: int = 1
    workers: int = 0
    learning_rate: float = 2e-3
    seed: int = 0
    tensorboard: bool = False


def enable_autocast(device: str) -> torch.autocast:
    """Return a context that computes in bfloat16 if `device` supports it natively."""
    enabled = select_compute_dtype(device) == torch.bfloat16
    return torch.autocast(device, torch.bfloat16, enabled=enabled, cache_enabled=False)


class _LossModule(nn.Module):
    """Runs a recipe's `compute_loss` as `forward`, which `DistributedDataParallel` requires."""

    def __init__(self, network: nn.Module, recipe: Any, device: str) -> None:
        super().__init__()
        self.network, self._recipe, self._device = network, recipe, device

    def forward(self, batch: dict[str, Tensor]) -> tuple[Tensor, dict[str, float]]:
        batch = {name: tensor.to(self._device) for name, tensor in batch.items()}
        with enable_autocast(self._device):
            loss, metrics = self._recipe.compute_loss(self.network, batch)
        return loss, {name: value.item() for name, value in {"loss": loss, **metrics}.items()}


class Trainer:
    """Trains one network, and saves and restores its state.

    Only rank 0 accesses the checkpoint and the logs, validates and measures time.

    Attributes:
        minutes: Training time so far.
        sample_count: Number of samples so far, over all ranks.
    """

    def __init__(self, config: TrainingConfig, source: Any, validation_source: Any) -> None:
        if config.device == "cuda" and not torch.cuda.is_available():
            raise ConfigError("device is cuda, but torch finds no CUDA device")
        torch.manual_seed(config.seed)
        torch.set_num_threads(config.threads)
        cv2.setNumThreads(1)
        self.config, self.source, self._validation_source = config, source, validation_source
        name, directory = config.network_name, config.output_directory
        self.checkpoint_path = directory / f"{name}.checkpoint"
        self._weights_path = get_weights_path(directory, name)
        self._recipe = get_recipe(name)
        self._is_rank_zero = get_rank() == 0

        self.network = self._create_initial_network().to(config.device)
        self.network.to(memory_format=torch.channels_last)
        self._loss_module = _LossModule(self.network, self._recipe, config.device)
        self.optimizer = Optimizer(self.network, self._recipe.OUTPUT_LAYERS)
        self.minutes, self.sample_count = 0.0, 0
        if self._is_rank_zero:
            if self.checkpoint_path.exists():
                self._resume_checkpoint()
            directory.mkdir(parents=True, exist_ok=True)
        if get_world_size() > 1:
            self._restore_state(broadcast_value(self._serialize_state()))

        tensorboard = config.tensorboard and self._is_rank_zero
        self._logger = MetricsLogger(directory, name, tensorboard=tensorboard)
        self._average_metrics: dict[str, float] = {}
        self._learning_rate, self._unsaved_seconds = 0.0, 0.0

    @classmethod
    def from_data_directory(cls, config: TrainingConfig, data_directory: Path) -> "Trainer":
        """Create a trainer whose sources are the two splits of `data_directory`."""
        load_source = get_recipe(config.network_name).load_source
        sources = (load_source(data_directory, split) for split in ("training", "validation"))
        return cls(config, *sources)

    @property
    def finished(self) -> bool:
        """Whether the training time has reached `config.minutes`."""
        return self.minutes >= self.config.minutes

    def train(
        self, stop: StopRequest | None = None, clock: Callable[[], float] = time.monotonic
    ) -> Iterator[TrainingProgress]:
        """Yield after every step until `finished` or `stop`; the state is saved in both cases."""
        if self.finished:  # the checkpoint's weights file may be missing or older
            self.save_state()
            return
        config, stop = self.config, stop or StopRequest()
        on_gpu = config.device == "cuda"
        # A GPU is much faster than the simulator, so it takes larger batches and reuses more.
        batch_size, reuse_count = self._recipe.BATCH_SIZE * (4 if on_gpu else 1), 8 if on_gpu else 3
        global_batch_size = batch_size * get_world_size()
        seed = config.seed, self.sample_count + get_rank()
        dataset = SampleDataset(
            config.network_name, self.source, config.output_directory, seed, reuse_count
        )
        loss_module: nn.Module = self._loss_module
        if get_world_size() > 1:
            loss_module = DistributedDataParallel(loss_module)

        with closing(dataset.generate_batches(batch_size, config.workers)) as batches:
            now = clock()
            while not self.finished:
                batch = stop.call_interruptible(lambda: next(batches))
                # All ranks must stop at the same step, whichever of them received the signal.
                if (signal_number := reduce_max(stop.signal_number)) or batch is None:
                    stop.signal_number = signal_number
                    self.save_state()
                    return
                if hasattr(self._recipe, "subsample_batch") and not on_gpu:
                    batch = self._recipe.subsample_batch(batch, self.minutes / config.minutes)
                self.prepare_step(global_batch_size)
                loss, metrics = loss_module(batch)
                self.optimizer.step(loss)
                previous, now = now, clock()
                yield self.record_step(now - previous, global_batch_size, metrics)

    def prepare_step(self, batch_size: int) -> None:
        """Set training mode and the learning rate, which warms up over steps of `batch_size`."""
        warmup = min((self.sample_count / batch_size + 1) / _WARMUP_STEPS, 1)
        remaining = max(1 - self.minutes / self.config.minutes, 0)
        decay = min(remaining / _DECAY_FRACTION, 1)
        self._learning_rate = self.config.learning_rate * warmup * decay
        self.optimizer.learning_rate.fill_(self._learning_rate)
        self.network.train()

    def record_step(
        self, seconds: float, sample_count: int, metrics: dict[str, float]
    ) -> TrainingProgress:
        """Count and log a step; save and validate every `_SAVE_INTERVAL` and at the end."""
        self._average_metrics = {
            name: 0.98 * self._average_metrics.get(name, value) + 0.02 * value
            for name, value in metrics.items()
        }
        was_finished = self.finished
        if not was_finished:
            self.minutes = broadcast_value(self.minutes + seconds / 60)
        self.sample_count += sample_count
        self._unsaved_seconds += seconds
        is_last_step = self.finished and not was_finished
        validation = {}
        if self._is_rank_zero and (is_last_step or self._unsaved_seconds >= _SAVE_INTERVAL):
            self.save_state()
            validation = self._run_validation()
        progress = TrainingProgress(
            self.minutes, self.sample_count, self._average_metrics, validation
        )
        self._logger.log_step(progress, self._learning_rate)
        return progress

    def save_state(self) -> None:
        """On rank 0, write the checkpoint and the weights. Each is replaced atomically.

        Raises:
            WeightsError: If a tensor is not finite in float16, the type of a weights file.
        """
        if not self._is_rank_zero:
            return
        name, tensors = self.config.network_name, self.network.state_dict()
        for key, tensor in tensors.items():
            if tensor.is_floating_point() and not tensor.half().isfinite().all():
                raise WeightsError(
                    f"training of {name} diverged ({key} is not finite) and was not saved; "
                    f"lower --rate from {self.config.learning_rate:g}"
                )
        arrays = {key: tensor.cpu().numpy() for key, tensor in tensors.items()}
        # The checkpoint is first, since weights without one are never overwritten.
        write_atomically(self.checkpoint_path, self._serialize_state())
        write_weights(self._weights_path, name, arrays)
        self._unsaved_seconds = 0.0

    def _create_initial_network(self) -> Any:
        name, initial_weights = self.config.network_name, self.config.initial_weights
        if not self._is_rank_zero:  # receives the state of rank 0
            return create_network(name)
        if not self.checkpoint_path.exists():
            if self._weights_path.exists():
                raise ConfigError(
                    f"{self._weights_path} has no checkpoint, and training would overwrite it; "
                    f"choose another --output, with --weights {self.config.output_directory}"
                )
            if initial_weights:
                return load_network(find_weights(initial_weights, name), name)
        network = create_network(name)
        if hasattr(self._recipe, "initialize_network"):
            self._recipe.initialize_network(network, self.source)
        return network

    def _serialize_state(self) -> bytes:
        """Return a checkpoint as bytes: `torch.save` to a full disk raises no `OSError`."""
        state = {
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "minutes": self.minutes,
            "samples": self.sample_count,
            "format": FORMAT_VERSION,
        }
        buffer = io.BytesIO()
        torch.save(state, buffer)
        return buffer.getvalue()

    def _restore_state(self, checkpoint: bytes) -> None:
        state = torch.load(io.BytesIO(checkpoint), self.config.device, weights_only=True)
        tensors = state["network"] if "format" in state else migrate_format_1(state["network"])
        self.network.load_state_dict(migrate_keys(self.config.network_name, tensors))
        self.optimizer.load_state_dict(state["optimizer"])
        self.minutes, self.sample_count = state["minutes"], state["samples"]

    def _resume_checkpoint(self) -> None:
        try:
            self._restore_state(self.checkpoint_path.read_bytes())
        except (
            pickle.UnpicklingError,
            EOFError,
            KeyError,
            OSError,
            RuntimeError,
            ValueError,
        ) as error:
            raise WeightsError(f"cannot resume from {self.checkpoint_path}: {error}") from error

    @cached_property
    def _validation_batches(self) -> list[dict[str, Tensor]]:
        name, directory = self.config.network_name, self.config.output_directory
        dataset = SampleDataset(name, self._validation_source, directory, seed=(0,), reuse_count=1)
        return list(islice(dataset.generate_batches(self._recipe.BATCH_SIZE), _VALIDATION_BATCHES))

    def _run_validation(self) -> dict[str, float]:
        """Return the mean metrics over a fixed set of validation batches."""
        self.network.eval()
        with torch.no_grad():
            results = [self._loss_module(batch)[1] for batch in self._validation_batches]
        return {name: sum(result[name] for result in results) / len(results) for name in results[0]}
