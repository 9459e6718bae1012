import io
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageDraw

from ndsb.datasets import Preprocessing
from ndsb.datasets.images.decoding import decode
from ndsb.datasets.images.foreground import are_blank
from ndsb.datasets.images.scale_bars import without_scale_bar

WAYS = [Preprocessing(16), Preprocessing(16, trim=True, colour=True), Preprocessing(16, "align")]
# The strip's height, the bar's first column and row, its thickness, and whether the picture is centred.
STRIPS = {
    "zooscan": (31, 9, -5, 2, False),
    "zooscan, higher": (31, 9, -6, 2, False),
    "uvp6": (31, 9, -4, 1, False),
    "morphocut": (32, 10, -7, 1, True),
}


def as_jpeg(picture, quality=75):
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "JPEG", quality=quality)
    return decode(buffer.getvalue())


def organism(background):
    image = Image.new("L", (50, 44), background)
    ImageDraw.Draw(image).ellipse((12, 8, 36, 40), fill=90)
    return np.asarray(image)


def with_strip(picture, rows, start, row, thickness, centred, length=25, shade=255):
    height, width = len(picture) + rows, max(picture.shape[1], length + 20)
    image = Image.new("L", (width, height), shade)
    image.paste(Image.fromarray(picture), ((width - picture.shape[1]) // 2 if centred else 0, 0))
    draw, pen = ImageDraw.Draw(image), 0 if shade else 255
    draw.text((10, height + row - 13), "2 mm", fill=pen)
    draw.rectangle((start, height + row, start + length, height + row + thickness - 1), fill=pen)
    for column in (start, start + length) if thickness == 1 else ():
        draw.line((column, height + row, column, height + row + 2), fill=pen)
    return np.asarray(image)


def is_blank(picture, way):
    return are_blank(way.apply(picture).pixels[None]).item()


@pytest.mark.parametrize("strip", STRIPS.values(), ids=STRIPS)
@pytest.mark.parametrize(
    ("background", "shade", "length"), [(255, 255, 25), (0, 0, 25), (255, 254, 99), (180, 255, 99)]
)
def test_a_strip_and_the_width_that_it_adds_are_cut_off(strip, background, shade, length):
    plain = organism(background)
    barred = with_strip(plain, *strip, length, shade)
    for way in WAYS:
        np.testing.assert_array_equal(way.apply(barred).pixels, way.apply(plain).pixels)
    if shade != 254:
        assert without_scale_bar(as_jpeg(barred)).shape == plain.shape


@pytest.mark.parametrize("rows", [22, 45])
def test_a_uvp6_strip_may_have_any_height(rows):
    barred = with_strip(organism(255), rows, *STRIPS["uvp6"][1:], shade=254)
    np.testing.assert_array_equal(without_scale_bar(barred), organism(255))


@pytest.mark.parametrize("place", [np.s_[-9:-3, 9:40], np.s_[-5:-3], np.s_[-5:, 9:40], np.s_[-5:-3, 13:40]])
def test_an_organism_where_a_bar_would_be_stays(place):
    picture = organism(255).copy()
    picture[place] = 0
    assert without_scale_bar(picture).shape == picture.shape


def test_every_real_zooscan_picture_loses_its_strip(real_data):
    with zipfile.ZipFile(real_data / "instruments/zooscan_table.zip") as archive:
        pictures = [decode(archive.read(name)) for name in archive.namelist() if name.endswith(".jpg")]
    assert {tuple(np.subtract(p.shape, without_scale_bar(p).shape)) for p in pictures} == {(31, 0, 0)}


@pytest.mark.parametrize("background", [0, 128, 255])
@pytest.mark.parametrize("noise", [0, 2, 5])
def test_noise_alone_is_blank(background, noise):
    picture = np.random.default_rng(0).normal(background, noise, (60, 70)).round().clip(0, 255).astype(np.uint8)
    for saved in picture, as_jpeg(picture), with_strip(picture, *STRIPS["morphocut"]):
        assert all(is_blank(saved, way) for way in WAYS)


@pytest.mark.parametrize(("noise", "place", "depth"), [(0, np.s_[30, 10:50], 12), (4, np.s_[20:28, 30:38], 12)])
def test_a_faint_organism_is_not_blank(noise, place, depth):
    picture = np.random.default_rng(0).normal(200, noise, (60, 70)).round().astype(np.uint8)
    picture[place] -= depth
    assert not any(is_blank(picture, way) for way in WAYS)
