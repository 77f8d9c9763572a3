"""How `dedup` is planned, run and checked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from streamcentroid.algorithms.checks.dedup import Dropped, mismatched, misplaced
from streamcentroid.algorithms.dedup import sizing
from streamcentroid.algorithms.dedup.groups import Drops, Thinning, decide, drops, outcomes
from streamcentroid.algorithms.dedup.ranking import Gather, Intake, Preference, Ranking
from streamcentroid.algorithms.dedup.rule import Rule, limit_of
from streamcentroid.algorithms.dedup.stores import RowStore, Space
from streamcentroid.errors import InputError, UsageError
from streamcentroid.jobs import arguments as check
from streamcentroid.jobs import costs, planner
from streamcentroid.jobs.centers import InputCenters
from streamcentroid.jobs.checking import differences
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.planner import Needs
from streamcentroid.jobs.verb import StoredVerb
from streamcentroid.passes.allocator import release_memory
from streamcentroid.passes.protocol import one_pass
from streamcentroid.results import duplicates
from streamcentroid.results.compare import in_step, numbers_in, same_column, wrong_column
from streamcentroid.results.pairs import examples, spread
from streamcentroid.results.picks import values_at
from streamcentroid.results.pictures import Bars, Picture
from streamcentroid.results.summaries import text
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.columns import comparable_type
from streamcentroid.shards.rows import Rows
from streamcentroid.threads import map_on_threads
from streamcentroid.verbs import stored
from streamcentroid.verbs.dedup.result import DedupResult, dropped_rows, summary

_PREFERENCE = re.compile(r"\s*(.*?)(?:\s+(asc|desc))?\s*", re.IGNORECASE | re.DOTALL)
SORTING = 3  # copies of the columns to sort by
LISTING = 12  # bytes a row, while the dropped ones are put in order
WRITING = 32 << 20
NOTICEABLE = 30  # seconds that compiled code would save


def _preference(words: str) -> tuple[str, bool]:
    """A column, and whether its greatest values come first."""
    found = _PREFERENCE.fullmatch(words)
    assert found
    return found[1], (found[2] or "").lower() == "desc"


@dataclass(frozen=True, kw_only=True)
class Dedup(StoredVerb[DedupResult]):
    name, result, gives_centers = "dedup", DedupResult, False

    radius: float
    prefer: list[str]
    keep: list[str]
    against: bool

    def validate(self) -> None:
        check.real("--radius", self.radius, lambda radius: radius >= 0, "0 or more")
        if self.against and self.prefer:
            raise UsageError(
                "With --against no row drops another of its input. Leave --prefer out."
            )

    def admit(self, opened: Input, record: dict[str, Any]) -> None:
        opened.source.require_columns(*self.keep)

    def carried(self) -> Sequence[str]:
        return list(dict.fromkeys(_preference(each)[0] for each in self.prefer))

    def _preferences(self, opened: Input) -> list[Preference]:
        found: list[Preference] = []
        for name, descends in map(_preference, self.prefer):
            assert opened.source.reader.carry is not None
            kind = comparable_type(opened.source.reader.carry.field(name).type)
            if pa.types.is_nested(kind) or pa.types.is_interval(kind):
                raise InputError(
                    f'Cannot prefer by "{name}" of type {kind}. Choose a plain column.'
                )
            kind = pa.large_string() if kind == pa.string() else kind
            found.append((pa.field(name, kind), "descending" if descends else "ascending"))
        return found

    def _kept_columns(self, opened: Input) -> list[str]:
        return list(dict.fromkeys([*check.names("keep", opened.options.group_by), *self.keep]))

    def _kernel_seconds(self, opened: Input) -> float:
        others = opened.center_count / len(opened.sizes) + opened.sizes / 2 * (not self.against)
        return sizing.kernel_seconds(self.metric, opened.layout.width, float(opened.sizes @ others))

    def needs(self, opened: Input, spare: int) -> Needs:
        layout, given = opened.layout, opened.center_count
        count = opened.rows + given
        least = sizing.least_room(opened.largest + given, max(layout.row_bytes, 4 * layout.width))
        # A column of text is priced as it is read.
        sorting = sum(8 * SORTING * opened.rows for _ in self._preferences(opened))
        afterwards = min(WRITING, 200 * opened.rows)
        if self._kept_columns(opened):
            reads = [Rows(source.listing) for source in (opened.source, *opened.sources)]
            afterwards = sum(rows.least_bytes(opened.rows) for rows in reads)
        return Needs(
            "comparing the rows",
            max(least, sorting),
            held={f"the state of {count:,} rows": count * sizing.PER_ROW},
            afterwards={"writing the dropped rows": max(afterwards, LISTING * opened.rows)},
            gathers=False,
            kernel_seconds=self._kernel_seconds(opened),
        )

    def _ranking(self, job: Job) -> Ranking:
        """Read both inputs."""
        opened, plan, preferences = job.input, job.plan, self._preferences(job.input)
        count = int(opened.sizes.sum()) + opened.center_count
        dtype = np.result_type(*(source.layout.dtype for source in opened.sources))
        has_text = any(not pa.types.is_primitive(field.type) for field, _ in preferences)
        room = 0 if has_text else (plan.room - plan.group_room) * 2 // 3
        store = RowStore((count, opened.layout.width), dtype, room, job.folder, plan.compiled)

        def allow(size: int, rows: int) -> None:
            if size * SORTING > plan.room + count * sizing.PER_ROW // 2:
                memory = check.parse_size(opened.options.memory)
                rest = {"the rest of the job": memory * planner.HEADROOM - plan.room}
                sorting = {"the columns of --prefer": size * SORTING * count / rows}
                planner.require(memory, rest | sorting)

        largest = max(opened.rows, opened.center_count)
        intake = Intake(store, count, largest, len(opened.sizes), allow)
        if given := opened.centers:
            list(
                map_on_threads(intake.extend, map(given.reader.chunks, given.pieces), plan.threads)
            )
            given.listing.check()
        intake.end_given()
        job.run(one_pass(Gather(intake, preferences)))
        return intake.ranked(preferences)

    def _drops(self, job: Job) -> tuple[Drops, dict[int, Thinning]]:
        opened, plan, ranking = job.input, job.plan, self._ranking(job)
        release_memory()
        rule = Rule(self.metric, limit_of(self.metric, self.radius), self.against, plan.compiled)
        reading = costs.decoder(opened.source) + plan.threads * costs.chunk(opened.source)
        room = plan.room + reading // 2 - ranking.store.held
        space = Space(room, plan.threads, job.folder, plan.in_flight)
        nearest = job.run(decide(rule, ranking, space, job.state))
        release_memory()
        return drops(rule, ranking, nearest), outcomes(ranking, nearest)

    def run(self, job: Job) -> DedupResult:
        opened, keep = job.input, self._kept_columns(job.input)
        own = Rows(opened.source.listing)
        given = Rows(opened.centers.listing) if opened.centers else None
        job.expect_output(pa.schema([own.schema.field(name) for name in keep]), 0)
        if not job.plan.compiled and self._kernel_seconds(opened) > NOTICEABLE:
            memory = check.parse_size(opened.options.memory) * planner.HEADROOM
            enough = planner.memory_for(memory + planner.KERNELS + costs.chunk(opened.source))
            job.scheduler.say(f"This job may run many times faster with --memory {enough}.")
        found, groups = self._drops(job)
        overall = {
            "metric": self.metric.name,
            "radius": self.radius,
            "kept": job.scheduler.tally.rows - len(found.rows),
            "dropped": len(found.rows),
            "spread": spread(found.distances, self.radius),
        }
        names = duplicates.column_names(keep, given is not None and not self.against)
        means = job.plan.writing // (1 + len(opened.sources)), job.plan.threads, job.folder
        table = duplicates.DroppedRows(*found, names, keep, own, given, means)
        origin = job.origin(names, table.tables, len(found.rows))
        result = DedupResult(job.report(groups, overall), origin)
        if given and (show := opened.options.show) in given.names:
            pairs = examples(result, self.radius)
            rows = [pair.kept_row for pair in pairs if pair.is_given]
            values = values_at(given, rows, show or "", *means)
            result.given_shown.update(zip(rows, map(text, values)))
        return result

    summary = staticmethod(summary)

    def shown_rows(self, result: DedupResult) -> Sequence[int]:
        pairs = examples(result, self.radius)
        return sorted({p.row for p in pairs} | {p.kept_row for p in pairs if not p.is_given})

    def chosen_rows(self, result: DedupResult) -> tuple[Array, bool]:
        return dropped_rows(result), False

    def reported(self) -> tuple[list[str], list[str]]:
        return ["metric", "radius", "kept", "dropped", "spread"], ["kept", "dropped"]

    def centers_used(self, result: DedupResult) -> InputCenters | None:
        return stored.listed_centers(result)

    def check(self, result: DedupResult, job: Job, is_same_listing: bool) -> Iterator[str]:
        job.scheduler.say("Finding the duplicates again, which takes as long as the job did.")
        again = self.run(job)
        yield from differences(result, again, self.radius)
        names = again.origin.record["columns"]
        old, new = (next(each.origin.tables()).column_names for each in (result, again))
        if result.origin.record["columns"] != names or old != new:
            yield "the stored columns are not those of this job"
            return
        ours = [names[name] for name in ("row", "kept_row", "distance")]
        for then, now in in_step(result.origin.tables(), again.origin.tables()):
            claimed, found = (Dropped(*(numbers_in(t, name) for name in ours)) for t in (then, now))
            if failure := misplaced(claimed, found):
                yield failure
                return
            yield from mismatched(claimed, found)
            for name in set(now.column_names) - set(ours):
                if not same_column(name, then, now):
                    yield wrong_column(name)
        if result.origin.length != again.dropped:
            yield f"{result.origin.length} dropped rows are stored, and there are {again.dropped}"

    def picture(self, result: DedupResult) -> Picture:
        edges = np.linspace(0, self.radius or 1, len(result.spread) + 1)
        across = f"{result.metric} distance to the kept row"
        bars = Bars("How near the dropped rows are", edges, np.array(result.spread), across, "rows")
        return Picture(f"dedup: {result.dropped:,} of {result.rows:,} rows dropped", bars, None)
