"""Many picks from each pass.

A row's gap only ever falls, so a pass can keep the farthest rows (the pool) and a floor that no
other row beats. While the pool's farthest row beats that floor, it is the very pick that another
pass would have made. A pool of one row is the classic schedule.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamcentroid.algorithms.kcenter import tuning
from streamcentroid.algorithms.kcenter.centers import GrowingCenters
from streamcentroid.algorithms.kcenter.farthest import Everything, Farthest, Resumed, Spilling
from streamcentroid.algorithms.kcenter.forecast import Forecast
from streamcentroid.algorithms.kcenter.guessing import Guesser
from streamcentroid.algorithms.kcenter.resuming import resume
from streamcentroid.algorithms.kcenter.rounds import exhaust, rounds
from streamcentroid.algorithms.kcenter.spilling import SpilledPool
from streamcentroid.algorithms.kcenter.traversal import Cover, Goal, Traversal
from streamcentroid.algorithms.pool import BOTTOM, First, Pool, Rank, Sample
from streamcentroid.metrics.base import DistanceFilter, Metric
from streamcentroid.metrics.centers import Vectors
from streamcentroid.passes.protocol import Algorithm, Pass, State, Sweep
from streamcentroid.passes.spilled_array import SpilledArray
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunks import Chunk


@dataclass(frozen=True)
class Plan:
    """How to go about it. Nothing here changes the picks."""

    rows: int  # at most
    pool_rows: int  # in memory; 1 for the classic schedule
    in_memory: bool  # the rows are cheap to visit again
    compiled: bool = False
    boxed: bool = False  # pools and centers are held in trees of boxes
    spilled_rows: int = 0  # of a larger pool on disk, to be used in its place
    is_patient: bool = False  # it spills only once a few passes have fallen short
    held_picks: int | None = None  # whose vectors stay in memory; by default all
    folder: Path | None = None  # for the others

    @property
    def size(self) -> int:
        return self.spilled_rows or self.pool_rows

    @property
    def inner_rows(self) -> int:
        """The most in a pool within the one on disk."""
        return min(self.pool_rows, self.spilled_rows // tuning.NARROWING)

    @property
    def held_rows(self) -> int:
        """Of the pool on disk, the rows that stay in memory. They need no spare slots."""
        return (self.pool_rows - self.inner_rows) * 4 // 3

    def farthest(self, traversal: Traversal, floor: Rank, spent: Any = None) -> Farthest:
        arguments = traversal, self.size, floor, spent
        return Spilling(self.held_rows, *arguments) if self.spilled_rows else Farthest(*arguments)


class Known(NamedTuple):
    """What is known of the rows without a pass."""

    start: Chunk | None = None  # the first center, if none is inherited; by default the first row
    sample: Array | None = None  # a few typical rows, to set up the filter
    everything: Chunk | None = None


def kcenter(
    metric: Metric, goal: Goal, plan: Plan, known: Known, inherited: Vectors, state: State | None
) -> Algorithm[Cover | None]:
    """Add to the `inherited` centers, if there are any, and to the picks in `state`."""
    start, sample, everything = known
    if sample is None and state and len(state["rows"]):
        sample = state["x"]
    all_fit = plan.pool_rows > 1 and plan.rows <= plan.pool_rows
    if sample is None or (all_fit and not everything):
        first = (yield Sweep([First(plan.rows if all_fit else 16)])).pop().close()
        if not len(first.chunk):
            return None
        is_everything = first.floor == BOTTOM and plan.pool_rows > 1
        rows = first.chunk.in_order() if plan.boxed else first.chunk
        del first
        sample, start = rows.x, start or rows[rows.rows.argmin()[None]]
        everything = rows if is_everything else None
    most = min(goal.k, plan.rows)
    picks = SpilledArray(most, plan.held_picks or most, plan.folder)
    is_tiny = everything and everything.x.size < tuning.UNFILTERED and not len(inherited)
    distance_filter = DistanceFilter(metric) if is_tiny else metric.filter(sample, plan.compiled)
    centers = GrowingCenters(distance_filter, inherited, plan.boxed, picks)
    traversal = Traversal(centers, goal)
    if state and len(state["rows"]):
        yield from resume(traversal, state)
    elif not len(inherited):
        assert start
        traversal.extend(start, np.array([np.inf]))
    if everything:
        yield from exhaust(traversal, everything, None, BOTTOM)
        return traversal.outcome(len(everything))
    count = yield from _passes(traversal, plan)
    return traversal.outcome(count) if count else None


def _passes(traversal: Traversal, plan: Plan) -> Algorithm[int]:
    """Pick from one pool after another, until the goal is met. Counts the rows."""
    forecast = guesser = check = pool = None
    seen = gained = count = 0
    plan, later = (replace(plan, spilled_rows=0), plan) if plan.is_patient else (plan, None)
    while traversal.wanted:
        yield traversal.progress()
        if later and (count := count + 1) > tuning.PATIENCE and traversal.wanted > 2 * gained:
            plan, later, pool = later, None, None
        if forecast and guesser:
            floor = forecast.floor(plan.size, gained, plan.in_memory or plan.size >= plan.rows)
            check = guesser.guess(forecast.gaps)
            passes = [plan.farthest(traversal, floor, pool), *filter(None, [check])]
        else:
            passes = _opening(traversal, plan)
        pool, *others = yield Sweep(passes, owner=traversal)
        before, met, seen = traversal.count, len(traversal.centers), seen or pool.seen
        met *= not isinstance(passes[0], Everything)
        if guesser and check:
            guesser.accept(check, others.pop())
        rows = yield from _spend(traversal, plan, pool, met)
        if pool.floor == BOTTOM or not traversal.wanted:
            break
        gained = traversal.gained(before)
        if others:
            sample = others.pop().close().chunk
            forecast, guesser = Forecast(traversal, sample, seen), Guesser(traversal, sample)
        if guesser and traversal.wanted > gained:
            guesser.study(rows)
        del rows
    return seen


def _opening(traversal: Traversal, plan: Plan) -> list[Pass]:
    """A first pass, whose floor cannot be foreseen. Beside it goes a sample for the later ones."""
    centers = len(traversal.centers)
    if plan.spilled_rows >= plan.rows:
        kind = Spilling if centers == 1 else Everything
        return [kind(plan.held_rows, traversal, plan.rows, BOTTOM)]
    if plan.in_memory or (centers == 1 and plan.size < tuning.MANY * plan.rows):
        farthest = Farthest(traversal, tuning.opening(plan.pool_rows, centers), BOTTOM)
    elif traversal.count > 1 and not plan.spilled_rows:
        farthest = Resumed(traversal, plan.size, BOTTOM)
    else:
        farthest = plan.farthest(traversal, BOTTOM)
    if plan.size < tuning.FORECAST_FROM:
        return [farthest]
    count = tuning.sample_rows(plan.rows, plan.pool_rows)
    step = min(13, plan.rows // count // 8 | 1)  # odd, as data often repeats with an even period
    return [farthest, Sample(count, step=step)]


def _spend(
    traversal: Traversal, plan: Plan, pool: Pool | SpilledPool, met: int
) -> Algorithm[Chunk | SpilledPool]:
    """Pick from a pool whose values account for `met` centers. Returns its rows."""
    if isinstance(pool, Pool):
        rows, values, floor, _ = pool.close()
        memo = traversal.centers.memos(values, met, False, len(rows), traversal.wanted)
        yield from exhaust(traversal, rows, memo, floor)
        return rows
    if len(pool):
        shape = len(pool), traversal.wanted
        pool.close(lambda values: traversal.centers.memos(values, met, False, *shape))
        size = min(plan.pool_rows, tuning.inner_rows(len(pool), pool.width))
        yield from rounds(traversal, pool, size, pool.floor)
    return pool
