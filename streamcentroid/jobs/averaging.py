"""The jobs behind `stats` and `centroid`."""

from typing import Any

import numpy as np

from streamcentroid.algorithms import centroid, moments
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
        each = 8 * job.source.layout.width
        job.budget.reserve(len(job.sizes) * each, f"{len(job.sizes):,} centroids")
        job.prepare(2 * job.gathered_bytes(0) + 64 * each, "a group's rows")
        outcomes = job.each_group(lambda *_: moments.stats(), 64 * each)
        return StatsResult(job.report(outcomes, {}))


def _window_bytes(job: Job) -> tuple[int, int]:
    """What a row of the centroid pool costs, and what a window over it does."""
    layout = job.source.layout
    size = min(centroid.window_rows(layout.width), int(job.sizes.max()))
    return layout.row_bytes * 5 // 4 + 80, size * (layout.row_bytes + 4 * layout.width + 40)


def run_centroid(
    data: Any, options: Options, arguments: dict[str, Any], m: int, classic: bool
) -> CentroidResult:
    with running("centroid", options) as job:
        job.open(data, EUCLIDEAN, arguments)
        if isinstance(stored := job.unchanged(), CentroidResult):
            return stored
        random = arguments["method"] == "random"
        repeats = random or arguments["repeats"]
        job.source.require("-m", None if repeats else arguments["m"])
        job.count_groups()
        count = m * len(job.sizes) if repeats else int(np.minimum(job.sizes, min(m, 1 << 62)).sum())
        table = PickedTable(job, count, "error")
        width, largest = job.source.layout.width, int(job.sizes.max())
        per_row, window = (0, 0) if classic and not random else _window_bytes(job)
        size = centroid.window_rows(width)
        least = min(m if random else size, largest) * per_row + window + 256 * width
        job.prepare(least + 2 * job.gathered_bytes(least), f"a pool of {width:,}-dimensional rows")

        def factory(group: int, room: int, state: State | None, _: Any) -> Algorithm[State | None]:
            rows, keeps = int(job.sizes[group]), table.keeps_vectors
            if random:
                return centroid.random_subset(m, arguments["delta"], arguments["seed"], rows, keeps)
            pool = 0 if classic else min(rows, max(size, (room - window) // per_row))
            return centroid.centroid(m, repeats, width, pool, keeps, state)

        outcomes = job.each_group(factory, least, not classic, least)
        return table.result(CentroidResult, outcomes, {}, data)
