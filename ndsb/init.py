"""Starting values for weights."""

import math

import numpy as np

Rng = np.random.Generator | np.random.RandomState


def orthogonal(rng: Rng, shape: tuple[int, ...], gain: float = 1.0) -> np.ndarray:
    """`gain` times a random matrix of `shape[0]` rows whose rows, or else columns, are orthonormal."""
    normal = rng.standard_normal((shape[0], math.prod(shape[1:])))
    wide = normal.shape[0] < normal.shape[1]
    q, r = np.linalg.qr(normal.T if wide else normal)
    # QR leaves the signs to LAPACK; fixing them makes every orthogonal matrix equally likely.
    q *= np.sign(np.diag(r))
    return gain * np.ascontiguousarray(q.T if wide else q).reshape(shape)
