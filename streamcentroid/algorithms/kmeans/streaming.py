"""k-means over passes: one to sample, any number of Lloyd's rounds, and one to measure."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamcentroid.algorithms.kmeans import lloyd, sizing
from streamcentroid.algorithms.kmeans.objective import Objective
from streamcentroid.algorithms.kmeans.passes import CodedSample, LiftedMoments, Measure, Round
from streamcentroid.algorithms.kmeans.rows import CodedRows, Speed, searchable
from streamcentroid.algorithms.moments import sums_bytes
from streamcentroid.algorithms.pool import Sample
from streamcentroid.metrics.codes import Codes, Quantiser
from streamcentroid.passes.protocol import UNREPORTED, Algorithm, Outcome, Progress, State, one_pass
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.vectors import Layout

MEDIAN_PASSES = 100  # at most, for a lone median to come to rest


class Goal(NamedTuple):
    k: int
    objective: Objective
    passes: int  # of Lloyd's rounds over all the rows
    seed: int

    def sample(self, rows: int, layout: Layout) -> sizing.SampleSize:
        """For a group of at most so many rows. The centroid needs none."""
        if self.k == 1 and not self.objective.is_median:
            return sizing.SampleSize(0, 0, 0, sums_bytes(layout.width))
        return sizing.sample_size(self.k, layout.width, rows, layout.row_bytes)


@dataclass(slots=True)
class Clustering(Outcome):
    cost: float
    clusters: list[dict[str, Any]]
    centers: Array = field(metadata=UNREPORTED)

    @property
    def size(self) -> int:
        return len(self.clusters)


def kmeans(
    goal: Goal, sample: sizing.SampleSize, typical: Array | None, speed: Speed, state: State | None
) -> Algorithm[Clustering | None]:
    """`typical` has a few rows to set codes up from, if the sample is to be gathered as codes."""
    objective = goal.objective
    if state:
        centers, left = state["centers"], state["left"]
    elif goal.k > 1 or objective.is_median:
        centers = yield from _trained(goal, sample, typical, speed)
        left = goal.passes if goal.k > 1 else MEDIAN_PASSES
    else:
        centers, left = (yield from _centroid(objective)), 0
    if centers is None:
        return None
    while True:
        yield Progress(0, None, partial(dict, centers=centers, left=left))
        search = searchable(objective.metric, centers, speed.compiled)
        if not left:
            break
        pulls = yield from one_pass(Round(search, centers, objective, speed.compiled))
        centers, is_at_rest = objective.moved(centers, pulls)
        left = 0 if is_at_rest else left - 1
    found = yield from one_pass(Measure(search, objective))
    (used,) = found.sizes.nonzero()  # a center with no rows changes no label by going
    return Clustering(found.rows, found.cost, found.clusters(used), centers[used])


def _centroid(objective: Objective) -> Algorithm[Array | None]:
    if (moments := (yield from one_pass(LiftedMoments(objective.metric)))) is None:
        return None
    mean = (moments.shift + moments.offset)[None]
    return objective.placed(mean, np.eye(*mean.shape))


def _sampled(sample: Sample) -> Algorithm[tuple[Array, Array, bool]]:
    """A pool's rows, the order of those that make the sample, and whether that is every row."""
    kept = (yield from one_pass(sample)).close()
    return kept.chunk.x, np.argsort(-kept.values)[: sample.size], kept.seen <= sample.size


def _trained(
    goal: Goal, size: sizing.SampleSize, typical: Array | None, speed: Speed
) -> Algorithm[Array | None]:
    """Centers for a sample. If its codes prove too coarse, another pass gathers its vectors."""
    k, objective, _, seed = goal
    if size.coded and typical is not None:
        quantiser = Quantiser(objective.metric, typical, speed.compiled)
        data, order, _ = yield from _sampled(CodedSample(size.coded, seed, quantiser))
        if not len(order):
            return None
        rows = CodedRows(Codes(data), quantiser, speed)
        centers = yield from lloyd.mini_batches(rows, order, k, seed, objective)
        if centers is not None:
            return centers
        del data, rows
    x, order, is_everything = yield from _sampled(Sample(size.raw, salt=seed))
    if not len(order):
        return None
    return (yield from lloyd.fit(x, order, k, seed, objective, speed, is_everything))
