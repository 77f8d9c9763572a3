"""Applies the rule to each group: small ones as tasks of their own, and the others in turn."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from streamcentroid.algorithms.dedup import sizing, tables
from streamcentroid.algorithms.dedup.greedy import greedy
from streamcentroid.algorithms.dedup.joins import Joins
from streamcentroid.algorithms.dedup.meter import Meter, work
from streamcentroid.algorithms.dedup.ranking import Ranking
from streamcentroid.algorithms.dedup.rule import Nearest, Rule
from streamcentroid.algorithms.dedup.stores import Ranked, Space
from streamcentroid.passes.protocol import (
    Algorithm,
    Outcome,
    Progress,
    Share,
    State,
    Tasks,
    drive,
    serve_here,
)
from streamcentroid.shards.blocks import Array, slices

TASK_BYTES = 8 << 20  # of small groups' vectors


def decide(rule: Rule, ranking: Ranking, space: Space, state: State | None) -> Algorithm[Nearest]:
    """Each row's nearest kept row, by its rank within the group, or -1 if it is kept itself."""
    starts, given = ranking.starts, ranking.given
    nearest, done = Nearest.none(starts[-1]), 0
    if state:
        done = len(state["ranks"])
        nearest.ranks[:done], nearest.keys[:done] = state.pop("ranks"), state.pop("keys")

    def reach(end: int) -> Algorithm[None]:
        yield Progress(0, None, lambda: {"ranks": nearest.ranks[:end], "keys": nearest.keys[:end]})

    before = np.r_[0, np.cumsum(work(np.diff(starts), given, rule.is_against))]
    task_bytes = min(TASK_BYTES, space.room // 4 // max(2 * space.threads, space.in_flight))
    most = max(1, min(sizing.ALONE_ROWS, task_bytes // ranking.store.row_bytes))
    group = int(starts.searchsorted(done, "right")) - 1
    large = np.flatnonzero(np.diff(starts) > most) if len(given) > 1 else np.zeros(1, int)
    for end in [*large[large >= group].tolist(), len(given)]:
        batches = list(_batches(starts, group, end, most))
        tasks = (partial(_alone, rule, _Batch.of(ranking, *batch)) for batch in batches)
        for (first, last), found in zip(batches, (yield Tasks(tasks, travel=True))):
            own = nearest[starts[first] : starts[last]]
            own.ranks[:], own.keys[:] = found.ranks, found.keys
            yield Share("comparing", before[last] / before[-1])
            yield from reach(starts[last])
        if end < len(given):
            own_rows = slice(*starts[end : end + 2])
            start, count = int(starts[end]), int(given[end])
            meter = Meter(count, rule.is_against, before[end], before[-1], len(given) == 1)
            rows = Ranked(ranking.store, ranking.places[own_rows])
            joins = Joins(rule, rows, count, nearest[own_rows], space, meter)
            yield from greedy(joins, max(count, done - start), lambda n: reach(start + n))  # noqa: B023
            del joins
        group = end + 1
    return nearest


def _batches(starts: Array, first: int, end: int, most: int) -> Iterator[tuple[int, int]]:
    """Runs of groups that have `most` rows at most."""
    while first < end:
        last = min(end, max(first + 1, int(starts.searchsorted(starts[first] + most, "right")) - 1))
        yield first, last
        first = last


class _Batch(NamedTuple):
    x: Array
    starts: Array
    given: Array

    @staticmethod
    def of(ranking: Ranking, first: int, last: int) -> "_Batch":
        starts = ranking.starts[first : last + 1]
        x = ranking.store[ranking.places[starts[0] : starts[-1]]]
        return _Batch(x, starts - starts[0], ranking.given[first:last])


def _alone(rule: Rule, batch: _Batch) -> Nearest:
    def reach(end: int) -> Algorithm[None]:
        yield from ()

    nearest, space = Nearest.none(len(batch.x)), Space(sizing.THREAD_BYTES)
    for start, end, given in zip(
        *map(np.ndarray.tolist, (batch.starts, batch.starts[1:], batch.given))
    ):
        x, own = batch.x[start:end], nearest[start:end]
        if given or len(x) > sizing.LEAF_ROWS:
            rows, meter = Ranked(x, np.arange(len(x))), Meter(given, rule.is_against, 0, 1, False)
            drive(greedy(Joins(rule, rows, given, own, space, meter), given, reach), serve_here)
        elif len(x) > 1 and not rule.is_against:
            found = tables.in_turn(rule, x)
            own.ranks[:], own.keys[:] = found.ranks, found.keys
    return nearest


@dataclass(slots=True)
class Thinning(Outcome):
    kept: int
    dropped: int


def outcomes(ranking: Ranking, nearest: Nearest) -> dict[int, Thinning]:
    """Of the groups that have usable rows."""
    found, starts = {}, ranking.starts.tolist()
    for group, rows in enumerate((np.diff(ranking.starts) - ranking.given).tolist()):
        if rows:
            dropped = int(np.count_nonzero(nearest.ranks[starts[group] : starts[group + 1]] >= 0))
            found[group] = Thinning(rows, rows - dropped, dropped)
    return found


class Drops(NamedTuple):
    """Dropped rows, in the order of their numbers."""

    rows: Array
    kept_rows: Array
    distances: Array
    inherited: Array  # whether the kept row is a given one


def drops(rule: Rule, ranking: Ranking, nearest: Nearest) -> Drops:
    at = (nearest.ranks >= 0).nonzero()[0].astype(nearest.ranks.dtype)
    at = at[ranking.numbers[at].argsort(kind="stable")]
    rows = ranking.numbers[at]
    found = Drops(rows, np.empty_like(rows), np.empty(len(at)), np.empty(len(at), bool))
    for part in slices(len(at), 1 << 16):
        groups, ranks = ranking.starts.searchsorted(at[part], "right") - 1, nearest.ranks[at[part]]
        found.kept_rows[part] = ranking.numbers[ranking.starts[groups] + ranks]
        found.distances[part] = rule.metric.report(nearest.keys[at[part]])
        found.inherited[part] = ranks < ranking.given[groups]
    return found
