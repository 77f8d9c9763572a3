"""k-center near the optimum: search on a coreset, and let passes over all the rows be the judge.

The coreset starts as many farthest-first picks and a sample. Each round finds better centers for
it; a pass then measures their true radius, and adds the rows that they serve worst. The first
centers to be judged are Gonzalez's, and only better ones replace them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamcentroid.algorithms.farthest import FarthestRows
from streamcentroid.algorithms.kcenter.flat import FlatQueue
from streamcentroid.algorithms.kcenter.gonzalez import PICKED
from streamcentroid.algorithms.kcenter.traversal import Cover
from streamcentroid.algorithms.pool import BOTTOM, Best, Sample, among
from streamcentroid.algorithms.refine import tuning
from streamcentroid.algorithms.refine.bounds import Bounds
from streamcentroid.algorithms.refine.coreset import Coreset
from streamcentroid.algorithms.refine.descent import Descent, Goal
from streamcentroid.algorithms.refine.judging import (
    FarthestDrawn,
    NearestDrawn,
    Reaches,
    best_of,
    extended,
    is_drawn,
)
from streamcentroid.algorithms.refine.search import search
from streamcentroid.metrics.base import FEW_DIMENSIONS
from streamcentroid.metrics.centers import Centers
from streamcentroid.passes.protocol import Algorithm, Pass, Progress, Resident, State, Sweep
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunks import Chunk


@dataclass(slots=True)
class RefinedCover(Cover):
    """The outcome. Its trace is how far each pick reaches."""

    row_bound: float
    outliers: Array


class Judged(NamedTuple):
    """Centers, as all the rows find them."""

    picks: Array
    radius: float  # a key
    farthest: Array  # the outliers and then the witness, while there are unpicked rows


class Refinement:
    """Of Gonzalez's first `goal.k` picks, on so many `rows`. His `traversal` goes on past them."""

    def __init__(self, goal: Goal, given: Centers, traversal: Chunk, rows: int) -> None:
        self.goal, self.given, self.traversal, self.rows = goal, given, traversal, rows
        self._width = traversal.x.shape[1]
        self._first = traversal[: tuning.traversed_rows(goal.k, self._width)]
        self._thinning = tuning.thinning(goal.outliers)
        masses = self._thinning * is_drawn(self._first.rows, self._thinning)
        self.coreset = Coreset.of(self._first, masses, given).joined([])

    def run(self, state: State | None = None) -> Algorithm[RefinedCover]:
        goal, picks = self.goal, self.traversal.rows[: self.goal.k]
        number: int | None = 0  # of the next round, if there is one
        if state:
            self.coreset, best = Coreset(*state.pop("coreset")), Judged(*state["best"])
            picks, number = state["picks"], state["round"]
        else:
            best = yield from self._judge(picks, None)
        while number is not None:
            yield self._progress(best, picks, number)
            is_whole = self._is_whole
            picks = self._search(picks, number, 1.0 if is_whole else tuning.margin(number))
            found = yield from self._judge(picks, number)
            is_short = len(picks) < goal.k and found.radius > goal.close_enough
            if not is_short:
                best = min(found, best, key=lambda each: goal.score(each.radius, len(each.picks)))
            rounds = tuning.ROUNDS + tuning.REPAIRS * is_short
            number = None if is_whole or number + 1 >= rounds else number + 1
        yield self._progress(best, picks, number)
        return (yield from self._outcome(best))

    @property
    def _is_whole(self) -> bool:
        """Whether every row is in the coreset, and stands for itself."""
        return np.count_nonzero(self.coreset.masses == 1) == self.rows

    def _progress(self, best: Judged, picks: Array, number: int | None) -> Progress:
        traversal = self.traversal.rows, self.traversal.x, self.rows, self.goal.k
        state = {"traversal": traversal, "best": best, "picks": picks, "round": number}
        radius = float(self.given.metric.report(best.radius))
        return Progress(len(best.picks), radius, lambda: state | {"coreset": self.coreset})

    def _search(self, picks: Array, number: int, margin: float) -> Array:
        """Better picks for the coreset. A radius to reach is cut, for the rows that it lacks."""
        rows, goal = self.coreset.rows, self.goal
        goal = replace(goal, close_enough=goal.close_enough * margin) if goal.has_radius else goal
        descent = Descent(self.coreset, self.given, self._spread(), goal)
        picks = rows[search(descent, rows.searchsorted(picks), number).centers]
        return np.r_[picks[: goal.pinned], np.sort(picks[goal.pinned :])]

    def _spread(self) -> Array:
        """Many farthest-first picks, as positions in the coreset."""
        pool, metric = Chunk(self.coreset.rows, self.coreset.x), self.given.metric
        count = tuning.spread_rows(self.goal.k, len(pool))
        if len(self._first) >= count or not self.goal.k or self._width > FEW_DIMENSIONS:
            return pool.rows.searchsorted(self._first.rows)
        gaps = np.r_[PICKED, metric.table(pool.x[1:], pool.x[:1])[:, 0]]
        if self.given.boxed:
            from streamcentroid.algorithms.kcenter.boxed import BoxedQueue

            return np.r_[0, BoxedQueue(metric, pool, gaps).take(count - 1, BOTTOM)[0]]
        return np.r_[0, FlatQueue(self.given.filter, pool, gaps, None).take(count - 1, BOTTOM)[0]]

    def _vectors(self, picks: Array) -> Array:
        return self.coreset.x[self.coreset.rows.searchsorted(picks)]

    def _centers(self, picks: Array) -> Centers:
        return extended(self.given, self._vectors(picks))

    def _sweep(self, *passes: Pass) -> Sweep:
        """Once the coreset is all the rows, the input is not read again."""
        everything = Resident(Chunk(self.coreset.rows, self.coreset.x))
        return Sweep(passes, everything if len(self.coreset.rows) == self.rows else None)

    def _judge(self, picks: Array, number: int | None) -> Algorithm[Judged]:
        """Measure a round's picks, or the first ones, and add rows to the coreset."""
        centers, outliers = self._centers(picks), self.goal.outliers
        count = min(self.rows, tuning.added_rows(self.goal.k, self._width, number))
        exact = FarthestRows(centers, min(self.rows, max(count, outliers + 1 + len(picks))))
        drawing = self._drawing(centers, count, number)
        pool, *pools = yield self._sweep(exact, *(each for each, _ in drawing))
        farthest, gaps = exact.ranked(pool.close())
        at = np.flatnonzero(~among(farthest.rows, np.sort(picks)))[: outliers + 1]
        parts = [Coreset.of(farthest[:count], 1, self.given)] if self._thinning == 1 else []
        for each, mass in drawing:
            parts.append(Coreset.of(best_of(pools.pop(0), each.size), mass, self.given))
        self.coreset = self.coreset.joined(parts)
        return Judged(picks, float(gaps[at[-1]]) if len(at) > outliers else 0.0, farthest.rows[at])

    def _drawing(self, centers: Centers, count: int, number: int | None) -> list[tuple[Best, int]]:
        """The passes that draw rows for the coreset, each with the mass of its rows."""
        if self._is_whole:
            return []
        one_in = self._thinning if self._thinning > 1 else self.rows // (tuning.LAYER * count)
        drawing: list[tuple[Best, int]] = []
        if one_in > 1:
            drawing.append((FarthestDrawn(centers, count, one_in), one_in))
        if number is None:
            mass = max(
                -(-self.rows // tuning.sample_rows(self.goal.k, self._width)), self._thinning
            )
            drawing.append((Sample(-(-self.rows // mass)), mass))
        elif number + 1 < tuning.ROUNDS:
            mass = int(not self.goal.outliers)  # with none, the radius is that of every row
            drawing.append((NearestDrawn(centers, count // 2 + 1, max(1, one_in)), mass))
        if number == 0 and self._thinning == 1 and self._width <= FEW_DIMENSIONS:
            # A stray row beside a center is well served, and so unseen, until that center moves.
            spread = extended(self.given, self.coreset.x[self._spread()])
            drawing.append((FarthestRows(spread, count // 8), 1))
        return drawing

    def _outcome(self, best: Judged) -> Algorithm[RefinedCover]:
        picks, count, report = best.picks, self.goal.outliers, self.given.metric.report
        outliers, witness = best.farthest[:count], best.farthest[count:]
        bounds = Bounds(self.given, self.traversal.x, len(picks), count)
        reaches, *totals = yield self._sweep(
            Reaches(self._centers(picks), outliers), *bounds.passes
        )
        lower_bound, row_bound = bounds.figures(totals)
        return RefinedCover(
            self.rows,
            picks,
            report(reaches[1:]),
            self._vectors(picks),
            float(report(best.radius)),
            lower_bound,
            int(witness[0]) if len(witness) else None,
            row_bound,
            outliers,
        )
