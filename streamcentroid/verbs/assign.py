"""`assign`: every row's nearest center."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pyarrow as pa

from streamcentroid.algorithms import assign as labelling
from streamcentroid.algorithms.checks.claims import differs
from streamcentroid.errors import UsageError
from streamcentroid.jobs import arguments as check
from streamcentroid.jobs import costs, runner
from streamcentroid.jobs.arguments import Data, OutputOptions
from streamcentroid.jobs.centers import InputCenters
from streamcentroid.jobs.checking import claims_of, differences
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.planner import MIB, Needs
from streamcentroid.jobs.verb import StoredVerb
from streamcentroid.metrics import Distance
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.passes.protocol import one_pass
from streamcentroid.results import format_1
from streamcentroid.results.assignments import Codec, column_names
from streamcentroid.results.compare import in_step, numbers_in, same_column, wrong_column
from streamcentroid.results.files import damaged
from streamcentroid.results.pictures import Picture, size_bars
from streamcentroid.results.summaries import SHOWN, count, group_table, shown_rows, some
from streamcentroid.results.types import Figures, TableResult
from streamcentroid.verbs import stored

WRITING = 32 * MIB  # a row group of the output, and its encoder
PER_CHUNK = 200  # bytes in the spool
PER_FARTHEST = 200  # as they are ranked
NO_ROWS = np.empty(0, np.int64)
MISSHAPEN = "the stored assignments have too few or too many rows or columns"


class Cluster(Figures):
    """The rows nearest to one center."""

    size: int
    radius: float


class AssignResult(TableResult):
    radius: float
    clusters: list[Cluster]
    unassigned: int
    farthest: list[int]  # with farthest=N
    metric: str


def assign(
    source: Data,
    centers: Data,
    *,
    metric: str | Distance | None = None,
    keep: str | Sequence[str] | None = None,
    farthest: int | None = None,
    **options: Unpack[OutputOptions],
) -> AssignResult:
    """Find every row's nearest center, the earliest of equals, and its distance.

    `centers` is a result or another source. The result's table, and the folder `output`, have
    `row`, `center`, `distance` and the columns in `keep`. `farthest` asks for so many of the rows
    that are farthest from their centers, where odd and corrupt rows are found.
    """
    settings = check.options(assign, options, OutputOptions)
    if settings.show is not None and farthest is None:
        raise UsageError("--show prints a column of the farthest rows. Give --farthest too.")
    if (given := stored.find_centers(centers)) is None:
        raise UsageError("Give the centers: a result, or any input.")
    # A center's number means nothing without its group's key, so that is always kept.
    kept = list(dict.fromkeys(check.names("keep", settings.group_by) + check.names("keep", keep)))
    verb = Assign(
        metric=stored.chosen_metric(metric, given), centers=given, keep=kept, farthest=farthest
    )
    return runner.run(verb, source, settings)


@dataclass(frozen=True, kw_only=True)
class Assign(StoredVerb[AssignResult]):
    name, result, writes_folder, gives_centers = "assign", AssignResult, True, False

    keep: list[str]
    farthest: int | None = None

    def validate(self) -> None:
        if self.farthest is not None:
            check.whole("--farthest", self.farthest, 1)

    def carried(self) -> Sequence[str]:
        return self.keep

    def needs(self, opened: Input, spare: int) -> Needs:
        listed, clusters = min(self.farthest or 0, opened.rows), opened.center_count
        held = {
            f"the report on {clusters:,} clusters": clusters * costs.PER_CLUSTER,
            "the list of chunks": opened.rows // opened.source.reader.chunk_rows * PER_CHUNK,
            "the farthest rows": np.minimum(opened.sizes, listed).sum() * PER_FARTHEST,
        }
        least = min(WRITING, costs.chunk(opened.source))
        return opened.searching(Needs("writing the assignments", least, held=held, gathers=False))

    def run(self, job: Job) -> AssignResult:
        opened, reader = job.input, job.input.source.reader
        job.expect_output(reader.carry or (), 0 if reader.conditions else 8 * opened.rows)
        centers = {group: job.searchable(x) for group, x in job.centers.vectors.items()}
        names = column_names(reader.carry)
        codec = Codec(tuple(names.values()))
        labels = labelling.Assign(centers, codec.encode)
        labels.memory = job.plan.room // 2
        spool, groups = job.run(one_pass(labels)), range(len(opened.sizes))
        clusters = labelling.Clusters([len(centers.get(group, ())) for group in groups])
        farthest = labelling.FarthestLabels(min(self.farthest or 0, opened.rows))
        for owners, rows, nearest, distances in map(codec.labels, spool):
            clusters.add(owners, nearest, distances)
            if self.farthest:
                farthest.add(*(each[nearest >= 0] for each in (owners, rows, distances)))
        outcomes = {g: found for g in groups if (found := clusters.outcome(g)).rows or g in centers}
        overall = {
            "metric": self.metric.name,
            "radius": max(outcome.radius for outcome in outcomes.values()),
            "unassigned": sum(outcome.unassigned for outcome in outcomes.values()),
        }
        # Pick numbers restart in each group only in a result that was grouped this way.
        restarts = self.centers and self.centers.default("group_by") == opened.options.group_by
        positions = None if restarts else job.centers.positions
        renumber = None if positions is None else (clusters.starts, positions)

        def tables() -> Iterator[pa.Table]:
            return (codec.decode(item, renumber) for item in spool)

        if self.farthest:
            overall["farthest"], each = farthest.close()
            report = job.report(outcomes, overall, lambda g: {"farthest": each.get(g, NO_ROWS)})
        else:
            report = job.report(outcomes, overall)
        return AssignResult(report, job.origin(names, tables, report["rows"] + report["skipped"]))

    @staticmethod
    def summary(result: AssignResult) -> Iterator[str]:
        if "groups" in result:
            figures = {"centers": lambda g: len(g.clusters), "radius": lambda g: g.radius}
            yield from group_table(result, figures)
        else:
            yield f"Cluster sizes: {some([each['size'] for each in result.fields()['clusters']])}"
        rows = "other row" if result.unassigned else "row"
        if result.unassigned:
            yield f"Unassigned: {count(result.unassigned, 'row')}, in groups that have no centers."
        radius = f"{result.radius:.6g}{METRICS[result.metric].unit}"
        yield f"Radius: every {rows} is within {radius} of its center ({result.metric})."
        if "farthest" in result:
            yield f"Farthest from their centers: rows {some(result.fields()['farthest'])}"
            yield from shown_rows(result)

    def shown_rows(self, result: AssignResult) -> Sequence[int]:
        return result.fields()["farthest"][: 3 * SHOWN]

    def reported(self) -> tuple[list[str], list[str]]:
        both = ["radius", "unassigned"] + ["farthest"] * bool(self.farthest)
        return [*both, "metric"], [*both, "clusters"]

    def centers_used(self, result: AssignResult) -> InputCenters | None:
        if (centers := stored.listed_centers(result)) is None:
            raise damaged("this result", "it names no centers")
        return centers

    def check(self, result: AssignResult, job: Job, is_same_listing: bool) -> Iterator[str]:
        """Make the assignments again."""
        again = self.run(job)
        yield from differences(result, again, again.radius)
        names = again.origin.record["columns"]
        if result.origin.length != again.origin.length or result.origin.record["columns"] != names:
            yield MISSHAPEN
        keys = format_1.folder_keys(result, job.input.source.listing)
        for then, now in in_step(result.origin.tables(), again.origin.tables()):
            if then.column_names != now.column_names:
                yield MISSHAPEN
                return
            for name in now.column_names:
                is_right = same_column(name, then, now, keys)
                if name == names["distance"] and not is_right:
                    old, new = (np.nan_to_num(numbers_in(t, name), nan=-1e300) for t in (then, now))
                    is_right = not differs(old, new, again.radius).any()
                if not is_right:
                    yield wrong_column(name)

    def picture(self, result: AssignResult) -> Picture:
        sizes = [each["size"] for claims in claims_of(result) for each in claims["clusters"]]
        bars = size_bars("Rows nearest to each center", sizes, "centers")
        return Picture(f"assign: {result.rows:,} rows to {count(len(sizes), 'center')}", bars, None)


VERB = Assign
