"""`humannet download`: download the pretrained models of the color estimator."""

from collections.abc import Iterable

from humannet_ros.cli.config_options import add_config_options
from humannet_ros.cli.terminal import print_message
from humannet_ros.config import Config
from humannet_ros.errors import WeightsError
from humannet_ros.inference import pretrained


@add_config_options("models")
def download(config: Config) -> None:
    """Download the third-party models for color images, and verify their checksums."""
    names = [name for name in pretrained.PRETRAINED_MODELS if not _is_valid(name, config.models)]
    _download_models(names, config.models)
    print_message(f"The color models are in {pretrained.get_models_directory(config.models)}.")


def download_missing_models(models: str) -> None:
    """Download the models that are not in the directory named by `models`."""
    _download_models(pretrained.list_missing_models(models), models)


def _is_valid(name: str, models: str) -> bool:
    try:
        pretrained.find_model(name, models)
    except WeightsError:  # missing or corrupt
        return False
    return True


def _download_models(names: Iterable[str], models: str) -> None:
    """Attempt every download, then raise one `WeightsError` that lists the failures."""
    directory, failures = pretrained.get_models_directory(models), []
    for name in names:
        description = pretrained.PRETRAINED_MODELS[name].description
        print_message(f"Downloading {description} into {directory}, for color images.")
        try:
            pretrained.download_model(name, models)
        except WeightsError as error:
            failures.append(str(error))
    if failures:
        raise WeightsError("; ".join(failures))
