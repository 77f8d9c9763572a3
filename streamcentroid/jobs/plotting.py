"""The job behind `plot`."""

from typing import Any

import numpy as np

from streamcentroid.algorithms.pool import Sample
from streamcentroid.errors import UsageError
from streamcentroid.jobs import costs, reopening
from streamcentroid.jobs.job import running
from streamcentroid.jobs.options import PathLike, RunOptions
from streamcentroid.metrics.base import Metric
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.passes.protocol import one_pass
from streamcentroid.results.compare import column_of
from streamcentroid.results.plots import Captions, Curve, Scene, draw
from streamcentroid.results.types import (
    FIGURES,
    AssignResult,
    KCenterResult,
    Result,
    TableResult,
    plain_key,
)
from streamcentroid.shards.arrays import to_numpy
from streamcentroid.shards.blocks import Array, thinned
from streamcentroid.shards.source import open_source
from streamcentroid.shards.stores import Location

FORMS = ("png", "svg", "pdf", "jpg")
POINTS = 20_000  # of each kind, at most
VALUES = 1 << 21


def _shown(metric: Metric, x: Array) -> Array:
    if metric.bits:
        return np.unpackbits(x, axis=1).astype(float)
    return metric.lift(x) if metric.name == "cosine" else x.astype(float)


def _curves(result: TableResult, metric: Metric) -> list[Curve]:
    record = result.origin.record
    name = record["columns"][FIGURES[record["command"]]]
    trace = np.concatenate([to_numpy(column_of(t, name)) for t in result.origin.tables() if len(t)])
    groups, curves = getattr(result, "groups", [result]), []
    ends = np.cumsum([len(group["picks"]) for group in groups])
    for group, figures in zip(groups, np.split(trace[result.inherited :], ends)):
        if isinstance(result, KCenterResult):
            bounds = figures * metric.lower_bound(1.0)
        else:
            bounds = group["bound"] * len(figures) / np.arange(1, len(figures) + 1)
        key = plain_key(getattr(group, "key", ""))
        curves.append(Curve("null" if key is None else str(key), figures, bounds))
    return curves


def _scene(result: TableResult, metric: Metric, curves: list[Curve], most: int) -> Scene:
    """At most so many of the picks and of the earlier centers, with no sample yet."""
    columns, old, count = result.arguments["column"], result.inherited, len(result["picks"])
    earlier, picks = np.arange(old)[thinned(old, most)], np.arange(count)[thinned(count, most)]
    stored = open_source(result.origin.path or result.table, columns, bits=metric.bits)
    wanted = np.r_[earlier, old + picks]
    x = _shown(metric, np.concatenate([c.x[np.isin(c.rows, wanted)] for c in stored.chunks()]))
    owners = np.repeat(np.arange(len(curves)), [len(curve.figures) for curve in curves])[picks]
    axes = tuple(columns) if len(columns) > 1 else (f"{columns[0]}[0]", f"{columns[0]}[1]")
    is_map = metric.name == "haversine"
    return Scene(x[:0], x[len(earlier) :], owners, x[: len(earlier)], axes, is_map)


def _captions(result: TableResult, metric: Metric) -> Captions:
    arguments = result.arguments
    title = f"{result.origin.record['command']}: {len(result['picks']):,} of {result.rows:,} rows"
    title += f", by {arguments['group_by']}" if arguments["group_by"] else ""
    if isinstance(result, KCenterResult):
        figure = f"radius ({metric.unit.strip()})" if metric.unit else "radius"
        title += f", {arguments['metric']} distance"
        return Captions(title, figure, "no choice can beat this", is_logarithmic=False)
    bound = "guaranteed bound"
    if arguments["method"] == "random":
        bound = f"bound, with probability {1 - arguments['delta']:g}"
    return Captions(title, "error (squared)", bound, is_logarithmic=True)


def run_plot(result: TableResult, data: Any, output: PathLike, run: RunOptions) -> Result:
    form = Location.parse(output).name.rpartition(".")[2].lower()
    if form not in FORMS:
        raise UsageError(f"-o names the picture. End it in one of .{', .'.join(FORMS)}.")
    if isinstance(result, AssignResult):
        raise UsageError("These are assignments. Plot the result that holds their centers.")
    metric = METRICS.get(result.arguments.get("metric", ""), METRICS["euclidean"])
    data = reopening.data_of(result.origin.record, result.origin.data) if data is None else data
    most = max(200, min(POINTS, VALUES // result.dimensions))
    curves, captions = _curves(result, metric), _captions(result, metric)
    scene = _scene(result, metric, curves, most)
    options = reopening.options_of(result, run, output=output)
    options.group_by = None
    with running("plot", options) as job:
        report = {"rows": 0, "passes": 0}
        if data is not None:
            job.open(data, metric, {})
            job.budget.reserve(costs.MATPLOTLIB, "drawing")
            job.prepare(2 * most * job.source.layout.row_bytes, "a sample of the rows")
            kept = job.run(one_pass(Sample(most))).close()
            scene.sample = _shown(metric, kept.chunk.x[np.argsort(-kept.values)[:most]])
            report = job.totals()
        assert job.output
        job.output.publish(lambda path: draw(path, form, captions, curves, scene))
        return Result(report | {"seconds": job.seconds, "picture": str(job.output.location)})
