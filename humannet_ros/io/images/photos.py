"""Reads photos as an image viewer displays them: upright, 8-bit RGB."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from humannet_ros.errors import InputError
from humannet_ros.geometry.camera import MAX_PIXELS, MAX_SIDE
from humannet_ros.messages.encodings import convert_to_uint8

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
PHOTO_SUFFIXES = (*JPEG_SUFFIXES, ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
MAX_PHOTO_PIXELS = 70_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")  # Pillow's others include PostScript


def read_photo(path: Path) -> np.ndarray:
    """Return a photo as (height, width, 3) RGB uint8, with its EXIF orientation applied."""
    with open_image(path) as image:
        is_16_bit_color = _is_16_bit_color(image)
        ImageOps.exif_transpose(image, in_place=True)
        return _convert_to_rgb(_decode_16_bit_color(path, image) if is_16_bit_color else image)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image without decoding it. Any error, also in the body, becomes an `InputError`."""
    try:
        # Pillow warns of unusual metadata, which is harmless, and of sizes that are rejected here.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(path, formats=_FORMATS) as image:
                if image.width * image.height > MAX_PHOTO_PIXELS:
                    raise InputError(
                        f"{path} is {image.width}x{image.height}; "
                        f"an image file may have at most {MAX_PHOTO_PIXELS:,} pixels"
                    )
                yield image
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"{path} is corrupt, or is none of {', '.join(_FORMATS)}") from error
    except Exception as error:  # corruption raises OSError, SyntaxError, struct.error and more
        raise InputError(f"cannot read {path}: {error}") from error


def downscale_to_limits(photo: np.ndarray) -> tuple[np.ndarray, int]:
    """Downscale by the smallest integer factor that fits the limits of `Camera`; return both."""
    height, width = photo.shape[:2]
    factor = math.ceil(max(max(width, height) / MAX_SIDE, math.sqrt(width * height / MAX_PIXELS)))
    if factor == 1:
        return photo, 1
    crop_box = (0, 0, width - width % factor or width, height - height % factor or height)
    return np.array(Image.fromarray(photo).reduce(factor, crop_box)), factor


def _is_16_bit_color(image: Image.Image) -> bool:
    """Read the decoder arguments, which exist only until the image is loaded."""
    decoder_arguments = str([tile[3] for tile in getattr(image, "tile", [])[:1]])
    return image.mode in ("RGB", "RGBA") and any(
        marker in decoder_arguments for marker in ("A;16", "B;16", "X;16", "'RGB', 65535")
    )


def _decode_16_bit_color(path: Path, image: Image.Image) -> Image.Image:
    """Decode with OpenCV, since Pillow keeps the high byte, in which 12-bit data is near black."""
    bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if bgr is None or bgr.dtype != np.uint16:
        return image
    decoded = Image.fromarray(cv2.cvtColor(convert_to_uint8(bgr), cv2.COLOR_BGR2RGB))
    if image.mode == "RGBA":
        decoded.putalpha(image.getchannel("A"))
    return decoded


def _convert_to_rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):  # 16-bit gray, which `convert` would clip to white
        levels = np.asarray(image).clip(0)
        shift = max(int(levels.max()).bit_length() - 16, 0)  # of 32-bit integers
        image = Image.fromarray(convert_to_uint8((levels >> shift).astype(np.uint16)))
    elif image.mode == "F":  # `convert` would map 0 to 1 to black
        levels = np.nan_to_num(np.asarray(image), posinf=0).clip(0)
        white_level = max(float(np.percentile(levels, 99.9)), 1)  # ignores hot pixels
        image = Image.fromarray((255 * (levels / white_level).clip(max=1) + 0.5).astype(np.uint8))
    elif image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))
