"""The baseline: a uniform sample, whose mean is probably close to the centroid."""

from dataclasses import dataclass

import numpy as np

from streamcentroid.algorithms.centroid.subset import SLACK, SubsetOutcome, prefix_errors
from streamcentroid.algorithms.moments import MomentsPass
from streamcentroid.algorithms.pool import Sample
from streamcentroid.passes.protocol import Algorithm, Sweep


@dataclass(slots=True)
class RandomOutcome(SubsetOutcome):
    met_bound: bool


def random_subset(
    m: int, delta: float, seed: int, most_rows: int, keeps_vectors: bool
) -> Algorithm[RandomOutcome | None]:
    """m uniform draws with replacement (Inaba, Katoh and Imai, 1994), in one pass.

    The pass keeps m distinct rows in shuffled order. Drawing m numbers below n then shows which
    draws repeat an earlier one, and each new number takes the next kept row.
    """
    random = np.random.default_rng(seed)
    shuffle = Sample(min(m, most_rows), salt=int(random.integers(1 << 52)))
    moments, pool = yield Sweep([MomentsPass(), shuffle])
    if moments is None:
        return None
    kept = pool.close()
    _, draws = np.unique(random.integers(moments.rows, size=m), return_inverse=True)
    order = np.argsort(-kept.values)[random.permutation(draws.max() + 1)]
    picks = kept.chunk[order[draws]]
    errors, bound = prefix_errors(moments, picks.x), moments.variance / (delta * m)
    error, x = float(errors[-1]), picks.x if keeps_vectors else None
    met_bound = error <= bound * (1 + SLACK)
    return RandomOutcome(
        moments.rows, picks.rows, errors, x, moments.variance, error, bound, met_bound
    )
