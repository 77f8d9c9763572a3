"""Strata: the parts of the data that each get a set number of picks.

There is one, unless the picks are balanced over k-means clusters.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamcentroid.algorithms.pool import among
from streamcentroid.algorithms.sample import sizing
from streamcentroid.algorithms.sample.reference import Draw, Drawing, Reference
from streamcentroid.metrics.base import Metric
from streamcentroid.metrics.centers import Centers
from streamcentroid.passes.protocol import Algorithm, one_pass
from streamcentroid.shards.blocks import Array, ranges, tiles
from streamcentroid.shards.chunks import positions_by_value

NONE = np.empty(0, np.int64)


@dataclass(frozen=True)
class Stratum:
    reference: Reference
    is_free: Array  # for each of those rows, whether it may be picked: it equals no given row
    given: Array  # the positions of the given rows that belong here
    picks: int = 0

    def part(self, at: Array, given: Array) -> "Stratum":
        return Stratum(self.reference[at], self.is_free[at], given)


def apportion(picks: int, strata: list[Stratum], weights: list[int]) -> list[Stratum]:
    """Share out picks so that, with the given rows, they go by these weights (Webster's method).

    What a stratum has too few free rows for goes to the others.
    """
    most = np.array([min(picks, np.count_nonzero(each.is_free)) for each in strata])
    if len(strata) > 1:
        owners = np.arange(len(strata)).repeat(most)
        seats = ranges(np.array([len(each.given) for each in strata]), most)
        order = np.argsort((seats + 0.5) / np.array(weights)[owners], kind="stable")
        most = np.bincount(owners[order[:picks]], minlength=len(strata))
    return [replace(each, picks=count) for each, count in zip(strata, most.tolist())]


def fingerprints(x: Array, metric: Metric) -> Array:
    """64 bits for each row, which rows at distance 0 share whatever their type."""
    found = np.empty(len(x), np.uint64)
    for tile in tiles(*x.shape):
        bits = (metric.lift(x[tile]) + 0.0).view(np.uint64)  # -0 is 0
        bits += np.arange(x.shape[1], dtype=np.uint64) * 0x9E3779B97F4A7C15
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            bits ^= bits >> 31
            bits *= multiplier
        found[tile] = (bits ^ bits >> 31).sum(axis=1)
    return found


@dataclass(frozen=True)
class Sorter:
    """Tells which stratum a row is in, and whether it is free."""

    metric: Metric
    centers: Array | None
    taken: Array  # the given rows' fingerprints, sorted
    short: tuple[int, ...] = ()  # the strata that want more rows

    def labels(self, x: Array) -> Array:
        if self.centers is None or not len(x):
            return np.zeros(len(x), np.int64)
        return Centers(self.metric.filter(self.centers, False), self.centers, False).nearest(x)[0]

    def is_free(self, x: Array) -> Array:
        if not len(self.taken):
            return np.ones(len(x), bool)
        return ~among(fingerprints(x, self.metric), self.taken)

    def is_wanted(self, x: Array) -> Array:
        wanted = np.isin(self.labels(x), self.short)
        wanted[wanted] = self.is_free(x[wanted])
        return wanted

    def sort(self, reference: Reference, given: Array, threads: int) -> list[Stratum]:
        whole = Stratum(reference, np.ones(len(reference), bool), np.arange(len(given)))
        if len(self.taken):
            whole.is_free[:] = reference.each(lambda x, _: self.is_free(x), bool, threads)
        if self.centers is None:
            return [whole]
        rows = positions_by_value(reference.each(lambda x, _: self.labels(x), int, threads))
        own = positions_by_value(self.labels(given))
        return [whole.part(rows.get(c, NONE), own.get(c, NONE)) for c in range(len(self.centers))]


def sorter_for(
    reference: Reference, k: int, given: Array, metric: Metric, seed: int, threads: int
) -> Sorter:
    """Into at most k clusters, each of which has a row of the reference."""
    sorter = Sorter(metric, None, np.sort(fingerprints(given, metric)))
    if k < 2:
        return sorter
    from streamcentroid.algorithms.kmeans.lloyd import train
    from streamcentroid.algorithms.kmeans.rows import SteadyRows

    x = reference[: sizing.reference_rows(k)].vectors()
    centers = train(x, min(k, len(x)), seed, metric, threads=threads, coding=SteadyRows)
    return replace(sorter, centers=centers[np.unique(replace(sorter, centers=centers).labels(x))])


def stratify(
    reference: Reference,
    is_everything: bool,
    picks: int,
    given: Array,
    sorter: Sorter,
    drawing: Drawing,
    threads: int,
) -> Algorithm[list[Stratum]]:
    """The strata, with the picks spread evenly over them.

    Strata that run out of free rows may have more in the data. Another pass then draws a reference
    from their free rows alone. It has more rows than there are picks, so it fills one at least.
    """
    strata, size = sorter.sort(reference, given, threads), len(reference)
    while True:
        strata = apportion(picks, strata, [1] * len(strata))
        short = [c for c, each in enumerate(strata) if each.picks == each.is_free.sum()]
        if is_everything or not short:
            return strata
        draw = Draw(size, drawing, True, replace(sorter, short=tuple(short)).is_wanted)
        pool = yield from one_pass(draw)
        is_everything = pool.seen <= size
        more = sorter.sort(draw.reference(pool, size), given, threads)
        for c in short:
            if len(more[c].reference) > strata[c].picks:
                strata[c] = more[c]
