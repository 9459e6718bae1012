"""Correcting counts by a person's labels for a random draw of the images: prediction-powered inference.

Images are grouped by their likeliest class. The checks show how far off a group's probabilities are, on average.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

# Before any check, the probabilities of a group count as this many checks that agree with them.
TRUSTED_CHECKS = 5
# Samples differ, so all that is known of a group from elsewhere counts as at most this many of a sample's own checks.
MOST_BORROWED = 8


class Groups(NamedTuple):
    """Some images, summed by group. Only groups that have an image are listed."""

    names: np.ndarray  # in rising order
    sizes: np.ndarray
    sums: np.ndarray  # (groups, classes)

    @classmethod
    def of(cls, groups: np.ndarray, rows: np.ndarray, sizes: np.ndarray | None = None) -> "Groups":
        """Each of `rows` stands for one image, or for as many as `sizes` says."""
        names, places = np.unique(groups, return_inverse=True)
        members = csr_array((np.ones(len(rows)), (places, np.arange(len(rows)))), (len(names), len(rows)))
        return cls(names, np.bincount(places, sizes, len(names)), members @ rows)

    def plus(self, other: "Groups") -> "Groups":
        names, sizes, sums = (np.concatenate(pair) for pair in zip(self, other, strict=True))
        return Groups.of(names, sums, sizes)

    def pick(self, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sizes, as a column, and the sums of those groups. An absent group's are 0."""
        sizes, sums = np.zeros((len(names), 1)), np.zeros((len(names), self.sums.shape[1]))
        _, theirs, ours = np.intersect1d(names, self.names, assume_unique=True, return_indices=True)
        sizes[theirs, 0], sums[theirs] = self.sizes[ours], self.sums[ours]
        return sizes, sums


class Checked(NamedTuple):
    counts: np.ndarray
    variance: np.ndarray
    images_per_check: float  # so many images of a class could have escaped the checks, for each one expected
    borrowed: float  # the share of the evidence that is not the sample's own checks


def corrected_by_checks(unlabelled: Groups, own: Groups, everywhere: Groups) -> Checked:
    """`unlabelled` sums a sample's probabilities. The others sum the checked images' labels less their probabilities.

    `everywhere` is of the whole input, and includes `own`.
    """
    sizes = unlabelled.sizes[:, None]
    (n_own, own_errors), (n_all, all_errors) = own.pick(unlabelled.names), everywhere.pick(unlabelled.names)
    elsewhere = n_all - n_own + TRUSTED_CHECKS
    borrowed = 1 / (1 / elsewhere + 1 / MOST_BORROWED)
    evidence = borrowed + n_own
    error = (borrowed * (all_errors - own_errors) / elsewhere + own_errors) / evidence
    shares = (unlabelled.sums / sizes + error).clip(0)
    shares /= shares.sum(axis=1, keepdims=True)
    variance = shares * (1 - shares) * (sizes**2 / evidence + sizes)
    return Checked(
        np.sum(sizes * shares, axis=0),
        variance.sum(axis=0),
        float(np.average(sizes / evidence, weights=sizes)),
        float(np.average(borrowed / evidence, weights=sizes)),
    )
