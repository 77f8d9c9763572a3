"""`kmeans`: clusters, each with its center, size, cost and example."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Unpack

import numpy as np
import pyarrow as pa

from streamcentroid.algorithms.checks.claims import Verdict
from streamcentroid.algorithms.checks.kmeans import check_clusters
from streamcentroid.algorithms.kmeans import sizing, streaming
from streamcentroid.algorithms.kmeans.objective import Objective
from streamcentroid.algorithms.kmeans.rows import Speed
from streamcentroid.algorithms.kmeans.streaming import Clustering, Goal
from streamcentroid.errors import UsageError
from streamcentroid.jobs import arguments as check
from streamcentroid.jobs import runner
from streamcentroid.jobs.arguments import Data, OutputOptions
from streamcentroid.jobs.centers import InputCenters
from streamcentroid.jobs.checking import check_groups, claims_of
from streamcentroid.jobs.costs import PER_CLUSTER
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.planner import Needs
from streamcentroid.jobs.verb import StoredVerb
from streamcentroid.metrics import metric_for
from streamcentroid.passes.groups import Group
from streamcentroid.passes.protocol import Algorithm
from streamcentroid.results import clusters as tables
from streamcentroid.results import summaries
from streamcentroid.results.compare import numbers_in, wrong_column
from streamcentroid.results.files import free_names
from streamcentroid.results.pictures import Picture, size_bars
from streamcentroid.results.summaries import count
from streamcentroid.results.types import Figures, TableResult
from streamcentroid.shards.arrays import to_arrow
from streamcentroid.shards.blocks import Array
from streamcentroid.threads import cores

SUMMING_SECONDS = 5e-9  # that a kernel saves on each value that is added to a center
CODING_SECONDS = 2.5e-8  # and on each value of a sample that is gathered as codes
LISTED = 2 * summaries.SHOWN  # clusters in the summary
COSTS = {  # by whether the objective is the median, and the metric
    (False, "euclidean"): "squared distance",
    (False, "cosine"): "cosine distance",
    (True, "euclidean"): "distance",
    (True, "cosine"): "chord, on the unit sphere,",
}


class Cluster(Figures):
    """The rows nearest to one center."""

    size: int
    cost: float  # their mean
    example: int  # the nearest of them


class KMeansResult(TableResult):
    cost: float
    clusters: list[Cluster]
    metric: str

    @cached_property
    def centers(self) -> Array:
        """A float64 row for each cluster, in the order of `clusters`, group after group."""
        return tables.centers_in(self.origin.tables(), self.arguments["column"])


def kmeans(
    source: Data,
    k: int,
    *,
    metric: Literal["euclidean", "cosine"] = "euclidean",
    objective: Literal["mean", "median"] = "mean",
    passes: int | None = None,
    seed: int | None = None,
    **options: Unpack[OutputOptions],
) -> KMeansResult:
    """Find k clusters by Lloyd's algorithm on a sample, and their true `cost` over all the rows.

    `passes` adds rounds over all the rows. `objective="median"` lowers the mean distance, in place
    of the mean squared distance. The result serves as centers for `assign`.
    """
    settings = check.options(kmeans, options, OutputOptions)
    chosen = metric_for(check.one_of("metric", metric, "euclidean", "cosine"))
    passes, seed = (0 if value is None else value for value in (passes, seed))
    verb = KMeans(metric=chosen, k=k, objective=objective, passes=passes, seed=seed)
    return runner.run(verb, source, settings)


def _largest(result: KMeansResult) -> list[tuple[Any, int, dict[str, Any]]]:
    """The clusters that the summary lists, each with its group's key and its number."""
    every = (
        (claims.get("key"), number, cluster)
        for claims in claims_of(result)
        for number, cluster in enumerate(claims["clusters"])
    )
    return heapq.nlargest(LISTED, every, key=lambda entry: entry[2]["size"])


@dataclass(frozen=True, kw_only=True)
class KMeans(StoredVerb[KMeansResult]):
    name, result = "kmeans", KMeansResult

    k: int
    objective: str
    passes: int
    seed: int

    def validate(self) -> None:
        check.whole("-k", self.k, 1)
        check.one_of("metric", self.metric.name, "euclidean", "cosine")
        check.one_of("objective", self.objective, "mean", "median")
        check.whole("--passes", self.passes, 0)
        check.whole("--seed", self.seed, 0)

    @property
    def _objective(self) -> Objective:
        return Objective(self.metric, self.objective == "median")

    def _goal(self, rows: int) -> Goal:
        return Goal(max(1, min(self.k, rows)), self._objective, self.passes, self.seed)

    def needs(self, opened: Input, spare: int) -> Needs:
        opened.source.require("-k", self.k)
        layout, goal, key = opened.layout, self._goal(opened.largest), opened.options.group_by
        if key in layout.columns:
            raise UsageError(f'"{key}" is both the key and part of the vector. Leave it out of -c.')
        # A smaller group's sample may take more room than a larger one's, which is of codes.
        samples = (self._goal(size).sample(size, layout) for size in set(opened.sizes.tolist()))
        sample = max(samples, key=lambda each: each.room, default=goal.sample(0, layout))
        total = int(np.minimum(opened.sizes, goal.k).sum())
        held = {f"{total:,} clusters": total * (PER_CLUSTER + 4 * 8 * layout.width)}
        # Each piece's sums wait their turn to be added, and threads run a few pieces ahead.
        sums, threads = goal.k * 8 * (4 + layout.width * bool(self.passes)), opened.options.threads
        waiting = min(6 * (threads or cores()) * sums, spare // 4)
        needs = Needs(sample.purpose, max(sample.room, 4 * sums), waiting, held)
        needs = opened.searching(needs, goal.k)
        visits = sample.visits * opened.rows / max(1, opened.largest)
        seconds = needs.kernel_seconds * (1 + self.passes + visits / max(1, opened.rows))
        seconds += (visits + self.passes * opened.rows) * layout.width * SUMMING_SECONDS
        seconds += sample.coded * layout.width * CODING_SECONDS
        return needs._replace(kernel_seconds=seconds)

    def run(self, job: Job) -> KMeansResult:
        opened, plan, key = job.input, job.plan, job.input.options.group_by
        keys = {} if opened.keys is None else {key: opened.keys}
        job.expect_output(pa.schema([(name, each.type) for name, each in keys.items()]), 0)
        is_coded = self._goal(opened.largest).sample(opened.largest, opened.layout).coded
        head = opened.source.find(None) if is_coded else None
        typical = None if head is None else head.x[:64].copy()
        del head

        def factory(group: Group) -> Algorithm[Clustering | None]:
            goal, speed = self._goal(group.size), Speed(plan.compiled, plan.threads)
            sample = goal.sample(group.size, opened.layout)
            speed = speed if group.rows is None else Speed(plan.compiled)  # those run side by side
            return streaming.kmeans(goal, sample, typical, speed, group.state)

        outcomes = job.each_group(factory, Clustering)
        found = list(outcomes.values())
        centers = np.concatenate([each.centers for each in found])
        groups = to_arrow(np.repeat(list(outcomes), [each.size for each in found]))
        columns = tables.vector_columns(centers, opened.layout)
        columns |= {str(name): each.take(groups) for name, each in keys.items()}
        names = free_names(tables.OWN, columns)
        for name, values in tables.figure_columns([each.clusters for each in found]).items():
            columns[names[name]] = to_arrow(values)
        table = pa.Table.from_arrays(list(columns.values()), list(columns))
        cost = _mean_cost([each.figures() for each in found])
        report = job.report(outcomes, {"metric": self.metric.name, "cost": cost})
        result = KMeansResult(report, job.origin(names, lambda: iter([table]), len(table)))
        result.centers = centers.copy()
        return result

    def shown_rows(self, result: KMeansResult) -> Sequence[int]:
        return [cluster["example"] for _, _, cluster in _largest(result)]

    @staticmethod
    def summary(result: KMeansResult) -> Iterator[str]:
        arguments, origin, groups = result.arguments, result.origin, claims_of(result)
        total, key = sum(len(claims["clusters"]) for claims in groups), arguments["group_by"]
        if key:
            yield f"{count(total, 'cluster')} in {count(len(groups), 'group')}."
            figures = {"clusters": lambda g: len(g.clusters), "cost": lambda g: g.cost}
            yield from summaries.group_table(result, figures)
        yield "The largest clusters:" if key else f"{count(total, 'cluster')}, the largest first:"
        header = [key, "center", "rows", "share", "cost", "example", origin.show]
        lines = []
        for group, number, cluster in _largest(result):
            size, cost, row = (cluster[name] for name in tables.FIGURES)
            cells = [summaries.text(group, 40), number, size, f"{size / result.rows:6.1%}", cost]
            cells += [f"row {row}", origin.shown.get(row)]
            lines.append([cell for name, cell in zip(header, cells) if name])
        yield from summaries.columns(list(filter(None, header)), lines)
        if total > LISTED:
            yield f"  ... ({total:,} clusters in all; see --json)"
        if total < arguments["k"] * len(groups):
            yield "That is fewer than asked for, as the other clusters would have no rows."
        loss = COSTS[arguments["objective"] == "median", result.metric]
        yield f"Cost: {result.cost:.6g} (the mean {loss} from every row to its center)"

    def reported(self) -> tuple[list[str], list[str]]:
        return ["cost", "metric"], ["cost", "clusters"]

    def centers_used(self, result: KMeansResult) -> InputCenters:
        return InputCenters(result.origin.path or result.table, result)

    def needs_to_check(self, result: KMeansResult, opened: Input, spare: int) -> Needs:
        total = opened.center_count
        each = PER_CLUSTER + sizing.center_bytes(opened.layout.width)
        needs = opened.searching(Needs("sums", 0, held={f"{total:,} clusters": total * each}))
        return needs._replace(centers_may_spill=False)

    def check(self, result: KMeansResult, job: Job, is_same_listing: bool) -> Iterator[str]:
        groups, names = claims_of(result), result.origin.record["columns"]

        def claims(group: Group, place: int) -> Algorithm[Verdict | None]:
            centers = job.given(group.number)[:]
            return check_clusters(
                groups[place], centers, self.k, self._objective, job.plan.compiled
            )

        yield from (failures := list(check_groups(job, result, claims)))
        if failures:
            return
        if result.cost != _mean_cost(groups):
            yield f"cost is reported as {result.cost!r}, but is {_mean_cost(groups)!r}"
        for name, values in tables.figure_columns([each["clusters"] for each in groups]).items():
            stored = [numbers_in(t, names.get(name, name)) for t in result.origin.tables()]
            if not np.array_equal(np.concatenate(stored), values):
                yield wrong_column(name)

    def picture(self, result: KMeansResult) -> Picture:
        groups = [claims["clusters"] for claims in claims_of(result)]
        sizes = [cluster["size"] for clusters in groups for cluster in clusters]
        title = f"kmeans: {result.rows:,} rows in {count(len(sizes), 'cluster')}"
        bars = size_bars("Rows in each cluster", sizes, "clusters")
        return Picture(title, bars, list(map(len, groups)), "centers")


def _mean_cost(groups: Sequence[dict[str, Any]]) -> float:
    rows = sum(each["rows"] for each in groups)
    return math.fsum(each["cost"] * (each["rows"] / rows) for each in groups)


VERB = KMeans
