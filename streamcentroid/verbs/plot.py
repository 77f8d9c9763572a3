"""`plot`: a result's chart, and its rows over a sample of the data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any, Unpack

import numpy as np

from streamcentroid.algorithms.pool import Sample
from streamcentroid.errors import UsageError
from streamcentroid.jobs import arguments as check
from streamcentroid.jobs import runner
from streamcentroid.jobs.arguments import Data, Options, PathLike, RunOptions
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.planner import MIB, Needs
from streamcentroid.jobs.stored_picks import vectors_at
from streamcentroid.jobs.verb import Verb
from streamcentroid.metrics.base import Metric
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.passes.protocol import one_pass
from streamcentroid.results.picks import values_at
from streamcentroid.results.pictures import SUFFIXES, Picture, Scene
from streamcentroid.results.summaries import text
from streamcentroid.results.types import Origin, Result, TableResult
from streamcentroid.shards.blocks import Array, thinned
from streamcentroid.shards.rows import Rows
from streamcentroid.shards.source import open_source
from streamcentroid.shards.stores import Location
from streamcentroid.verbs import stored

POINTS = 20_000  # of each kind, at most
VALUES = 1 << 21
MATPLOTLIB = 160 * MIB  # with the points, as float64


class PlotResult(Result):
    picture: str
    figure: Any  # matplotlib's


def plot(
    result: TableResult | PathLike,
    source: Data | None = None,
    *,
    output: PathLike | None = None,
    color_by: str | None = None,
    metadata: PathLike | None = None,
    overwrite: bool = False,
    **options: Unpack[RunOptions],
) -> Any:
    """Draw a result's figures, and its rows over a sample of the data, colored by a column.

    Returns the matplotlib figure or, if the picture is written to `output`, a report.
    """
    if not find_spec("matplotlib"):
        raise UsageError("plot needs matplotlib. Install it: pip install matplotlib")
    check.options(plot, options, RunOptions)
    if output is not None and not Location.parse(output).name.lower().endswith(SUFFIXES):
        raise UsageError(f"-o names the picture. End it in one of {', '.join(SUFFIXES)}.")
    result = stored.as_result(result)
    metric = stored.named_metric(result)
    picture = stored.restored(result, metric).picture(result)
    if source is None and picture.counts is not None:
        source = stored.data_of(result.origin.record, result.origin.data)
    samples = source is not None and picture.counts is not None
    if color_by is not None and not samples:
        raise UsageError(
            "--color-by colors the sampled rows, and this picture has none. Leave it out."
        )
    more: dict[str, Any] = dict(options, output=output, overwrite=overwrite, metadata=metadata)
    settings = Options(**more)
    if samples:
        settings = replace(stored.options_of(result, source, more), group_by=None)
    verb = Plot(
        metric=metric if samples else METRICS["euclidean"],
        shown=result,
        picture=picture,
        samples=samples,
        color_by=color_by,
    )
    drawn = runner.run(verb, source if samples else np.ones((1, 1)), settings)
    return drawn.figure if output is None else drawn


def _points(metric: Metric, x: Array) -> Array:
    if metric.bits:
        return np.unpackbits(x, axis=1).astype(float)
    return metric.lift(x) if metric.name == "cosine" else x.astype(float)


@dataclass(frozen=True, kw_only=True)
class Plot(Verb[PlotResult]):
    name, resumes = "plot", False

    shown: TableResult
    picture: Picture
    samples: bool  # whether the input is the data, to draw a sample from
    color_by: str | None

    def arguments(self) -> dict[str, Any]:
        return {}

    @property
    def _most(self) -> int:
        return max(200, min(POINTS, VALUES // max(1, self.shown.dimensions)))

    def admit(self, opened: Input, record: dict[str, Any]) -> None:
        opened.source.require_columns(self.color_by)

    def needs(self, opened: Input, spare: int) -> Needs:
        least = 2 * self._most * opened.layout.row_bytes
        return Needs("a sample of the rows", least, held={"drawing": MATPLOTLIB})

    def _scene(self, job: Job, counts: list[int]) -> Scene:
        result, most, arguments = self.shown, self._most, self.shown.arguments
        metric = stored.named_metric(result)
        columns, old = arguments["column"], result.inherited
        earlier, own = (np.arange(n)[thinned(n, most)] for n in (old, sum(counts)))
        rows = result.origin.path or result.table
        is_map, form = metric.name == "haversine", arguments.get("bits")
        source = open_source(rows, columns, bits=metric.bits, bit_form=form, geographic=is_map)
        wanted = np.r_[earlier, old + own]
        x = _points(metric, np.concatenate([c.x[np.isin(c.rows, wanted)] for c in source.chunks()]))
        groups = np.repeat(np.arange(len(counts)), counts)[own]
        axes = tuple(columns) if len(columns) > 1 else (f"{columns[0]}[0]", f"{columns[0]}[1]")
        scene = Scene(x[:0], x[len(earlier) :], groups, x[: len(earlier)], x[:0], axes, is_map)
        return self._with_data(job, scene) if self.samples else scene

    def _with_data(self, job: Job, scene: Scene) -> Scene:
        kept = job.run(one_pass(Sample(self._most))).close()
        sample, outliers = kept.chunk[np.argsort(-kept.values)[: self._most]], self.picture.outliers
        scene = scene._replace(sample=_points(self.metric, sample.x))
        if found := vectors_at(job, np.array(outliers[thinned(len(outliers), self._most)], int)):
            scene = scene._replace(outliers=_points(self.metric, found.x))
        if self.color_by is None:
            return scene
        whole, plan = Rows(job.input.source.listing), job.plan
        values = values_at(
            whole, sample.rows, self.color_by, plan.writing, plan.threads, job.folder
        )
        shown = [v if isinstance(v, int | float | None) else text(v) for v in values]
        return scene._replace(color_by=self.color_by, values=shown)

    def run(self, job: Job) -> PlotResult:
        from streamcentroid.results import plots

        counts = self.picture.counts
        figure = plots.draw(self.picture, None if counts is None else self._scene(job, counts))
        if job.output:
            job.output.publish(partial(plots.save, figure))
        report = job.totals() if self.samples else {"rows": 0, "passes": 0, "seconds": 0.0}
        result = PlotResult(
            report | {"picture": job.output and str(job.output.location)}, Origin(job.record)
        )
        result.figure = figure
        return result

    @staticmethod
    def summary(result: PlotResult) -> Iterator[str]:
        return iter(())


VERB = Plot
