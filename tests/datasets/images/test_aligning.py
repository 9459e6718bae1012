import numpy as np
import pytest
from PIL import Image, ImageDraw

from ndsb.datasets import Preprocessing
from ndsb.datasets.images import aligning

ALIGN = Preprocessing(32, "align")


def tadpole(angle=0):
    """100 pixels long and 25 wide, with its head at the top."""
    image = Image.new("L", (160, 140), 255)
    draw = ImageDraw.Draw(image)
    draw.ellipse((68, 20, 92, 50), fill=0)
    draw.rectangle((78, 50, 82, 119), fill=100)
    return np.asarray(image.rotate(angle, Image.Resampling.BILINEAR, fillcolor=255))


@pytest.mark.parametrize("angle", [0, 17, 90, 135, 180, 250])
def test_an_organism_stands_head_up_at_its_own_size_however_it_lay(angle):
    pixels, size = ALIGN.apply(tadpole(angle))
    assert size == pytest.approx((104, 29), abs=2.5)
    assert pixels[0, 5, 16] == 255 and pixels[0, 25, 16] > 100 and pixels[0, 25, 11] == 0
    assert abs(pixels.astype(int) - ALIGN.apply(tadpole()).pixels).mean() < 3


def test_colour_channels_are_turned_together():
    grey = tadpole(30)
    pixels, size = Preprocessing(32, "align", colour=True).apply(np.dstack([np.full_like(grey, 255), grey, grey]))
    assert size == ALIGN.apply(grey).size and not pixels[0].any()
    np.testing.assert_array_equal(pixels[1:], [ALIGN.apply(grey).pixels[0]] * 2)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (3, 3), (5, 100_000)])
def test_blank_pictures_and_single_dots_have_a_size(shape):
    picture = np.full(shape, 255, np.uint8)
    pixels, size = ALIGN.apply(picture)
    assert not pixels.any() and size == (shape[0] + 4, shape[1] + 4)
    if min(shape) > 1:
        picture[1, 1] = 0
        pixels, size = ALIGN.apply(picture)
        assert size == (5, 5) and pixels[0, 16, 16] > 200


def test_the_cached_kernels_hold_no_value_from_another_file():
    """Numba would keep the old value after an edit there."""
    for kernel in aligning._measure, aligning._sample:
        assert set(kernel.py_func.__code__.co_names) & set(vars(aligning)) <= {"np", "math", "MARGIN", "MOST_SAMPLES"}
