"""`sample`: rows whose distribution is close to that of all."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Unpack

import numpy as np

from streamcentroid.algorithms.checks.claims import Verdict
from streamcentroid.algorithms.checks.sample import check_sample
from streamcentroid.algorithms.sample import herding, sizing
from streamcentroid.algorithms.sample.herding import SampleOutcome
from streamcentroid.algorithms.sample.reference import Drawing
from streamcentroid.errors import InputError, UsageError
from streamcentroid.jobs import arguments as check
from streamcentroid.jobs import runner
from streamcentroid.jobs.arguments import Data, DatasetOptions
from streamcentroid.jobs.centers import center_bytes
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
from streamcentroid.shards.spans import piece_rows
from streamcentroid.verbs import stored


class SampleResult(PicksResult):
    error: float | None  # None without picks, or for a large uniform sample
    bound: float | None  # None without picks, or for any uniform sample
    reference_rows: int
    bandwidth: float | None
    metric: str


def sample(
    source: Data,
    m: int | None = None,
    *,
    fraction: float | None = None,
    method: Literal["herding", "uniform"] = "herding",
    metric: Literal["euclidean", "cosine"] | None = None,
    from_: Data | None = None,
    balance: int | None = None,
    seed: int | None = None,
    **options: Unpack[DatasetOptions],
) -> SampleResult:
    """Pick `m` distinct rows, or a `fraction` of them, whose distribution is close to the data's.

    The method is kernel herding: `error`, the squared maximum mean discrepancy from a large uniform
    sample, is at most `bound`. The picks are added to the rows `from_`, a result or another source,
    which are never picked again. `balance` spreads them evenly over so many k-means clusters.
    """
    settings = check.options(sample, options, DatasetOptions)
    centers = stored.find_centers(from_, settings.output)
    verb = Sample(
        metric=stored.chosen_metric(metric, centers),
        centers=centers,
        m=m,
        fraction=fraction,
        method=method,
        balance=balance,
        seed=0 if seed is None else seed,
    )
    return runner.run(verb, source, settings)


@dataclass(frozen=True, kw_only=True)
class Sample(PickingVerb[SampleResult]):
    name, figure, result, adds_to_centers = "sample", "error", SampleResult, True

    m: int | None
    fraction: float | None
    method: str
    balance: int | None
    seed: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fraction is not None:
            object.__setattr__(self, "fraction", float(self.fraction))

    def validate(self) -> None:
        if (self.m is None) == (self.fraction is None):
            raise UsageError("Give either -m, the number of rows to pick, or --fraction.")
        if self.fraction is None:
            check.whole("-m", self.m, 1)
        else:
            check.real("--fraction", self.fraction, lambda f: 0 < f <= 1, "above 0 and at most 1")
        check.one_of("--method", self.method, "herding", "uniform")
        check.one_of("--metric", self.metric.name, "euclidean", "cosine")
        if self.balance is not None:
            check.whole("--balance", self.balance, 1)
        if check.whole("--seed", self.seed, 0) >> 63:
            raise UsageError("--seed must be under 2**63.")

    def count(self, rows: int) -> int:
        """How many picks to make of so many usable rows."""
        return min(rows, self.m or round((self.fraction or 0) * rows))

    def _sizes(self, opened: Input) -> list[int]:
        """Each group's rows, at most. A fraction of a small part must not be priced as of all."""
        if self.fraction and opened.keys is None and opened.source.reader.conditions:
            return [opened.matching_rows]
        return opened.sizes.tolist()

    def _working(self, opened: Input, largest: int) -> Needs:
        layout, given = opened.layout, opened.center_count
        wanted = sizing.reference_rows(self.count(largest) + given, self.method == "uniform")
        rows = min(largest, wanted)
        few = min(rows, sizing.reference_rows(self.balance or 1))  # a cell, or those for k-means
        cell = sizing.cell_bytes(few, layout)
        return Needs(
            f"a reference of {rows:,} rows",
            sizing.least_bytes(rows, layout),
            working=cell,
            held={f"comparing {few:,} rows": cell},
            centers=given * 2 * center_bytes(opened.centers.layout) if opened.centers else 0,
        )

    def needs(self, opened: Input, spare: int) -> Needs:
        opened.source.require("-m", None if self.centers else self.m)
        sizes = self._sizes(opened)
        needs = self._working(opened, max(sizes, default=0))
        return self.with_picks(needs, opened, sum(map(self.count, sizes)))

    def _request(self, job: Job, keeps_vectors: bool) -> herding.Request:
        salt = int(np.random.default_rng(self.seed).integers(1 << 52))
        drawing = Drawing(salt, job.input.layout, max(map(piece_rows, job.input.source.pieces)))
        choices = self.method == "uniform", self.balance or 1, self.seed, self.metric
        return herding.Request(self.count, *choices, drawing, keeps_vectors)

    def _inputs(self, job: Job, group: Group) -> tuple[int, Array, sizing.Means]:
        sharing = 1 if group.rows is None else job.plan.gathered_at_once
        room = group.room - (0 if group.rows is None else 2 * group.rows.x.nbytes)
        means = sizing.Means(max(1, job.plan.threads // sharing), room)
        size = self._sizes(job.input)[0] if job.input.keys is None else group.size
        return max(1, size), job.given(group.number)[:], means

    def run(self, job: Job) -> SampleResult:
        request = self._request(job, job.plan.keeps_vectors)

        def factory(group: Group) -> Algorithm[SampleOutcome | None]:
            return herding.sample(request, *self._inputs(job, group), group.state)

        def overall(outcomes: list[SampleOutcome]) -> dict[str, Any]:
            if not self.count(most := max(each.rows for each in outcomes)):
                whose = "" if job.input.keys is None else "the largest group's "
                raise InputError(
                    f"--fraction {self.fraction:g} of {whose}{most:,} usable rows is no row. "
                    "Pass a larger one, or -m."
                )
            return {}

        return self.pick(job, factory, SampleOutcome, overall)

    @staticmethod
    def summary(result: SampleResult) -> Iterator[str]:
        verb, is_grouped = stored.restored(result), "groups" in result
        assert isinstance(verb, Sample)
        yield from picked(result)
        if any(len(each["picks"]) < verb.count(each["rows"]) for each in claims_of(result)):
            where = "in some groups " * is_grouped
            yield f"That is fewer than were asked for, as {where}every other row is in --from."
        whose = "the picks plus the given rows" if result.inherited else "the picks"
        target = "rows of their group" if is_grouped else "rows"
        target += ", balanced over clusters" * bool(verb.balance)
        meaning = f"the squared maximum mean discrepancy between {whose} and"
        if is_grouped:
            names = ["error"] + ["bound"] * (verb.method == "herding")
            figures: Any = {n: lambda g, n=n: "-" if g[n] is None else g[n] for n in names}
            yield from group_table(result, {"picks": lambda g: len(g.picks)} | figures)
            yield f"The error is {meaning} {target}."
        elif result.error is not None:
            yield f"Error: {result.error:.6g} ({meaning} {result.reference_rows:,} {target})"
        if verb.method == "uniform":
            yield "A uniform sample has no guarantee. The default method has one."
        elif is_grouped:
            yield "Guaranteed: in each group, the error is at most the bound."
        else:
            yield f"Guaranteed: the error is at most {result.bound:.6g}."

    def reported(self) -> tuple[list[str], list[str]]:
        both = ["picks", "inherited"]
        return [*both, "metric"], [*both, "error", "bound", "reference_rows", "bandwidth"]

    def needs_to_check(self, result: SampleResult, opened: Input, spare: int) -> Needs:
        rows = super().needs_to_check(result, opened, spare)
        own = self._working(opened, max(self._sizes(opened), default=0))
        return own._replace(least=max(own.least, rows.least), held={**own.held, **rows.held})

    def check(self, result: SampleResult, job: Job, is_same_listing: bool) -> Iterable[str]:
        found, groups = stored_picks(job, result, self.figure, is_same_listing), claims_of(result)
        request = self._request(job, keeps_vectors=False)

        def claims(group: Group, place: int) -> Algorithm[Verdict | None]:
            trace = found.of(place)[1]
            return check_sample(groups[place], trace, request, *self._inputs(job, group))

        return found.failures or check_groups(job, result, claims)

    def chart(self, curves: list[Curve]) -> Curves:
        bound = "guaranteed after the last pick" if self.method == "herding" else "final error"
        return Curves(curves, "error (squared MMD)", bound, is_logarithmic=True)

    def bounds(self, claims: dict[str, Any], figures: Array) -> Array:
        return np.full(len(figures), claims["bound"] or claims["error"] or np.nan)


VERB = Sample
