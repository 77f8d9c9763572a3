"""Better centers for a coreset: cover it within a smaller radius, again and again.

Once the radius is small enough, cover it with fewer centers instead. Each attempt asks for a
*stride* more than the best so far, and the stride shrinks whenever an attempt fails.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamcentroid.algorithms.pool import HASH_BITS, row_hash
from streamcentroid.algorithms.refine import tuning
from streamcentroid.algorithms.refine.coreset import GIVEN, Coreset, Solution, farthest
from streamcentroid.algorithms.refine.ranks import least_key, rank
from streamcentroid.algorithms.refine.set_cover import SetCover
from streamcentroid.metrics.centers import Centers
from streamcentroid.shards.blocks import Array


@dataclass(frozen=True)
class Goal:
    k: int  # at most
    close_enough: float  # a key within which fewer centers are better than nearer ones, or -1
    outliers: int
    pinned: int  # how many of the first centers must stay

    @property
    def has_radius(self) -> bool:
        return self.close_enough >= 0

    def score(self, radius: float, centers: int) -> tuple[float, int]:
        """The lower, the better."""
        return (0.0, centers) if radius <= self.close_enough else (radius, 0)


@dataclass
class Descent:
    coreset: Coreset
    given: Centers
    spread: Array  # the positions of the farthest-first picks, in their order
    goal: Goal

    def can_improve(self, best: Solution) -> bool:
        if best.radius <= self.goal.close_enough:
            return len(best.centers) > self._fewest
        return len(best.centers) > self.goal.pinned and rank(best.radius) > 0

    @property
    def _fewest(self) -> int:
        return max(self.goal.pinned, int(not len(self.given)))

    def improve(self, best: Solution, stage: tuning.Stage, seed: int) -> Array:
        """One stage, among candidates that are drawn around the `best` centers."""
        goal, k, (rows, width) = self.goal, len(best.centers), self.coreset.x.shape
        candidates, room = self._candidates(best, stage, seed), min(rows, tuning.elements(goal.k))
        cover = SetCover(self.coreset, self.given.filter, candidates, room, goal.outliers, seed)
        cover.start_from(best.centers)
        found, stride, count = best, stage.stride, 2 * self._left_out(best)
        hardest = self._worst(best.gaps, self.coreset.masses > 0, count)
        cover.add(hardest[: count + tuning.FIRST_ELEMENTS * k], best.gaps)
        end = cover.steps + stage.steps
        while cover.steps < end and self.can_improve(best):
            limit = self._aim(cover, best, stride)
            patience = stage.steps // tuning.ATTEMPTS if stride else end - cover.steps
            if not cover.solve(limit, goal.pinned, patience):
                if not stride:  # the steps are spent, or no center is free to move
                    break
                stride = stride / 3 if stride > tuning.LEAST_STRIDE else 0
                if len(cover.centers) < len(best.centers) or goal.outliers:
                    cover.start_from(best.centers)
                continue
            found, searched = self.remeasure(found, cover.centers, limit)
            cover.steps += tuning.measuring_steps(rows, searched, k, width)
            is_missed = (found.gaps >= least_key(limit)) & (self.coreset.masses > 0)
            is_missed[cover.elements] = False
            cover.add(self._worst(found.gaps, is_missed, self._left_out(found)), found.gaps)
            if self.score(found) < self.score(best):
                best = found
            elif not is_missed.any():  # it is past the radius by less than a rank
                break
        return best.centers

    def score(self, solution: Solution) -> tuple[float, int]:
        return self.goal.score(solution.radius, len(solution.centers))

    def _aim(self, cover: SetCover, best: Solution, stride: float) -> int:
        """Set up an attempt, and give the rank that it must stay under."""
        if best.radius > self.goal.close_enough:
            return max(1, int(rank(best.radius * (1 - stride))))
        k, limit = len(best.centers), int(rank(self.goal.close_enough)) + 1
        while len(cover.centers) > max(self._fewest, k - max(1, int(k * stride))):
            cover.drop_one(limit, self.goal.pinned)
        return limit

    def measure(self, centers: Array) -> Solution:
        labels, gaps = self.coreset.nearest(centers, self.given, slice(None))
        return Solution(centers, labels, gaps, self.coreset.radius(gaps, self.goal.outliers))

    def remeasure(self, last: Solution, centers: Array, limit: int) -> tuple[Solution, int]:
        """Search only the rows that lost their center or may be uncovered, and count them."""
        stays = np.zeros(len(last.gaps) + 1, bool)
        stays[centers] = stays[GIVEN] = True
        (due,) = (~stays[last.labels] | (last.gaps >= least_key(limit))).nonzero()
        labels, gaps = last.labels.copy(), last.gaps.copy()
        labels[due], gaps[due] = self.coreset.nearest(centers, self.given, due)
        radius = self.coreset.radius(gaps, self.goal.outliers)
        if rank(radius) < limit:
            return self.measure(centers), len(due) + len(gaps)
        return Solution(centers, labels, gaps, radius), len(due)

    def _left_out(self, solution: Solution) -> int:
        return int(np.count_nonzero(self.coreset.masses[solution.gaps > solution.radius]))

    @cached_property
    def _regions(self) -> Array:
        """Each row's nearest farthest-first pick."""
        x, spread = self.coreset.x, self.spread[: tuning.REGIONS * self.goal.k]
        return Centers(self.given.filter, x[spread], self.given.boxed).nearest(x)[0]

    def _worst(self, gaps: Array, among: Array, count: int) -> Array:
        """The `count` worst served of some rows, and the worst in each region, worst first."""
        (at,) = among.nonzero()
        at = at[np.argsort(-gaps[at], kind="stable")]
        is_taken = np.arange(len(at)) < count
        is_taken[np.unique(self._regions[at], return_index=True)[1]] = True
        return at[is_taken]

    def _candidates(self, best: Solution, stage: tuning.Stage, seed: int) -> Array:
        """The centers, rows near them at every scale, and some that are far from them."""
        rows, count = self.coreset.rows, tuning.candidates(len(best.centers), stage.is_local)
        if len(rows) <= count:
            return np.arange(len(rows))
        order = np.lexsort((best.gaps, best.labels))
        labels, nearer = best.labels[order], np.empty(len(rows))
        nearer[order] = np.arange(len(rows)) - labels.searchsorted(labels)
        nearer[best.labels == GIVEN] = len(rows)
        # The i-th nearest to its center has a chance like 1 / i.
        turns = (nearer + 1) * (row_hash(rows, seed + 1) + stage.focus * 2**HASH_BITS)
        turns[farthest(np.where(best.gaps > best.radius, 0, best.gaps), count // 16)] = -1
        turns[self.spread[: 0 if stage.is_local else count // 2]] = -1
        turns[best.centers] = -2
        return np.sort(farthest(-turns, count))
