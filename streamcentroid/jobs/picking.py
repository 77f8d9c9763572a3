"""The jobs behind `stats`, `centroid` and `kcenter`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamcentroid.algorithms import centroid, kcenter, moments
from streamcentroid.algorithms.traversal import Goal, largest_key
from streamcentroid.errors import InputError
from streamcentroid.jobs import costs, sharing
from streamcentroid.jobs.centers import Given
from streamcentroid.jobs.job import Job, running
from streamcentroid.jobs.options import Options
from streamcentroid.jobs.picked_table import PickedTable
from streamcentroid.metrics.base import Metric
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.metrics.centers import Vectors
from streamcentroid.passes.protocol import Algorithm, State
from streamcentroid.results.types import CentroidResult, KCenterResult, StatsResult
from streamcentroid.shards.chunks import Chunk

EUCLIDEAN = METRICS["euclidean"]
_NONE = np.empty(0, np.int64)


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
            rows = int(job.sizes[group])
            if random:
                return centroid.random_subset(m, arguments["delta"], arguments["seed"], rows)
            pool = 0 if classic else min(rows, max(size, (room - window) // per_row))
            return centroid.centroid(m, repeats, width, pool, state)

        outcomes = job.each_group(factory, least, not classic, least)
        return table.result(CentroidResult, outcomes, {}, data)


@dataclass
class KCenterRequest:
    k: int | None
    radius: float | None
    start: int | None
    metric: Metric
    classic: bool
    given: Given | None


def _known(job: Job, row: int | None) -> kcenter.Known:
    """The first center, and some rows from around it. Groups find their own in a pass."""
    if job.keys is not None:
        return kcenter.Known()
    total = job.source.listing.rows
    if row is not None and row >= total:
        raise InputError(f"--start {row} is past the last row. Pass 0 to {total - 1}.")
    chunk = job.source.find(row)
    if chunk is None or (row is not None and row not in chunk.rows):
        raise InputError(f"--start {row} is a skipped or filtered row. Choose a usable one.")
    at = 0 if row is None else int(chunk.rows.searchsorted(row))
    return kcenter.Known(chunk[np.array([at])], chunk.x[:: 1 + len(chunk) // 16].copy())


def _goal(job: Job, request: KCenterRequest) -> tuple[Goal, int]:
    """When to stop, and how many picks to set memory aside for."""
    k = min(request.k or job.source.listing.rows, job.source.listing.rows)
    each, most = costs.center(job.source), min(k, int(job.sizes.max()))
    if request.radius is None:
        return Goal(k), most
    # The radius decides how many picks there are, so the budget can only cap them.
    affordable = min(most, max(1, job.budget.free // 3 // (each + costs.PER_PICK)))
    advice = (
        f"Reaching --radius {request.radius:g} takes more than {affordable:,} picks, which is all "
        f"that fit in memory. Pass a larger --radius, -k {affordable}, or a larger --memory."
    )
    return Goal(k, largest_key(request.metric, request.radius), affordable, advice), affordable


def run_kcenter(data: Any, options: Options, request: KCenterRequest) -> KCenterResult:
    metric, given = request.metric, request.given
    arguments = {name: getattr(request, name) for name in ("k", "radius", "start")}
    with running("kcenter", options) as job:
        job.open(data, metric, arguments | {"metric": metric.name, "from": bool(given)})
        if given:
            given.open(job, metric)
        # A job that grows its own output has nothing to add while the data stays as it was.
        grows = given and job.output and job.output.is_one_of(given.source.listing)
        if isinstance(stored := job.unchanged(["centers"] if grows else []), KCenterResult):
            return stored
        exactly = request.k if request.radius is None else None
        job.source.require("-k", exactly)
        job.count_groups(given.source if given else None)
        goal, most = _goal(job, request)
        count = int(np.minimum(job.sizes, most).sum()) if exactly else most
        table = PickedTable(job, count, "radius", given)
        old = given.source.listing.rows // len(job.sizes) if given else 0
        expected = most if exactly else min(most, int(job.sizes.max() ** 0.6))
        compiled, boxed = sharing.kernels(
            job.budget, job.source, metric, old + expected, expected * len(job.sizes)
        )
        inherited: dict[int, Vectors] = {}
        if given:
            inherited, table.inherited_numbers = given.load(job)
            boxed &= all(isinstance(x, np.ndarray) for x in inherited.values())
        layout, per_row = job.source.layout, costs.pooled_row(job.source, boxed)
        flat = kcenter.most_flat_rows(layout.width)
        own = most * costs.center(job.source) + 16 * layout.row_bytes + 4096
        working = min(flat, int(job.sizes.max())) * costs.flat_row(job.source)
        least = own + (0 if request.classic else int(min(256, job.sizes.max()) * per_row))
        job.prepare(least + 2 * job.gathered_bytes(least + working), f"{most:,} centers", True)
        known = _known(job, request.start)

        def factory(
            group: int, room: int, state: State | None, rows: Chunk | None
        ) -> Algorithm[State | None]:
            size = int(job.sizes[group]) if rows is None else len(rows)
            centers = inherited.get(group, _NONE)
            pool = max(2, int(max(room - own - working, (room - own) / 6) / per_row))
            if rows is not None or job.source.is_array:  # in memory, another pass costs little
                whole = kcenter.is_flat(size, layout.width, goal.k) or (boxed and size <= pool)
                pool = max(2, size) if whole else min(pool, kcenter.inner_rows(size, layout.width))
            if len(centers) > 4 * goal.k and not boxed:  # a pooled row must meet every center
                pool = min(pool, max(flat, 32 * goal.k))
            # For one center, a pass finds the witness, and that is all.
            lone = goal.k == 1 and not len(centers) and rows is None
            plan = kcenter.Plan(size, 1 if request.classic or lone else pool, compiled, boxed)
            own_rows = rows and kcenter.Known(rows[:1], rows.x, rows if size <= pool else None)
            return kcenter.kcenter(metric, goal, plan, own_rows or known, centers, state)

        wave = least if request.classic else least + working
        outcomes = job.each_group(factory, wave, not request.classic, least + working)
        for group, outcome in outcomes.items():
            outcome["inherited"] = len(inherited.get(group, _NONE))
        overall = {
            "metric": metric.name,
            "inherited": len(table.inherited_numbers),
            "radius": max(outcome["radius"] for outcome in outcomes.values()),
        }
        result = table.result(KCenterResult, outcomes, overall, data)
        result.origin.metric = metric
        return result
