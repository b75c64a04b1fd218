"""Logs a run's metrics as JSON lines and as TensorBoard events."""

import io
import json
import os
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from humannet_ros.atomic import name_write_errors
from humannet_ros.extras import import_extra

_STEPS_PER_EVENT = 20


@dataclass(frozen=True)
class TrainingProgress:
    """The state after a step. The field names are the keys of the JSONL log.

    Attributes:
        minutes: Training time so far, including resumed runs.
        samples: Number of samples so far.
        training: Moving averages of the training metrics.
        validation: Validation metrics; empty unless the step saved a checkpoint.
    """

    minutes: float
    samples: int
    training: dict[str, float]
    validation: dict[str, float]


def _append_record(path: Path, record: bytes) -> None:
    """Append `record` to `path` completely or not at all."""
    with name_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        previous_size = path.stat().st_size
        try:
            with path.open("ab") as file:
                file.write(record)
        except OSError:
            os.truncate(path, previous_size)
            raise


class _EventWriter:
    """A synchronous TensorBoard writer. `SummaryWriter` fails in a thread when a disk is full."""

    def __init__(self, directory: Path) -> None:
        purpose = "TensorBoard logging (disable it with --no-tensorboard)"
        self._events = import_extra("tensorboard.compat.proto.event_pb2", purpose)
        self._records = import_extra("tensorboard.summary.writer.record_writer", purpose)
        self._path = directory / f"events.out.tfevents.{int(time.time())}.{os.getpid()}"
        self._write_event(file_version="brain.Event:2")

    def write_scalars(self, step: int, scalars: dict[str, float]) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        self._write_event(step=step, summary={"value": values})

    def _write_event(self, **fields: Any) -> None:
        event, record = self._events.Event(wall_time=time.time(), **fields), io.BytesIO()
        self._records.RecordWriter(record).write(event.SerializeToString())
        _append_record(self._path, record.getvalue())


class MetricsLogger:
    """Appends to the logs of network `network_name` in `output_directory`."""

    def __init__(self, output_directory: Path, network_name: str, *, tensorboard: bool) -> None:
        self._jsonl_path = output_directory / f"{network_name}.jsonl"
        event_directory = output_directory / "tensorboard" / network_name
        self._event_writer = _EventWriter(event_directory) if tensorboard else None
        self._step_count = 0

    def log_step(self, progress: TrainingProgress, learning_rate: float) -> None:
        """Log every validation, and to TensorBoard also every 20th training step."""
        if progress.validation:
            _append_record(self._jsonl_path, f"{json.dumps(asdict(progress))}\n".encode())
        if self._event_writer and (progress.validation or self._step_count % _STEPS_PER_EVENT == 0):
            scalars = {"rate": learning_rate}
            scalars |= {f"training/{name}": value for name, value in progress.training.items()}
            scalars |= {f"validation/{name}": value for name, value in progress.validation.items()}
            self._event_writer.write_scalars(progress.samples, scalars)
        self._step_count += 1
