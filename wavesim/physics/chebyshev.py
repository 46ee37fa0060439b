"""Solves M a = f by a fixed number of sparse products, which makes the solve a linear rule.

With M scaled by its diagonal, each pass is a += weight × (f - M a). A mass matrix is well
conditioned at any mesh size, so a few dozen passes do.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from wavesim.arrays import Matrix
from wavesim.physics.continuous import rate_bound

_MOST_PASSES = 300


class Iteration(NamedTuple):
    weights: list[float]
    least: float  # a bound under the eigenvalues of the scaled M


def plan(M: Matrix, tolerance: float) -> Iteration | None:
    """None unless it is seen to converge, as it does for a symmetric positive M."""
    diagonal = M.diagonal()
    if np.iscomplexobj(M) or diagonal.min() <= 0:
        return None
    scale = scipy.sparse.diags_array(diagonal**-0.5)
    scaled, f = scale @ M @ scale, np.random.default_rng(0).standard_normal(len(diagonal))
    most = rate_bound(scaled)
    for least in most / 2.0 ** np.arange(1, 12):  # until it is under the least eigenvalue
        passes = math.ceil(math.sqrt(most / least) / 2 * math.log(2 / tolerance))
        if passes > _MOST_PASSES:
            break
        roots = (most + least) / 2 + (most - least) / 2 * np.cos(
            (np.arange(passes) + 0.5) * np.pi / passes
        )
        weights, a = [1 / root for root in _far_apart(roots.tolist())], np.zeros_like(f)
        for weight in weights:
            a += weight * (f - scaled @ a)
        if np.linalg.norm(f - scaled @ a) <= tolerance * np.linalg.norm(f):
            return Iteration(weights, float(least))
    return None


def _far_apart(roots: list[float]) -> list[float]:
    """In Leja's order, each far from all before it. In their own, rounding errors would explode."""
    ordered = [roots.pop(0)]
    while roots:
        distances = np.log(np.abs(np.subtract.outer(roots, ordered))).sum(axis=1)
        ordered.append(roots.pop(int(distances.argmax())))
    return ordered
