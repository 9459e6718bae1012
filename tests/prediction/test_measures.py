import math

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from ndsb.prediction.measures import measure

Y, X = np.mgrid[-90:90, -100:100]
RADIUS = np.hypot(Y, X)


def photographed(inside, background=170, shade=70):
    sharp = np.where(inside, float(shade), background)
    return np.random.default_rng(0).normal(gaussian_filter(sharp, 0.8), 1.5).round().clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("background", "shade"), [(255, 0), (255, 225), (170, 70), (0, 200), (90, 230)])
@pytest.mark.parametrize("angle", [0, 0.5, math.pi / 4])
def test_a_spheroid_has_its_own_sizes_on_any_background(background, shade, angle):
    along, across = X * math.cos(angle) + Y * math.sin(angle), Y * math.cos(angle) - X * math.sin(angle)
    picture = photographed(np.hypot(along / 60, across / 25) < 1, background, shade)
    area, volume = math.pi * 60 * 25, 4 / 3 * math.pi * 60 * 25**2
    assert measure(picture) == pytest.approx((area, 2 * math.sqrt(60 * 25), 120, 50, volume), rel=0.06)
    assert measure(np.dstack([picture] * 3)) == measure(picture)


def test_a_bent_rod_is_as_deep_as_it_is_wide():
    picture = photographed((abs(RADIUS - 65) < 10) & (Y > 0))
    assert measure(picture).biovolume == pytest.approx(math.pi**2 * 10**2 * 65, rel=0.1)


def test_a_transparent_cell_counts_whole():
    assert measure(photographed(abs(RADIUS - 38.5) < 1.5)).esd == pytest.approx(80, rel=0.02)


def test_a_colony_is_the_sum_of_its_cells_without_the_dust():
    large, small, dust = RADIUS < 30, np.hypot(Y, X - 60) < 15, np.hypot(Y - 60, X) < 2.5
    one, other, colony = (measure(photographed(inside)) for inside in (large, small, large | small | dust))
    assert colony.biovolume == pytest.approx(one.biovolume + other.biovolume, rel=0.002)
    assert (colony.area, colony.major) == pytest.approx((one.area + other.area, one.major), rel=0.002)


def test_zooscans_bar_and_corner_marks_are_not_measured():
    plain = photographed(np.hypot(Y - 45, X) < 20, 255, 225)
    marked = plain.copy()
    marked[-5:-3, 9:100] = marked[-16:-9, 12:50:3] = marked[105, 70:81] = marked[105:116, 70] = 0
    assert measure(marked) == pytest.approx(measure(plain), rel=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (40, 50)])
def test_a_blank_picture_has_no_size(shape):
    assert measure(photographed(np.zeros(shape, bool))) is None


@pytest.mark.parametrize(("place", "area"), [(np.s_[4, 4], 1), (np.s_[4, 2:12], 10), (np.s_[2:12, 4], 10)])
def test_a_dot_or_a_hair_has_a_size(place, area):
    picture = np.full((15, 15), 255, np.uint8)
    picture[place] = 0
    assert measure(picture).area == area and min(measure(picture)) > 0


def test_a_pair_of_tiny_cells_is_the_sum_of_both():
    picture = np.full((20, 40), 200, np.uint8)
    picture[8:13, 8:13] = 60
    single = measure(picture).area
    picture[8:13, 26:31] = 60
    assert measure(picture).area == 2 * single < 80
