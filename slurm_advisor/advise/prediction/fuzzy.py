"""Fuzzy c-means with a fuzzifier of 2, as SPSLAM uses it (its equations 3 to 6)."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

_TOLERANCE = 1e-8  # of a membership
_MAX_ITERATIONS = 300
_ON_CENTRE = 1e-30  # a squared distance; a point this near belongs to that centre in full


def fit_centres(points: Matrix, start: Matrix, weights: Matrix | None = None) -> Matrix:
    """Alternate centres and memberships from `start`, until no membership moves.

    A point of weight 2 counts as two points.
    """
    counts = np.ones((len(points), 1)) if weights is None else weights[:, None]
    shares = start
    for _ in range(_MAX_ITERATIONS):
        pulls = counts * shares**2
        centres: Matrix = pulls.T @ points / pulls.sum(axis=0)[:, None]
        before, shares = shares, memberships_of(points, centres)
        if np.abs(shares - before).max() < _TOLERANCE:
            break
    return centres


def memberships_of(points: Matrix, centres: Matrix) -> Matrix:
    nearness = 1 / _squared_distances(points, centres)
    shares: Matrix = nearness / nearness.sum(axis=1, keepdims=True)
    return shares


def partition_coefficient(shares: Matrix) -> float:
    """Bezdek's: 1 where each point lies in one cluster, 1 / clusters where all are blurred."""
    return float((shares**2).sum(axis=1).mean())


def _squared_distances(points: Matrix, centres: Matrix) -> Matrix:
    offsets = points[:, None, :] - centres
    distances: Matrix = np.einsum("pcd,pcd->pc", offsets, offsets)
    return np.maximum(distances, _ON_CENTRE)
