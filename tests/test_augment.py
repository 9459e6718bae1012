import numpy as np
import pytest

from ndsb.augment import Augmentation, transforms, warp

IMAGES = np.random.default_rng(0).integers(256, size=(5, 12, 12), dtype=np.uint8)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, IMAGES),
        ({"rotation": 90}, np.rot90(IMAGES, -1, (1, 2))),
        ({"flip": True}, IMAGES[:, :, ::-1]),
        ({"shift": (0.25, 0)}, np.pad(IMAGES, [(0, 0), (3, 0), (0, 0)])[:, :12]),
    ],
)
def test_whole_pixel_changes_are_exact(change, expected):
    warped = warp(IMAGES, transforms(**change).repeat(5, axis=0), 12, gain=0.5)
    np.testing.assert_allclose(warped, expected / 2, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "rows", "columns", "slope"),
    [({"zoom": 2}, 2, 2, 0), ({"stretch": 4}, 2, 0.5, 0), ({"shear": 45}, 1, 2**0.5, -1)],
)
def test_zoom_stretch_and_shear_reshape_a_round_blob(change, rows, columns, slope):
    grid = np.mgrid[:101, :101] - 50
    blob = np.round(255 * np.exp(-(grid**2).sum(axis=0) / (2 * 6**2))).astype(np.uint8)
    spread = np.cov(grid.reshape(2, -1), aweights=warp(blob[None], transforms(**change), 101, 1).ravel())
    assert np.sqrt(spread.diagonal()) == pytest.approx([6 * rows, 6 * columns], rel=0.03)
    assert spread[0, 1] / spread[0, 0] == pytest.approx(slope, abs=0.02)


def cubic(distance, a=-0.75):
    """Keys's kernel, as his paper has it."""
    s = abs(distance)
    return np.where(s < 1, (a + 2) * s**3 - (a + 3) * s**2 + 1, (s < 2) * a * (s**3 - 5 * s**2 + 8 * s - 4))


def test_random_transforms_to_another_size_are_cubic_convolutions():
    drawn = Augmentation(180, True, True, 1.6, 0.2, 20, 1.3).draw(np.random.default_rng(1), 5)
    grid = np.append((np.mgrid[:9, :9] - 4) / 9, np.ones((1, 9, 9)), axis=0)
    for image, transform, ours in zip(IMAGES[:, :, :10], drawn, warp(IMAGES[:, :, :10], drawn, 9, 1), strict=True):
        rows, columns = np.tensordot(transform, grid, 1)
        down, across = cubic(rows[..., None] * 12 + 5.5 - range(12)), cubic(columns[..., None] * 10 + 4.5 - range(10))
        np.testing.assert_allclose(ours, np.einsum("abr,rc,abc->ab", down, image, across).clip(0), atol=3e-3)


def test_half_turns_and_flips_make_four_versions_equally_often():
    drawn = Augmentation(half_turn=True, flip=True).draw(np.random.default_rng(0), 4000)
    versions, counts = np.unique(drawn[:, [0, 1], [0, 1]].round(), axis=0, return_counts=True)
    assert versions.tolist() == [[-1, -1], [-1, 1], [1, -1], [1, 1]] and counts == pytest.approx(1000, abs=100)


def test_wild_transforms_read_only_background():
    wild = np.array([np.full((2, 3), value) for value in (np.inf, -np.inf, 1e30, -1e30, 1e3)])
    assert not warp(IMAGES, np.dstack([np.zeros((5, 2, 2)), wild[:, :, :1]]), 12, 1).any()
