"""Moves centers that do little, as in empty clusters, to split the clusters that cost the most."""

import numpy as np

from streamcentroid.algorithms.kmeans.objective import Objective
from streamcentroid.algorithms.kmeans.rows import ExactRows, Rows, Speed
from streamcentroid.shards.blocks import Array

IDLE = 0.15  # of the median center's worth
REFILLS = 5  # at most: a center that is moved may empty another
GAIN = 0.25  # of its cost, which is as much as splitting a cluster can be hoped to save


def idle_and_costly(
    centers: Array,
    sizes: Array,
    costs: Array,
    objective: Objective,
    speed: Speed,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Pairs of a center to give up and a cluster to split.

    A center's *worth* is its size times the loss to a neighbour that would take its rows. Half the
    centers are judged against the other half, so that two neighbours are never both given up.
    """
    judged, others = np.array_split(rng.permutation(len(centers)), 2)
    if not len(others):
        return others, others
    keys = ExactRows(centers, objective.metric, speed).nearest(judged, centers[others])[1]
    worths = sizes[judged] * objective.losses(keys)
    order = np.argsort(worths, kind="stable")
    order = order[worths[order] <= IDLE * worths[order[len(order) // 2]]]
    costly = np.argsort(-costs, kind="stable")
    costly = costly[~np.isin(costly, judged[order], kind="table")][: len(order)]
    pays = worths[order[: len(costly)]] < GAIN * costs[costly]
    return judged[order[: len(costly)]][pays], costly[pays]


def refilled(rows: Rows, at: Array, centers: Array, closest: Array) -> Array:
    """Move the centers that seem to have no rows onto the farthest of the rows `at`.

    `closest` has the best row that each center won lately. A center that wins none of those is
    taken for empty.
    """
    for _ in range(REFILLS):
        won = np.bincount(rows.nearest(closest, centers)[0], minlength=len(centers))
        if not len(empty := np.flatnonzero(won == 0)):
            break
        keys = rows.nearly_nearest(at, centers)[1]
        keys, places = np.unique(keys, return_index=True)  # no copies
        farthest = at[places[keys > 0][::-1][: len(empty)]]
        centers[empty[: len(farthest)]] = rows.points(farthest)
        closest = np.append(closest, farthest)
    return centers
