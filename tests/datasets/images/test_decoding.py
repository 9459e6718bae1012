import io
import struct
import zlib
from dataclasses import asdict

import numpy as np
import pytest
from PIL import ExifTags, Image

from ndsb.datasets import Preprocessing, UnreadableImage
from ndsb.datasets.images.decoding import decode, in_grey, is_colourful, to_picture
from ndsb.errors import UserError

PLAIN = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
COLOURED = np.dstack([PLAIN, PLAIN[::-1], 255 - PLAIN])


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
    content = encode(image, format)
    np.testing.assert_array_equal(in_grey(decode(content)), PLAIN, strict=True)
    np.testing.assert_array_equal(decode(content, colour=False), PLAIN, strict=True)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("picture", [PLAIN | 128, PLAIN // 2], ids=["on white", "on black"])
@pytest.mark.parametrize(("format", "dtype"), [("PNG", np.uint16), ("TIFF", np.uint16), ("TIFF", np.float32)])
def test_a_camera_of_fewer_bits_than_its_files_gives_the_plain_picture(bits, picture, format, dtype):
    values = np.rint(picture * ((2**bits - 1) / 255)).astype(dtype)
    np.testing.assert_array_equal(decode(encode(Image.fromarray(values), format)), picture, strict=True)


def test_a_dark_picture_that_was_stretched_to_16_bits_stays_dark():
    np.testing.assert_array_equal(decode(encode(Image.fromarray(PLAIN // 9 * np.uint16(257)), "PNG")), PLAIN // 9)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_colour_of_fewer_bits_than_its_file_gives_the_plain_picture(bits):
    """Pillow cannot write such a file."""
    values = np.rint(COLOURED * ((2**bits - 1) / 255)).astype(">u2")
    chunks = [
        b"IHDR" + struct.pack(">II5B", 30, 20, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in values)),
        b"IEND",
    ]
    parts = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    np.testing.assert_array_equal(decode(b"\x89PNG\r\n\x1a\n" + b"".join(parts)), COLOURED, strict=True)


@pytest.mark.parametrize(("format", "tolerance"), [("PNG", 0), ("TIFF", 0), ("JPEG", 2)])
def test_exif_rotation_is_undone(format, tolerance):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    content = encode(Image.fromarray(np.rot90(PLAIN)), format, exif=exif, **{"quality": 100} if tolerance else {})
    np.testing.assert_allclose(decode(content).astype(int), PLAIN, atol=tolerance)


def test_transparent_pixels_are_white_background():
    image = Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8))
    assert decode(encode(image, "PNG"), colour=False).tolist() == [[255, 0]]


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


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_a_jpeg_is_the_same_in_grey_by_either_way(mode):
    content = encode(Image.fromarray(COLOURED).convert(mode), "JPEG")
    expected = to_picture(Image.open(io.BytesIO(content)))
    np.testing.assert_array_equal(decode(content), expected, strict=True)
    np.testing.assert_array_equal(decode(content, colour=False), in_grey(expected), strict=True)


def framed(ink, margin=1, background=255):
    return np.pad(np.asarray(ink, np.uint8), margin, constant_values=background)


def test_pad_keeps_the_aspect_centres_and_inverts():
    expected, picture = np.zeros((1, 8, 8), np.uint8), framed(np.full((2, 6), 55))
    expected[0, 3:5, 1:7] = 200
    pixels, size = Preprocessing(8).apply(picture)
    np.testing.assert_array_equal(pixels, expected, strict=True)
    assert size == (4, 8)
    np.testing.assert_array_equal(Preprocessing(8).apply(picture.T).pixels, expected.mT)


def test_stretch_fills_the_square_bilinearly():
    square = Preprocessing(4, "stretch").apply(np.array([[255, 55]], np.uint8)).pixels
    assert square.tolist() == [[[0, 50, 150, 200]] * 4]


def test_a_hairline_picture_keeps_one_row():
    picture = np.uint8([[255] * 300 + [0] * 200])
    assert Preprocessing(8).apply(picture).pixels.any(axis=2).sum() == 1


@pytest.mark.parametrize(("background", "organism"), [(255, 0), (0, 255), (160, 0), (100, 255)])
def test_white_black_and_grey_backgrounds_give_the_same_ink(background, organism):
    pixels = Preprocessing(6).apply(framed(np.full((2, 2), organism), 2, background)).pixels
    np.testing.assert_array_equal(pixels[0], framed(np.full((2, 2), 255), 2, background=0))


def test_trimming_makes_the_margin_count_for_nothing():
    narrow, wide = (Preprocessing(16, trim=True).apply(framed(PLAIN // 2, margin)) for margin in (1, 30))
    np.testing.assert_array_equal(narrow.pixels, wide.pixels)
    assert narrow.size == wide.size == (28, 38)


def test_a_blank_picture_can_be_trimmed():
    assert not Preprocessing(8, trim=True).apply(np.full((5, 5), 255, np.uint8)).pixels.any()


def test_colour_keeps_the_channels_apart_and_takes_grey_pictures_too():
    picture, way = np.zeros((3, 3, 3), np.uint8), Preprocessing(3, colour=True)
    picture[1, 1] = 200, 100, 0
    assert way.apply(picture).pixels[:, 1, 1].tolist() == [200, 100, 0]
    assert way.apply(picture[..., 0]).pixels[:, 1, 1].tolist() == [200] * 3


def test_a_grey_picture_saved_as_rgb_is_not_colourful():
    assert (is_colourful(np.dstack([PLAIN] * 3)), is_colourful(COLOURED)) == (False, True)


def test_preprocessing_is_stored_as_plain_settings():
    assert asdict(Preprocessing(8)) == {"side": 8, "fit": "pad", "trim": False, "colour": False}


@pytest.mark.parametrize("settings", [(0,), (8.0,), (True,), (10**6,), (8, "crop")])
def test_bad_settings_are_refused(settings):
    with pytest.raises(UserError, match="must be"):
        Preprocessing(*settings)


@pytest.mark.parametrize("picture", [PLAIN / 255, PLAIN[None], PLAIN[:0]])
def test_an_array_that_is_not_a_picture_is_refused(picture):
    with pytest.raises(UserError, match="must be a uint8 array"):
        Preprocessing(8).apply(picture)
