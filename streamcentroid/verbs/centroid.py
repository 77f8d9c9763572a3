"""`centroid`: rows whose mean is close to the mean of all."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np

from streamcentroid.algorithms.centroid import greedy
from streamcentroid.algorithms.centroid.random import RandomOutcome, random_subset
from streamcentroid.algorithms.centroid.search import window_row_bytes, window_rows
from streamcentroid.algorithms.centroid.subset import SubsetOutcome
from streamcentroid.algorithms.centroid.windows import pooled_row_bytes
from streamcentroid.algorithms.checks.centroid import check_subset
from streamcentroid.algorithms.checks.claims import Verdict
from streamcentroid.algorithms.moments import sums_bytes
from streamcentroid.errors import UsageError
from streamcentroid.jobs import arguments as check
from streamcentroid.jobs import runner
from streamcentroid.jobs.arguments import Data, DatasetOptions, Schedule
from streamcentroid.jobs.checking import check_groups, claims_of
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.picking import PickingVerb, PicksResult, picked
from streamcentroid.jobs.planner import Needs
from streamcentroid.jobs.stored_picks import stored_picks
from streamcentroid.passes.groups import Group
from streamcentroid.passes.protocol import Algorithm
from streamcentroid.results.pictures import Curve, Curves
from streamcentroid.results.summaries import group_table
from streamcentroid.shards.blocks import Array


class CentroidResult(PicksResult):
    variance: float
    error: float
    bound: float
    met_bound: bool  # for method="random"


def centroid(
    source: Data,
    m: int | None = None,
    *,
    epsilon: float | None = None,
    repeats: bool = False,
    method: Literal["greedy", "random"] = "greedy",
    delta: float | None = None,
    seed: int | None = None,
    schedule: Schedule = "pooled",
    **options: Unpack[DatasetOptions],
) -> CentroidResult:
    """Pick m = ⌈1/ε⌉ rows whose mean is within variance/m, squared, of the mean of all rows.

    The method is Worah and Sen's (2007), and every prefix of the picks keeps its own bound. Rows
    are distinct unless `repeats` is set. `method="random"` draws ⌈1/(εδ)⌉ rows instead, whose bound
    variance/(δm) holds with probability 1 - δ; `delta` defaults to 0.1 and `seed` to 0.
    """
    settings = check.options(centroid, options, DatasetOptions)
    if method == "random":
        delta, seed = 0.1 if delta is None else delta, seed or 0
    verb = Centroid(
        m=m,
        epsilon=epsilon,
        repeats=bool(repeats),
        method=method,
        delta=delta,
        seed=seed,
        schedule=schedule,
    )
    return runner.run(verb, source, settings)


@dataclass(frozen=True, kw_only=True)
class Centroid(PickingVerb[CentroidResult]):
    name, figure, result, has_metric = "centroid", "error", CentroidResult, False

    m: int | None
    epsilon: float | None
    repeats: bool
    method: str
    delta: float | None  # only the random method has one
    seed: int | None
    schedule: str

    def validate(self) -> None:
        if (self.m is None) == (self.epsilon is None):
            raise UsageError("Give either -m, the number of rows to pick, or --epsilon.")
        if check.one_of("method", self.method, "greedy", "random") == "random":
            check.real("--delta", self.delta, lambda d: 0 < d < 1, "between 0 and 1")
            check.whole("--seed", self.seed, 0)
        elif self.delta is not None or self.seed is not None:
            raise UsageError(
                "--delta and --seed belong to --method random. The default needs neither."
            )
        if self.epsilon is None:
            check.whole("-m", self.m, 1)
        else:
            check.real("--epsilon", self.epsilon, lambda e: e > 0, "above 0")
        check.one_of("schedule", self.schedule, "pooled", "classic")

    @property
    def size(self) -> int:
        """m, or what epsilon calls for. 1/49 is stored as a hair less, and must not call for 50."""
        wanted = (1 - Fraction(1, 10**14)) / Fraction(self.epsilon or 1) / Fraction(self.delta or 1)
        return self.m or math.ceil(wanted)

    @property
    def is_distinct(self) -> bool:
        return not self.delta and not self.repeats

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"size": self.size}

    def _pool(self, opened: Input) -> tuple[int, int]:
        """The fewest rows that a pass must keep, and the room that a group needs with them."""
        layout, each = opened.layout, pooled_row_bytes(opened.layout)
        if self.delta:
            rows = min(self.size, opened.largest)
        else:
            rows = min(window_rows(layout.width), opened.largest) * (self.schedule == "pooled")
            each += window_row_bytes(layout)
        return rows, rows * each + sums_bytes(layout.width)

    def needs(self, opened: Input, spare: int) -> Needs:
        opened.source.require("-m", self.m if self.is_distinct else None)
        picks = self.size * len(opened.sizes)
        if self.is_distinct:
            picks = int(np.minimum(opened.sizes, min(self.size, opened.rows)).sum())
        rows, least = self._pool(opened)
        drawn = {"the drawn rows": self.size * opened.layout.row_bytes * bool(self.delta)}
        needs = Needs(
            f"a pool of {rows:,} rows", least, held=drawn, gathers=self.schedule == "pooled"
        )
        return self.with_picks(needs, opened, picks)

    def run(self, job: Job) -> CentroidResult:
        layout, keeps = job.input.layout, job.plan.keeps_vectors
        size, (rows, least) = self.size, self._pool(job.input)
        if delta := self.delta:
            draw = partial(random_subset, size, delta, self.seed or 0)
            return self.pick(job, lambda group: draw(group.size, keeps), RandomOutcome)

        def factory(group: Group) -> Algorithm[SubsetOutcome | None]:
            more = max(0, group.room - least) // pooled_row_bytes(layout)
            pool = rows and min(group.size, rows + more)
            return greedy.centroid(size, self.repeats, layout.width, pool, keeps, group.state)

        return self.pick(job, factory, SubsetOutcome)

    @staticmethod
    def summary(result: CentroidResult) -> Iterator[str]:
        delta = result.arguments["delta"]
        promise = "Guaranteed" if delta is None else f"With probability {1 - delta:g}"
        yield from picked(result)
        if "groups" in result:
            figures = {"picks": lambda g: len(g.picks), "error": lambda g: g.error}
            yield from group_table(result, figures | {"bound": lambda g: g.bound})
            yield f"{promise}: in each group, the error is at most the bound."
            yield "The error is the squared distance from the picks' mean to the group's."
            return
        factor = 1 + 1 / len(result.fields()["picks"]) / (delta or 1)
        meaning = "the squared distance from their mean to the centroid"
        yield f"Their error: {result.error:.6g} ({meaning})"
        yield f"{promise}: the error is at most {result.bound:.6g}, so the mean squared distance"
        yield f"from the rows to the picks' mean is at most {factor:.6g} times the best possible."
        if delta is not None and not result.met_bound:
            yield "This sample missed the bound. Try another --seed, or the default method."

    def reported(self) -> tuple[list[str], list[str]]:
        return ["picks"], ["picks", "variance", "error", "bound"] + ["met_bound"] * bool(self.delta)

    def check(self, result: CentroidResult, job: Job, is_same_listing: bool) -> Iterable[str]:
        found, groups = stored_picks(job, result, self.figure, is_same_listing), claims_of(result)
        rules = self.size, self.is_distinct, self.delta

        def claims(group: Group, place: int) -> Algorithm[Verdict | None]:
            picks, trace = found.of(place)
            return check_subset(groups[place], picks, trace, *rules)

        return found.failures or check_groups(job, result, claims)

    def chart(self, curves: list[Curve]) -> Curves:
        bound = f"bound, with probability {1 - self.delta:g}" if self.delta else "guaranteed bound"
        return Curves(curves, "error (squared)", bound, is_logarithmic=True)

    def bounds(self, claims: dict[str, Any], figures: Array) -> Array:
        return claims["bound"] * len(figures) / np.arange(1, len(figures) + 1)


VERB = Centroid
