"""What the verbs that pick rows have in common: their result holds those rows, whole."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from streamcentroid.algorithms.picks import Picked
from streamcentroid.jobs import costs
from streamcentroid.jobs.checking import claims_of
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.planner import Needs
from streamcentroid.jobs.verb import StoredVerb
from streamcentroid.passes.groups import Factory
from streamcentroid.results import picks, summaries
from streamcentroid.results.compare import numbers_in
from streamcentroid.results.pictures import Curve, Curves, Picture
from streamcentroid.results.types import TableResult
from streamcentroid.shards.blocks import Array, ranges
from streamcentroid.shards.chunks import Chunk
from streamcentroid.shards.rows import Rows

PER_PICK = 200  # bytes: as Python numbers while it is picked, and in arrays until it is written


class PicksResult(TableResult):
    picks: list[int]


P = TypeVar("P", bound=PicksResult)
F = TypeVar("F", bound=Picked)


class PickingVerb(StoredVerb[P]):
    """Its `figure` is also the name of the column that has the figure after each pick."""

    adds_to_centers: ClassVar[bool] = False  # whether it has --from

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | ({"from": bool(self.centers)} if self.adds_to_centers else {})

    def whole_rows(self, opened: Input) -> Rows:
        if not (self.centers and opened.centers):
            return Rows(opened.source.listing)
        own = self.centers.own_columns.values()
        return Rows(opened.source.listing, opened.centers.listing, own)

    def with_picks(self, needs: Needs, opened: Input, count: int) -> Needs:
        """An algorithm's needs, with those of keeping and writing so many picks."""
        rows = self.whole_rows(opened)
        needs = needs._replace(held={**needs.held, f"{count:,} picks": count * PER_PICK})
        if rows.can_rebuild:  # a vector is in its group's outcome, then joined, then sorted
            needs = needs._replace(vectors=count * (3 * opened.layout.row_bytes + 150))
        if opened.options.output is None:
            return needs
        return needs.then("reading whole rows for the output", rows.least_bytes(count))

    def pick(
        self,
        job: Job,
        factory: Factory[F],
        kind: type[F],
        overall: Callable[[list[F]], Mapping[str, Any]] = lambda outcomes: {},
        allow: Callable[[int], None] | None = None,
    ) -> Any:
        """Run the algorithm on each group, and make the result."""
        rows = self.whole_rows(job.input)
        if job.output:
            job.expect_output(rows.schema, 16 * len(job.input.sizes))
        given = {group: len(x) for group, x in job.centers.vectors.items()}
        outcomes = job.each_group(factory, kind, allow)
        found = list(outcomes.values())
        counts = np.array([each.size for each in found])
        chosen = picks.Picks(
            np.concatenate([each.picks for each in found]),
            ranges(np.array([given.get(group, 0) for group in outcomes]), counts),
            np.concatenate([each.trace for each in found]),
            self.figure,
            job.centers.numbers,
            self.centers.own_columns if self.centers else {},
        )
        vectors = [each.x for each in found if each.size and each.x is not None]
        if vectors and len(vectors) == np.count_nonzero(counts):
            rows.keep(Chunk(chosen.rows, np.concatenate(vectors)))
        else:
            rows.copy_out(chosen.rows)
        fields = {**overall(found), "picks": chosen.rows}
        if self.adds_to_centers:
            fields = {"metric": self.metric.name, "inherited": job.input.center_count} | fields
            report = job.report(outcomes, fields, lambda g: {"inherited": given.get(g, 0)})
        else:
            report = job.report(outcomes, fields)
        # Without an output, rows are fetched when the work folder is gone.
        folder, plan = job.folder if job.output else None, job.plan
        tables = partial(picks.tables, rows, chosen, plan.writing, plan.threads, folder)
        length = job.input.center_count + len(chosen.rows)
        return self.result(
            report, job.origin(picks.column_names(rows, self.figure), tables, length)
        )

    def shown_rows(self, result: P) -> Sequence[int]:
        return result.fields()["picks"][: summaries.SHOWN]

    def chosen_rows(self, result: P) -> tuple[Array, bool]:
        return np.unique(result.fields()["picks"]), True

    def needs_to_check(self, result: P, opened: Input, spare: int) -> Needs:
        count = len(result.fields()["picks"])
        each = PER_PICK + 3 * opened.layout.row_bytes + 8 * opened.layout.width
        least = Rows(opened.source.listing).least_bytes(count) + costs.chunk(opened.source)
        return Needs("reading whole rows", least, held={f"{count:,} picks": count * each})

    @abstractmethod
    def chart(self, curves: list[Curve]) -> Curves: ...

    @abstractmethod
    def bounds(self, claims: dict[str, Any], figures: Array) -> Array:
        """The bound that goes with a group's figure after each pick."""

    def picture(self, result: P) -> Picture:
        groups, key = claims_of(result), result.arguments["group_by"]
        name = result.origin.record["columns"].get(self.figure, self.figure)
        trace = np.concatenate([numbers_in(table, name) for table in result.origin.tables()])
        counts = [len(claims["picks"]) for claims in groups]
        curves = [
            Curve(summaries.text(claims.get("key", "")), figures, self.bounds(claims, figures))
            for claims, figures in zip(
                groups, np.split(trace[result.inherited :], np.cumsum(counts))
            )
        ]
        title = f"{self.name}: {sum(counts):,} of {result.rows:,} rows"
        title += f", by {key}" if key else ""
        title += f", {self.metric.name} distance" if self.adds_to_centers else ""
        return Picture(title, self.chart(curves), counts)


def picked(result: PicksResult) -> Iterator[str]:
    """The start of a summary: which rows were picked."""
    fields, count = result.fields(), summaries.count
    added = f" to add to {count(result.inherited, 'center')}" if result.inherited else ""
    rows = f"Picked {count(len(fields['picks']), 'row')}"
    if "groups" in fields:
        yield f"{rows} in {count(len(fields['groups']), 'group')}{added}."
    else:
        yield f"{rows}{added}: {summaries.some(fields['picks'])}"
    yield from summaries.shown_rows(result)
