import io
import struct
import zlib
from dataclasses import asdict

import numpy as np
import pytest
from PIL import ExifTags, Image

from ndsb.datasets import Preprocessing, UnreadableImage
from ndsb.datasets.pictures import decode
from ndsb.errors import UserError

PLAIN = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)


def encode(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def with_reversed_palette():
    image = Image.fromarray(255 - PLAIN)
    image.putpalette([255 - index for index in range(256) for _ in "RGB"])
    return image


@pytest.mark.parametrize(
    ("image", "format"),
    [
        (Image.fromarray(PLAIN), "BMP"),
        (Image.fromarray(PLAIN.astype(np.uint16) * 257), "PNG"),
        (Image.fromarray((PLAIN.astype(np.uint16) * 257).astype(">u2")), "TIFF"),
        (Image.fromarray(PLAIN.astype(np.int32) * 257), "TIFF"),
        (Image.fromarray(PLAIN.astype(np.int32)), "TIFF"),
        (Image.fromarray(PLAIN.astype(np.float32)), "TIFF"),
        (Image.fromarray(PLAIN.astype(np.float32) / 255), "TIFF"),
        (with_reversed_palette(), "PNG"),
        (Image.fromarray(PLAIN).convert("RGB"), "PNG"),
        (Image.fromarray(PLAIN).convert("RGBA"), "PNG"),
        (Image.fromarray(PLAIN).convert("LA"), "PNG"),
        (Image.fromarray(PLAIN).convert("CMYK"), "TIFF"),
    ],
    ids=lambda value: getattr(value, "mode", value),
)
def test_every_mode_gives_the_plain_8_bit_picture(image, format):
    np.testing.assert_array_equal(decode(encode(image, format)), PLAIN, strict=True)


@pytest.mark.parametrize(("format", "tolerance"), [("PNG", 0), ("TIFF", 0), ("JPEG", 2)])
def test_exif_rotation_is_undone(format, tolerance):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    content = encode(Image.fromarray(np.rot90(PLAIN)), format, exif=exif, **{"quality": 100} if tolerance else {})
    np.testing.assert_allclose(decode(content).astype(int), PLAIN, atol=tolerance)


def test_transparent_pixels_are_white_background():
    image = Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8))
    assert decode(encode(image, "PNG")).tolist() == [[255, 0]]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP"])
def test_a_truncated_file_is_never_read_as_a_partly_blank_picture(format):
    content = encode(Image.fromarray(PLAIN), format)
    with pytest.raises(UnreadableImage, match="damaged"):
        decode(content[:-100])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"<html>", "not an image"),
        (encode(Image.new("F", (2, 2), np.nan), "TIFF"), "NaN"),
        (encode(Image.new("F", (2, 2), 1e9), "TIFF"), "outside 0 to 65,535"),
    ],
    ids=["empty", "text", "nan", "out of range"],
)
def test_an_unreadable_file_gives_its_reason(content, reason):
    with pytest.raises(UnreadableImage, match=reason):
        decode(content)


@pytest.mark.parametrize("side", [7_100, 10_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    content = bytearray(encode(Image.fromarray(PLAIN), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(UnreadableImage, match="limit of 50,000,000 pixels"):
        decode(bytes(content))


@pytest.mark.parametrize("shape", [(2, 4), (50, 100)])
def test_pad_keeps_the_aspect_centres_and_inverts(shape):
    expected = np.zeros((8, 8), np.uint8)
    expected[2:6] = 200
    picture = np.full(shape, 55, np.uint8)
    np.testing.assert_array_equal(Preprocessing(8).apply(picture), expected, strict=True)
    np.testing.assert_array_equal(Preprocessing(8).apply(picture.T), expected.T)


def test_stretch_fills_the_square_bilinearly():
    square = Preprocessing(4, "stretch").apply(np.array([[255, 55]], np.uint8))
    assert square.tolist() == [[0, 50, 150, 200]] * 4


def test_a_hairline_picture_keeps_one_row():
    assert Preprocessing(8).apply(np.zeros((1, 500), np.uint8)).sum() == 8 * 255


def test_preprocessing_is_stored_as_plain_settings():
    assert asdict(Preprocessing(8)) == {"side": 8, "fit": "pad"}


@pytest.mark.parametrize("settings", [(0,), (8.0,), (True,), (10**6,), (8, "crop")])
def test_bad_settings_are_refused(settings):
    with pytest.raises(UserError, match="must be"):
        Preprocessing(*settings)


@pytest.mark.parametrize("picture", [PLAIN / 255, PLAIN[None], PLAIN[:0]])
def test_an_array_that_is_not_a_picture_is_refused(picture):
    with pytest.raises(UserError, match="grey uint8 array"):
        Preprocessing(8).apply(picture)
