"""The joint training loop. One step trains both networks, and is replayed as a CUDA graph."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing

import torch
from torch import Tensor

from humannet_ros.inference.cuda_graphs import capture_graph
from humannet_ros.training.gpu_trainer.box_sampling import sample_boxes
from humannet_ros.training.gpu_trainer.crop_batch import CropBatchBuilder
from humannet_ros.training.gpu_trainer.frame_batch import CropAugmentation, build_frame_batch
from humannet_ros.training.gpu_trainer.scene_buffer import SceneBuffer
from humannet_ros.training.gpu_trainer.scene_producer import SceneProducer
from humannet_ros.training.metrics_logger import TrainingProgress
from humannet_ros.training.recipes import clipping, reconstruction
from humannet_ros.training.stop_request import StopRequest
from humannet_ros.training.trainer import Trainer, enable_autocast

_BATCH_SIZES = 192, 576  # frames, crops
_STEPS_PER_REPORT = 16
_MIN_CHUNKS = 100  # before the first step; a network overfits to fewer within seconds
_BUFFER_MEMORY_FRACTION = 0.6  # of free GPU memory
_CPU_BUFFER_BYTES = 2**26
_StepFunction = Callable[[], tuple[dict[str, Tensor], dict[str, Tensor]]]


def _build_step(
    clipping_trainer: Trainer, reconstruction_trainer: Trainer, buffer: SceneBuffer
) -> _StepFunction:
    """Return a function that steps both optimizers and returns the metrics of each network."""
    device, (frame_count, crop_count) = clipping_trainer.config.device, _BATCH_SIZES
    build_crops = CropBatchBuilder(buffer, reconstruction_trainer.source.bank, device)
    device_module = torch.get_device_module(device)
    side_stream = device_module.Stream()
    compile_function = torch.compile(disable=device != "cuda")
    predict_votes = compile_function(clipping_trainer.network.predict_votes)
    compute_vote_loss = compile_function(clipping.compute_vote_loss)
    compute_crop_loss = compile_function(reconstruction.compute_crop_loss)

    def run_step() -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        scenes = buffer.sample_scenes(frame_count)
        augmentation = CropAugmentation.sample_random(frame_count, device)
        frames = build_frame_batch(buffer, scenes, augmentation)
        with enable_autocast(device):
            votes = predict_votes(frames["depth"], frames["intrinsics"])
            vote_loss, vote_metrics = compute_vote_loss(clipping_trainer.network, votes, frames)
        with torch.no_grad():
            outputs = votes.to_tensor(), votes.up, frames["instance_map"], augmentation.axis_scales
            boxes = sample_boxes(scenes, *outputs, crop_count)
        point_indices = reconstruction.sample_point_indices(device)
        mirrored = torch.rand(crop_count, device=device) < 0.5
        crops = build_crops(scenes, boxes, mirrored, point_indices)
        # The optimizer kernels are too small to fill the GPU, so the networks use two streams.
        side_stream.wait_stream(device_module.current_stream())
        with device_module.stream(side_stream):
            with enable_autocast(device):
                crop_loss, crop_metrics = compute_crop_loss(
                    reconstruction_trainer.network, crops, point_indices
                )
            reconstruction_trainer.optimizer.step(crop_loss)
        clipping_trainer.optimizer.step(vote_loss)
        device_module.current_stream().wait_stream(side_stream)
        return {"loss": vote_loss, **vote_metrics}, {"loss": crop_loss, **crop_metrics}

    return run_step


def _prepare_training(
    trainers: tuple[Trainer, Trainer], producer: SceneProducer
) -> tuple[SceneBuffer, _StepFunction]:
    """Allocate the scene buffer, capture the step, and wait for `_MIN_CHUNKS` chunks."""
    device, buffer_bytes = trainers[0].config.device, _CPU_BUFFER_BYTES
    if device == "cuda":
        torch.backends.cudnn.benchmark = True
        buffer_bytes = int(_BUFFER_MEMORY_FRACTION * torch.cuda.mem_get_info()[0])
    buffer = SceneBuffer(producer.first_chunk, buffer_bytes, device)
    for trainer in trainers:
        trainer.network.train()
    run_step = capture_graph(_build_step(*trainers, buffer), device)
    while buffer.added_count < _MIN_CHUNKS:
        buffer.add_chunks(producer.poll_chunks())
        time.sleep(0.01)
    return buffer, run_step


def train_jointly(
    clipping_trainer: Trainer,
    reconstruction_trainer: Trainer,
    stop: StopRequest | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> Iterator[list[TrainingProgress]]:
    """Yield the progress of both networks until both finish or `stop`, and save their states.

    Elapsed time is divided in proportion to each `config.minutes`, so that either checkpoint can
    also be resumed by `Trainer.train`.
    """
    trainers, stop = (clipping_trainer, reconstruction_trainer), stop or StopRequest()
    if not all(trainer.finished for trainer in trainers):
        config = reconstruction_trainer.config
        seed = config.seed, reconstruction_trainer.sample_count
        with closing(
            SceneProducer(reconstruction_trainer.source, seed, config.workers)
        ) as producer:
            prepared = stop.call_interruptible(lambda: _prepare_training(trainers, producer))
            if prepared is None:  # nothing is trained yet, and the warmup step may be incomplete
                return
            yield from _run_steps(trainers, producer, *prepared, stop, clock)
    for trainer in trainers:
        trainer.save_state()


def _run_steps(
    trainers: tuple[Trainer, Trainer],
    producer: SceneProducer,
    buffer: SceneBuffer,
    run_step: _StepFunction,
    stop: StopRequest,
    clock: Callable[[], float],
) -> Iterator[list[TrainingProgress]]:
    total_minutes, now = sum(trainer.config.minutes for trainer in trainers), clock()
    while not (stop.signal_number or all(trainer.finished for trainer in trainers)):
        for trainer, batch_size in zip(trainers, _BATCH_SIZES, strict=True):
            trainer.prepare_step(batch_size * _STEPS_PER_REPORT // 4)
        for _ in range(_STEPS_PER_REPORT):
            step_metrics = run_step()
        stop.call_interruptible(lambda: buffer.add_chunks(producer.poll_chunks()))
        # Reading the metrics waits for the GPU, so it must precede the clock.
        values = [{name: value.item() for name, value in m.items()} for m in step_metrics]
        previous, now = now, clock()
        yield [
            trainer.record_step(
                (now - previous) / total_minutes * trainer.config.minutes,
                batch_size * _STEPS_PER_REPORT,
                metrics,
            )
            for trainer, batch_size, metrics in zip(trainers, _BATCH_SIZES, values, strict=True)
        ]
