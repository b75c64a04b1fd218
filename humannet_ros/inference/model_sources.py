"""Clients for PyPI, npm and Hugging Face. Each follows its registry's proxy and mirror settings.

Every `fetch_*` function downloads one model into an empty directory and returns its path.
"""

import os
import subprocess
import sys
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener, getproxies

_NPM_REGISTRY = "https://registry.npmjs.org"
_NPM_ARCHIVE_BYTES = 40_985_403
_NPM_TIMEOUT = 60  # seconds
_HUB_MAX_ETAG_TIMEOUT = 300  # seconds


def fetch_blazepose(directory: Path) -> Path:
    """Extract BlazePose full from the mediapipe wheel, which pip downloads."""
    command = [sys.executable, "-m", "pip", "download", "mediapipe==0.10.21", "--no-deps"]
    # Only a data file is read, so the x86-64 wheel serves every platform.
    command += ["--only-binary=:all:", "--platform=manylinux_2_28_x86_64", "--python-version=3.11"]
    command += ["--disable-pip-version-check", "--no-input", "--retries=0"]  # the caller retries
    if status := subprocess.call([*command, "--dest", directory], stdout=2):
        raise ConnectionError(f"`pip download mediapipe` exited with status {status}")
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as archive:
        member = "mediapipe/modules/pose_landmark/pose_landmark_full.tflite"
        return Path(archive.extract(member, directory))


def fetch_blazepose_heavy(directory: Path) -> Path:
    """Extract BlazePose heavy from its npm archive, without npm, which few robots have."""
    from rich.console import Console
    from rich.progress import wrap_file

    settings, proxies = _read_npm_settings(), getproxies()
    registry = settings.get("@mediapipe:registry") or settings.get("registry") or _NPM_REGISTRY
    url = f"{registry.rstrip('/')}/@mediapipe/pose/-/pose-0.5.1675469404.tgz"
    if proxy := settings.get("https-proxy") or settings.get("proxy"):
        proxies |= {"http": proxy, "https": proxy}
    path = directory / "pose_landmark_heavy.tflite"
    with (
        build_opener(ProxyHandler(proxies)).open(url, timeout=_NPM_TIMEOUT) as response,
        wrap_file(response, _NPM_ARCHIVE_BYTES, console=Console(stderr=True)) as stream,
        tarfile.open(fileobj=stream, mode="r|gz") as archive,
    ):
        for member in archive:
            if member.name.endswith(path.name) and (file := archive.extractfile(member)):
                path.write_bytes(file.read())
    return path


def fetch_detr(directory: Path) -> Path:
    """Download DETR with the Hugging Face client."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # The client overflows on the very large values that users set to mean "no timeout".
    if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > _HUB_MAX_ETAG_TIMEOUT:
        os.environ["HF_HUB_ETAG_TIMEOUT"] = str(_HUB_MAX_ETAG_TIMEOUT)
    from huggingface_hub import hf_hub_download

    path = hf_hub_download(
        "facebook/detr-resnet-50",
        "model.safetensors",
        revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        local_dir=directory,
        token=False,
    )
    return Path(path)


def _read_npm_settings() -> dict[str, str]:
    """Return the settings in the user's .npmrc, overridden by `npm_config_*` variables."""
    variables = {
        name.lower().removeprefix("npm_config_").replace("_", "-"): value
        for name, value in os.environ.items()
        if name.lower().startswith("npm_config_") and value
    }
    settings = {}
    with suppress(OSError):
        npmrc = Path(variables.get("userconfig", "~/.npmrc")).expanduser()
        for line in npmrc.read_text("utf-8-sig", errors="replace").splitlines():
            key, _, value = line.partition("=")
            settings[key.strip()] = os.path.expandvars(value.strip().strip("\"'"))
    # npm writes an unset value as null or false.
    return {k: v for k, v in (settings | variables).items() if v not in ("null", "false")}
