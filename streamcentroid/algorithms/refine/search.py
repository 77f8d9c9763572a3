"""A round's search on the coreset: some stages of descent, and then two repairs."""

import numpy as np

from streamcentroid.algorithms.pool import row_hash
from streamcentroid.algorithms.refine import tuning
from streamcentroid.algorithms.refine.coreset import Coreset, Solution
from streamcentroid.algorithms.refine.descent import Descent, Goal
from streamcentroid.algorithms.refine.ranks import rank
from streamcentroid.shards.blocks import Array


def search(descent: Descent, centers: Array, number: int) -> Solution:
    best, shape = descent.measure(centers), descent.coreset.x.shape
    idle = 0
    for seed, stage in enumerate(tuning.stages(len(centers), shape[0], number), 100 * number):
        if not descent.can_improve(best) or idle == tuning.IDLE_STAGES:
            break
        before = descent.score(best)
        if tuning.goes_by_parts(len(best.centers), *shape):
            steps = stage.steps * tuning.PART // (2 * len(centers))
            best = _by_parts(descent, best, stage._replace(steps=steps), seed)
        else:
            best = descent.measure(descent.improve(best, stage, seed))
        idle = 0 if descent.score(best) < before else idle + 1
    best = _completed(descent, best)
    return _without_loners(descent, best) if descent.goal.outliers else best


def _by_parts(descent: Descent, best: Solution, stage: tuning.Stage, seed: int) -> Solution:
    """A stage for the centers around each badly served row in turn, with the others as given."""
    coreset, pinned = descent.coreset, descent.goal.pinned
    is_due = np.ones(len(best.gaps), bool)
    while (is_due := is_due & (best.gaps <= best.radius)).any():
        worst = int(np.where(is_due, best.gaps, -1).argmax())
        keys = descent.given.metric.table(coreset.x[best.centers[pinned:]], coreset.x[[worst]])
        slots = pinned + keys[:, 0].argsort(kind="stable")[: tuning.PART]
        is_due[
            np.isin(best.labels, [*best.centers[slots[: len(slots) * 3 // 4]], best.labels[worst]])
        ] = False
        others = np.delete(best.centers, slots)
        own = _part(descent, best, best.centers[slots], others, stage, seed)
        best = min(descent.measure(np.r_[others, own]), best, key=descent.score)
    return best


def _part(
    descent: Descent, best: Solution, own: Array, others: Array, stage: tuning.Stage, seed: int
) -> Array:
    """Better centers for the rows that the `own` ones serve, with as many left out as now."""
    whole, is_inside = descent.coreset, np.isin(best.labels, own)
    is_inside[others], is_inside[own] = False, True
    (at,) = is_inside.nonzero()
    gaps = whole.nearest(others, descent.given, at)[1]
    part = Coreset(whole.rows[at], whole.x[at], whole.masses[at], gaps)
    radius = max(best.radius, descent.goal.close_enough)
    goal = Goal(
        len(own), descent.goal.close_enough, int(part.masses[best.gaps[at] > radius].sum()), 0
    )
    inner = Descent(part, descent.given, row_hash(part.rows, seed).argsort(), goal)
    return at[inner.improve(inner.measure(at.searchsorted(own)), stage, seed)]


def _completed(descent: Descent, best: Solution) -> Solution:
    """With more centers, farthest first, if some were dropped that are needed after all."""
    close_enough = max(0, descent.goal.close_enough)
    while len(best.centers) < descent.goal.k and best.radius > close_enough:
        centers = np.append(best.centers, np.argmax(best.gaps == best.radius))
        best = descent.remeasure(best, centers, int(rank(close_enough)))[0]
    return best


def _without_loners(descent: Descent, best: Solution) -> Solution:
    """A center that serves only itself changes places with any outlier that is less remote."""
    centers, gaps, coreset = best.centers.copy(), best.gaps, descent.coreset
    served = np.bincount(best.labels[gaps <= best.radius] + 1, minlength=len(gaps) + 1)
    slots = np.flatnonzero(served[centers + 1] == 1)
    slots = slots[slots >= descent.goal.pinned]
    apart = descent.given.metric.table(coreset.x[centers[slots]], coreset.x[centers])
    apart[np.arange(len(slots)), slots] = coreset.given_gaps[centers[slots]]
    loners = sorted(zip(apart.min(axis=1, initial=np.inf), slots), reverse=True)
    (outliers,) = ((gaps > best.radius) & (coreset.masses > 0)).nonzero()
    for (gap, slot), outlier in zip(loners, outliers[gaps[outliers].argsort(kind="stable")]):
        centers[slot] = outlier if gaps[outlier] < gap else centers[slot]
    return min(descent.measure(centers), best, key=descent.score)
