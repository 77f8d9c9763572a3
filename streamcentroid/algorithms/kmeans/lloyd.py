"""Lloyd's algorithm (1982) on rows in memory: label each row, move each center to its rows' mean.

Most of the way is covered in mini-batches (Sculley, 2010), after each of which the centers move. A
center is a running mean of the rows that it has won, in which old batches fade, as later labels
are better. Where the rows are few, plain rounds over all of them then run to the end.
"""

import numpy as np

from streamcentroid.algorithms.kmeans import sizing
from streamcentroid.algorithms.kmeans.objective import Objective, Pulls
from streamcentroid.algorithms.kmeans.rows import CodedRows, ExactRows, Rows, Speed
from streamcentroid.algorithms.kmeans.seeding import seeds
from streamcentroid.algorithms.kmeans.splitting import idle_and_costly, refilled
from streamcentroid.metrics.base import Metric
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.passes.protocol import Algorithm, Share, drive, serve_here
from streamcentroid.shards.blocks import Array

EARLY = 0.7  # the share of the batches in which clusters may be split, and in which...
MEMORY = 64  # ...a center rests on no more than about so many rows, so that it keeps moving
NUDGE = 0.1  # of the way to a row, where a split cluster's new center starts
FLOOR = 0.05  # of the median distance: a nearer row weighs no more in a batch's Weiszfeld step


def train(
    x: Array,
    k: int,
    seed: int = 0,
    metric: Metric = METRICS["euclidean"],
    median: bool = False,
    compiled: bool = False,
    threads: int = 1,
    coding: type[CodedRows] = CodedRows,
) -> Array:
    """k float64 centers for the rows of `x`, or as many as there are distinct rows.

    `metric` is Euclidean or cosine. Neither `compiled`, `threads` nor the CPU changes a bit.
    """
    objective, speed = Objective(metric, median), Speed(compiled, threads)
    order = np.random.default_rng(seed).permutation(len(x))
    return drive(fit(x, order, k, seed, objective, speed, True, coding), serve_here)


def fit(
    x: Array,
    order: Array,
    k: int,
    seed: int,
    objective: Objective,
    speed: Speed,
    is_everything: bool,
    coding: type[CodedRows] = CodedRows,
) -> Algorithm[Array]:
    """Centers for the rows `x[order]`, which is a random order. Codes are used where they serve."""
    rows, centers = ExactRows(x, objective.metric, speed), None
    if sizing.is_coded(k, x.shape[1], len(order)):
        coded = coding.of(x, x[order[:64]], objective.metric, speed)
        centers = yield from mini_batches(coded, order, k, seed, objective)
    if centers is None:
        centers = yield from mini_batches(rows, order, k, seed, objective)
    assert centers is not None
    for _ in range(sizing.rounds(k, x.shape[1], len(order)) if is_everything else 0):
        labels, keys = rows.nearest(order, centers)
        found = pulls(rows, order, centers, labels, keys, objective)
        centers, is_at_rest = objective.moved(centers, found)
        if is_at_rest:
            break
    return centers


def pulls(
    rows: Rows, at: Array, centers: Array, labels: Array, keys: Array, objective: Objective
) -> Pulls:
    weights, k = objective.weights(keys), len(centers)
    sums = rows.residuals(at, centers, labels, weights)
    terms = weights, weights == 0, weights * np.sqrt(keys)
    return Pulls(sums, *(np.bincount(labels, each, k) for each in terms))


def nearest_members(labels: Array, keys: Array, numbers: Array, k: int) -> tuple[Array, Array]:
    """Each cluster's least key, or infinity, and the lowest number of a row that has it."""
    least, members = np.full(k, np.inf), np.full(k, np.iinfo(np.int64).max)
    np.minimum.at(least, labels, keys)
    (nearest,) = (keys == least[labels]).nonzero()
    np.minimum.at(members, labels[nearest], numbers[nearest])
    return least, members


def mini_batches(
    rows: Rows, order: Array, k: int, seed: int, objective: Objective
) -> Algorithm[Array | None]:
    """Seed, then train. Returns None if the rows are codes that are too coarse for this data."""
    rng, width = np.random.default_rng([seed, 1]), rows.points(order[:1]).shape[1]
    few = order[: sizing.seeding_rows(k, width, len(order))]
    closest, keys = seeds(rows, few, k, objective, rng)
    mean_key = (keys / len(keys)).sum()
    if isinstance(rows, CodedRows) and not rows.noise(order) < rows.most_noise * mean_key:
        return None
    if len(closest) < k and len(few) < len(order):
        closest = seeds(rows, order, k, objective, rng)[0]
    centers, k = rows.points(closest), len(closest)
    size = sizing.batch_rows(k, width, len(order))
    count = -(-sizing.visits(k, width, len(order)) // size)
    means, won, sizes, costs = centers.copy(), np.zeros(k), np.zeros(k), np.zeros(k)
    for t in range(1, count + 1):
        yield Share("training", (t - 1) / count)
        at = order.take(np.arange((t - 1) * size, t * size) % len(order))
        labels, keys = rows.nearly_nearest(at, centers)
        least, examples = nearest_members(labels, keys, at, k)
        closest = np.where(least < np.inf, examples, closest)
        is_early = t < EARLY * count
        won *= min((t - 1) / t, max(0, 1 - size / k / MEMORY) if is_early else 1)
        weights = objective.weights(keys, FLOOR)
        won += np.bincount(labels, weights, k)
        means += rows.residuals(at, means, labels, weights) / np.where(won, won, 1)[:, None]
        if is_early:
            sizes = (sizes + np.bincount(labels, minlength=k) / size) / 2
            costs = (costs + np.bincount(labels, objective.losses(keys) / size, k)) / 2
            centers = objective.placed(means, centers)
            idle, costly = idle_and_costly(centers, sizes, costs, objective, rows.speed, rng)
            member = np.zeros(k, np.int64)
            np.maximum.at(member, labels, np.arange(size))
            means[idle] = means[costly] + NUDGE * (rows.points(at[member[costly]]) - means[costly])
            for tally in won, sizes, costs:
                tally[idle] = tally[costly] = tally[costly] / 2
        centers = objective.placed(means, centers)
    return refilled(rows, at, centers, closest)
