"""An organism's size in pixels, from its picture: outline it, then give each piece a depth."""

import math
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull

from ndsb.datasets.images.decoding import Picture, in_grey
from ndsb.datasets.images.foreground import border_median, is_only_noise
from ndsb.datasets.images.scale_bars import without_scale_bar

Mask = NDArray[np.bool_]

# In pixels:
REACH = 2  # how far around a pixel its contrast is taken
GAP = 2  # half the widest break in an outline that is bridged
HALO = 10  # how far beyond an organism its faint edges may lie
LEAST_PIECE = 40  # Anything smaller beside the organism is dust, unless it has a quarter of the organism's area.
# An edge's least contrast, as a multiple of the background's and as a share of the strongest edge's.
CLEAR, FAINT = (3.0, 0.15), (2.0, 0.05)
MARK = 160  # grey levels by which a drawn line is darker than both its sides
DARK_SIDE = 0.4  # of the way across an edge, from dark to light
SOLID = 0.75  # What has less than this share of the background's light is the organism, at an edge or not.


class Measures(NamedTuple):
    """In pixels, and their square and cube. The axes are the largest piece's; the rest is of all pieces."""

    area: float
    esd: float  # the diameter of a circle of that area
    major: float
    minor: float
    biovolume: float


def measure(picture: Picture) -> Measures | None:
    """None if the picture shows nothing."""
    pieces, _ = ndimage.label(outline(picture), np.ones((3, 3)))
    boxes = dict(enumerate(ndimage.find_objects(pieces), 1))
    areas = {number: np.count_nonzero(pieces[box] == number) for number, box in boxes.items()}
    if not areas:
        return None
    largest, *others = sorted(areas, key=areas.__getitem__, reverse=True)
    kept = [largest, *(number for number in others if areas[number] >= min(LEAST_PIECE, areas[largest] / 4))]
    sizes = [_measure_piece(pieces[boxes[number]] == number) for number in kept]
    area = sum(size.area for size in sizes)
    return sizes[0]._replace(area=area, esd=_diameter(area), biovolume=sum(size.biovolume for size in sizes))


def outline(picture: Picture) -> Mask:
    """The organism's pixels, in the picture without its scale bar."""
    grey = without_scale_bar(in_grey(picture), sparingly=True)
    if is_only_noise(grey):
        return np.zeros(grey.shape, bool)
    background = border_median(grey)
    if int(grey.max()) - background > 2 * (background - int(grey.min())):
        grey, background = 255 - grey, 255 - background  # It is lit on a dark field.
    grey = _without_marks(grey)
    darkest = _spread(grey, np.minimum, REACH)
    contrast = _spread(grey, np.maximum, REACH) - darkest
    noise, strongest = border_median(contrast), int(contrast.max())
    clear, faint = (int(min(max(times * noise, share * strongest), strongest / 2)) for times, share in (CLEAR, FAINT))
    rim = (contrast > clear) & (grey - darkest <= contrast * np.float32(DARK_SIDE))
    rim &= grey < int(background - FAINT[1] * strongest)  # A bright halo has a dark side too.
    # Faint edges close the outline of a transparent body, but do not say exactly where it ends.
    core = _spread(_filled(np.pad(contrast > faint, GAP + 1)), np.minimum, HALO)
    mask = np.pad(rim | (grey < int(SOLID * background)), GAP + 1) | core
    mask = _filled(_spread(_spread(mask, np.maximum, GAP), np.minimum, GAP))
    body = _spread(_spread(mask, np.minimum, 1), np.maximum, 1)
    is_mostly_hair = 2 * np.count_nonzero(body) <= np.count_nonzero(mask)
    return (mask if is_mostly_hair else body)[GAP + 1 : -GAP - 1, GAP + 1 : -GAP - 1]


def _without_marks(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Lines sharper than a lens can give, such as ZooScan's corner marks, would outshine a faint organism's edges."""
    closed = _spread(_spread(grey, np.maximum, 1), np.minimum, 1)
    is_mark = closed - grey > MARK
    return np.where(is_mark, closed, grey) if is_mark.any() and not is_only_noise(closed) else grey


def _filled(framed: Mask) -> Mask:
    return ndimage.label(~framed)[0] != 1


def _spread(plane: np.ndarray, extreme: np.ufunc, reach: int) -> np.ndarray:
    """The least or greatest value in an octagon around each pixel. SciPy's filters take many times as long."""
    for step in range(reach):
        tall = plane.copy()
        extreme(tall[1:], plane[:-1], out=tall[1:])
        extreme(tall[:-1], plane[1:], out=tall[:-1])
        source, plane = tall.copy() if step % 2 else plane, tall  # a square and a cross in turn
        extreme(plane[:, 1:], source[:, :-1], out=plane[:, 1:])
        extreme(plane[:, :-1], source[:, 1:], out=plane[:, :-1])
    return plane


def _measure_piece(mask: Mask) -> Measures:
    """The volume is Moberg and Sosik's (2012): a solid of revolution if the shape is simple, else by a distance map."""
    area, spread = _moments(mask)
    variances, directions = np.linalg.eigh(spread)
    minor, major = (4 * np.sqrt(variances)).tolist()
    is_round = minor > 0.6 * major and _diameter(area) > 0.8 * major
    if is_round or _convex_area(mask) < 1.2 * area:
        volume = math.pi / 4 * np.square(_widths(mask, *directions[:, 1])).sum()
    else:
        # In a rod of radius r, the distances to the edge sum to r squared for each pixel of length.
        volume = math.pi * (_sum_of_distances(np.pad(mask, 1)) - 0.4 * area)
    return Measures(float(area), _diameter(area), major, minor, float(volume))


def _diameter(area: float) -> float:
    return 2 * math.sqrt(area / math.pi)


def _convex_area(mask: Mask) -> float:
    rows = np.arange(len(mask))
    ends = mask.argmax(axis=1) + 0.25, mask.shape[1] - mask[:, ::-1].argmax(axis=1) - 0.25
    return float(ConvexHull(np.vstack([np.c_[rows + side, end] for side in (0.25, 0.75) for end in ends])).volume)


@numba.njit(cache=True, nogil=True)
def _moments(mask: Mask) -> tuple[int, np.ndarray]:
    """The number of pixels, and the covariance of the area that they cover."""
    count = y1 = x1 = yy = xx = yx = 0
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            on = 1 if mask[y, x] else 0
            count, y1, x1 = count + on, y1 + on * y, x1 + on * x
            yy, xx, yx = yy + on * y * y, xx + on * x * x, yx + on * y * x
    mean_y, mean_x = y1 / count, x1 / count
    both = yx / count - mean_y * mean_x
    return count, np.array([[yy / count - mean_y**2 + 1 / 12, both], [both, xx / count - mean_x**2 + 1 / 12]])


@numba.njit(cache=True, nogil=True)
def _widths(mask: Mask, down: float, right: float) -> np.ndarray:
    """The width at each step along a direction. A pixel is shared between the two nearest steps."""
    farthest = mask.shape[0] + mask.shape[1]
    widths = np.zeros(2 * farthest)
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            if mask[y, x]:
                along = farthest + y * down + x * right
                step = int(along)
                widths[step] += step + 1 - along
                widths[step + 1] += along - step
    return widths


@numba.njit(cache=True, nogil=True)
def _sum_of_distances(framed: Mask) -> float:
    """Of each pixel to the background, by one sweep down and one up. SciPy's exact map would take most of our time."""
    height, width = framed.shape
    # These lengths of a straight and a slanting step make the error zero on average over all directions.
    straight, slanting = np.float32(0.948), np.float32(1.341)
    distances = framed.astype(np.float32) * np.float32(height + width)
    for back in (1, -1):
        for y in range(1, height - 1) if back == 1 else range(height - 2, 0, -1):
            row, last = distances[y], distances[y - back]
            for x in range(1, width - 1) if back == 1 else range(width - 2, 0, -1):
                if row[x] > 0:
                    beside = min(last[x], row[x - back]) + straight
                    row[x] = min(row[x], beside, min(last[x - 1], last[x + 1]) + slanting)
    return distances.astype(np.float64).sum()
