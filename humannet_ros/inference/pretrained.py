"""The third-party models of the color estimator: their location, checksums and download."""

import hashlib
import logging
import os
import shlex
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from humannet_ros.cache import get_cache_directory
from humannet_ros.errors import WeightsError
from humannet_ros.inference import model_sources

RETRY_DELAYS = (0.5, 2.0)
"""Seconds before the second and the third download attempt."""


@dataclass(frozen=True)
class PretrainedModel:
    """A third-party model file.

    Attributes:
        file_name: Its name in the models directory.
        description: Its name, origin and size, for messages.
        sha256: The expected checksum.
        fetch: Downloads it into an empty directory and returns its path.
        mirror_setting: The environment variable that selects a mirror of its registry.
    """

    file_name: str
    description: str
    sha256: str
    fetch: Callable[[Path], Path]
    mirror_setting: str = ""


PRETRAINED_MODELS = {
    "blazepose": PretrainedModel(
        "pose_landmark_full.tflite",
        "BlazePose, from Google's mediapipe 0.10.21 wheel (36 MB)",
        "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
        model_sources.fetch_blazepose,
        "PIP_INDEX_URL",
    ),
    "blazepose_heavy": PretrainedModel(
        "pose_landmark_heavy.tflite",
        "BlazePose heavy, from Google's @mediapipe/pose 0.5 on npm (41 MB)",
        "59e42d71bcd44cbdbabc419f0ff76686595fd265419566bd4009ef703ea8e1fe",
        model_sources.fetch_blazepose_heavy,
        "NPM_CONFIG_REGISTRY",
    ),
    "detr": PretrainedModel(
        "detr-resnet-50.safetensors",
        "DETR, from facebook/detr-resnet-50 on Hugging Face (167 MB)",
        "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
        model_sources.fetch_detr,
        "HF_ENDPOINT",
    ),
}


def get_models_directory(models: str) -> Path:
    """Return the directory that `Config.models` names; empty selects the cache."""
    # Path.expanduser would raise for an unknown user.
    return Path(os.path.expanduser(models)) if models else get_cache_directory() / "models"  # noqa: PTH111


def list_missing_models(models: str) -> list[str]:
    """Return the keys of `PRETRAINED_MODELS` that have no file in the `models` directory."""
    directory = get_models_directory(models)
    return [
        name
        for name, model in PRETRAINED_MODELS.items()
        if not (directory / model.file_name).is_file()
    ]


def format_missing_models_message(models: str) -> str:
    """Return the error message for missing models, with the command that downloads them."""
    option = f" --models {shlex.quote(models)}" if models else ""
    return (
        f"the color models are not in {get_models_directory(models)}; "
        f"get them with `humannet download{option}`"
    )


def find_model(name: str, models: str) -> Path:
    """Return the path of pretrained model `name` after verifying its checksum. Never downloads."""
    if name in list_missing_models(models):
        raise WeightsError(format_missing_models_message(models))
    path = get_models_directory(models) / PRETRAINED_MODELS[name].file_name
    if _compute_sha256(path) != PRETRAINED_MODELS[name].sha256:
        raise WeightsError(f"{path} is corrupt; run `humannet download` to replace it")
    return path


def download_model(name: str, models: str) -> None:
    """Download pretrained model `name` with retries, showing progress on stderr."""
    model, directory = PRETRAINED_MODELS[name], get_models_directory(models)
    for retry_delay in (*RETRY_DELAYS, None):
        try:
            _fetch_and_verify(model, directory)
        except Exception as error:  # the clients have no common exception type
            message = f"cannot download {model.description} into {directory}: {error}"
            if retry_delay is None:
                hint = f"HTTPS_PROXY selects a proxy, and {model.mirror_setting} a mirror"
                raise WeightsError(f"{message} ({hint})") from error
            logging.getLogger(__name__).warning("Retrying in %g s: %s", retry_delay, message)
            time.sleep(retry_delay)
        else:
            return


def _fetch_and_verify(model: PretrainedModel, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as staging_directory:
        path = model.fetch(Path(staging_directory))
        if (checksum := _compute_sha256(path)) != model.sha256:
            raise ValueError(f"its SHA-256 is {checksum}, but {model.sha256} is expected")
        path.replace(directory / model.file_name)


def _compute_sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
