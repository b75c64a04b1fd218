"""Photo formats, bit depths and orientations."""

import cv2
import numpy as np
import pytest
from PIL import Image

from humannet_ros.errors import InputError
from humannet_ros.io.images.photos import read_photo
from humannet_ros.io.sources import open_source

QUADRANTS = np.array([[(255, 0, 0), (0, 200, 0)], [(0, 0, 255), (240, 240, 240)]], np.uint8)
RGB = np.kron(QUADRANTS, np.ones((16, 32, 1), np.uint8))
GRAY = np.array(Image.fromarray(RGB).convert("L"))


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.JPG", "RGB"), ("a.jpeg", "CMYK"), ("a.png", "P"), ("a.PNG", "RGBA"), ("a.tif", "RGB")],
)
def test_each_format_gives_the_same_colors(tmp_path, name, mode):
    Image.fromarray(RGB).convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    (frame,) = open_source(tmp_path / name, mode="auto")
    assert (frame.name, frame.depth, frame.camera, frame.color.dtype) == ("a", None, None, np.uint8)
    np.testing.assert_allclose(frame.color[8::16, 16::32], QUADRANTS, atol=4)


@pytest.mark.parametrize("shift", [0, 4, 8])
def test_gray_of_any_bit_depth_keeps_its_levels(tmp_path, shift):
    cv2.imwrite(str(tmp_path / "a.png"), GRAY.astype(np.uint16) << shift if shift else GRAY)
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png"), np.dstack([GRAY] * 3))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pnm"])
@pytest.mark.parametrize("bit_depth", [10, 12, 16])
@pytest.mark.parametrize("expected", [GRAY, RGB], ids=["gray", "color"])
def test_low_bits_are_scaled_despite_a_hot_pixel(tmp_path, name, bit_depth, expected):
    expected = np.repeat(np.repeat(expected, 8, axis=0), 8, axis=1)
    stored = expected.astype(np.uint16) << (bit_depth - 8)
    stored[0, 0] = 65535
    cv2.imwrite(str(tmp_path / name), stored[..., ::-1] if stored.ndim == 3 else stored)
    assert (read_photo(tmp_path / name)[1:] == np.atleast_3d(expected)[1:]).all()


def test_16_bit_color_is_a_photo_and_transparency_is_white(tmp_path):
    alpha = np.full_like(GRAY, 255)
    alpha[:4] = 0
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([RGB[..., ::-1], alpha]) * np.uint16(257))
    (frame,) = open_source(tmp_path / "a.png", mode="auto")
    np.testing.assert_array_equal(frame.color[4:], RGB[4:])
    assert (frame.color[:4] == 255).all()


@pytest.mark.parametrize(("orientation", "quarter_turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_orientation_is_applied(tmp_path, orientation, quarter_turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(RGB, quarter_turns)).save(tmp_path / "a.jpg", exif=exif)
    np.testing.assert_allclose(read_photo(tmp_path / "a.jpg")[8::16, 16::32], QUADRANTS, atol=4)


def test_oversized_photo_is_rejected_by_its_header(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 9000 9000 255\n")
    with pytest.raises(InputError, match=r"9000x9000.*at most"):
        read_photo(tmp_path / "a.ppm")


def test_float_photo_is_scaled_from_0_to_1(tmp_path):
    Image.fromarray(GRAY / np.float32(255)).save(tmp_path / "a.tif")
    np.testing.assert_array_equal(read_photo(tmp_path / "a.tif")[..., 0], GRAY)
