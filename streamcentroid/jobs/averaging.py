"""The jobs behind `stats` and `centroid`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamcentroid.algorithms import centroid, moments
from streamcentroid.jobs import costs
from streamcentroid.jobs.job import Job, running
from streamcentroid.jobs.options import Options
from streamcentroid.jobs.picked_table import PickedTable
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.passes.protocol import Algorithm, State
from streamcentroid.results.types import CentroidResult, StatsResult

EUCLIDEAN = METRICS["euclidean"]


def run_stats(data: Any, options: Options) -> StatsResult:
    with running("stats", options) as job:
        job.open(data, EUCLIDEAN, {})
        job.count_groups()
        count, least = len(job.sizes), costs.moments(job.source)
        job.budget.reserve(count * 8 * job.source.layout.width, f"{count:,} centroids")
        job.prepare(least + 2 * job.gathered_bytes(0), "a group's rows")
        outcomes = job.each_group(lambda *_: moments.stats(), least)
        return StatsResult(job.report(outcomes, {}))


@dataclass
class CentroidRequest:
    """The arguments, as a result records them."""

    m: int | None
    epsilon: float | None
    size: int  # m, or what epsilon calls for
    repeats: bool
    method: str
    delta: float | None
    seed: int | None
    schedule: str


def _draw(job: Job, request: CentroidRequest, keeps_vectors: bool) -> dict[int, State]:
    size, delta, seed = request.size, request.delta, request.seed or 0
    assert delta
    kept = min(size, int(job.sizes.max()))
    least = kept * costs.sampled_row(job.source) + costs.moments(job.source)
    job.prepare(least + 2 * job.gathered_bytes(least), f"a sample of {kept:,} rows")

    def factory(group: int, *_: Any) -> Algorithm[State | None]:
        return centroid.random_subset(size, delta, seed, int(job.sizes[group]), keeps_vectors)

    return job.each_group(factory, least, request.schedule != "classic", least)


def _choose(job: Job, request: CentroidRequest, keeps_vectors: bool) -> dict[int, State]:
    source, width, pooled = job.source, job.source.layout.width, request.schedule != "classic"
    window = min(centroid.window_rows(width), int(job.sizes.max())) if pooled else 0
    per_row = costs.sampled_row(source)
    least = window * (per_row + costs.window_row(source)) + costs.moments(source)
    job.prepare(least + 2 * job.gathered_bytes(least), f"a pool of {width:,}-dimensional rows")

    def factory(group: int, room: int, state: State | None, _: Any) -> Algorithm[State | None]:
        pool = min(int(job.sizes[group]), window + max(0, room - least) // per_row) if pooled else 0
        return centroid.centroid(request.size, request.repeats, width, pool, keeps_vectors, state)

    return job.each_group(factory, least, pooled, least)


def run_centroid(data: Any, options: Options, request: CentroidRequest) -> CentroidResult:
    with running("centroid", options) as job:
        job.open(data, EUCLIDEAN, vars(request))
        if isinstance(stored := job.unchanged(), CentroidResult):
            return stored
        is_random = request.method == "random"
        is_distinct = not is_random and not request.repeats
        job.source.require("-m", request.m if is_distinct else None)
        job.count_groups()
        count = request.size * len(job.sizes)
        if is_distinct:
            count = int(np.minimum(job.sizes, min(request.size, job.source.listing.rows)).sum())
        table = PickedTable(job, count)
        outcomes = (_draw if is_random else _choose)(job, request, table.keeps_vectors)
        return table.result(CentroidResult, outcomes, {}, data)
