"""`kcenter` as Gonzalez has it: its memory, its run, its summary and its checks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streamcentroid.algorithms.checks.claims import Verdict, check_absent
from streamcentroid.algorithms.checks.kcenter import check_cover
from streamcentroid.algorithms.kcenter import pooling, sizing
from streamcentroid.algorithms.kcenter.traversal import Cover, Goal, largest_key
from streamcentroid.errors import InputError, UsageError
from streamcentroid.jobs import arguments as check
from streamcentroid.jobs.checking import GroupCheck, check_groups, claims_of
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.picking import PickingVerb, PicksResult, picked
from streamcentroid.jobs.planner import Needs
from streamcentroid.jobs.stored_picks import UNUSABLE, stored_picks, vectors_at
from streamcentroid.metrics.base import SQUARES
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.passes.groups import Factory, Group
from streamcentroid.passes.protocol import Algorithm
from streamcentroid.results.pictures import Curve, Curves
from streamcentroid.results.summaries import count, group_table
from streamcentroid.shards.blocks import Array, thinned
from streamcentroid.verbs.kcenter.quota import (
    Quota,
    is_patient,
    larger_memory,
    quota,
    scratch_bytes,
)

MET_SHARE = 0.15  # of the centers, that a row meets before it is under the floor, if picks are few


class _TooManyPicksError(Exception):
    """The radius was not reached with all the picks that fit in memory."""


REFINE = "For up to 1,000 centers, --refine searches for a smaller radius."


class KCenterResult(PicksResult):
    radius: float
    lower_bound: float
    witness: int | None
    metric: str


def checked(job: Job, result: KCenterResult, claims: GroupCheck) -> list[str]:
    """The failures of each group, and then of the radius that stands for them all."""
    failures = list(check_groups(job, result, claims))
    if result.radius != max(each["radius"] for each in claims_of(result)):
        failures.append("the radius is not the greatest of the groups' radii")
    return failures


@dataclass(frozen=True, kw_only=True)
class KCenter(PickingVerb[KCenterResult]):
    name, figure, result, adds_to_centers = "kcenter", "radius", KCenterResult, True

    k: int | None
    radius: float | None
    start: int | None
    is_classic: bool = False

    def validate(self) -> None:
        if self.k is None and self.radius is None:
            raise UsageError(
                "Give -k, the number of rows to pick, or a --radius to reach, or both."
            )
        if self.k is not None:
            check.whole("-k", self.k, 1)
        if self.start is not None:
            check.whole("--start", self.start, 0)
        if self.radius is not None:
            check.real("--radius", self.radius, lambda r: r >= 0, "0 or more")

    def arguments(self) -> dict[str, Any]:
        """The schedule changes no pick."""
        return {name: value for name, value in super().arguments().items() if name != "is_classic"}

    @property
    def close_enough(self) -> float | None:
        """The radius to stop at. With given centers, a row that is one already is never added."""
        return 0.0 if self.radius is None and self.centers else self.radius

    def _quota(self, opened: Input, spare: int) -> Quota:
        return quota(opened, self.k, self.radius is not None, spare)

    def _pools(self, opened: Input, picks: Quota, boxed: bool) -> sizing.Pools:
        shape = opened.layout, opened.largest, opened.keys is not None
        return sizing.Pools(*shape, self.metric, picks.each, boxed, picks.held)

    def needs(self, opened: Input, spare: int) -> Needs:
        opened.source.require("-k", self.k if self.close_enough is None else None)
        picks, pooled = self._quota(opened, spare), not self.is_classic
        pools = self._pools(opened, picks, boxed := opened.suits_boxes(picks.likely))
        least, working = pools.centers + pools.smallest * pooled, pools.working * pooled
        needs = Needs(f"{picks.held:,} centers", least, working, gathers=pooled, memos=True)
        needs = opened.searching(needs, picks.likely)
        if self.radius is None and pooled and not boxed and self.metric.norm == SQUARES:
            share = MET_SHARE + min(0.5, 2 * picks.likely / max(1, opened.largest))
            needs = needs._replace(kernel_seconds=needs.kernel_seconds * share)
        return self.with_picks(needs, opened, picks.total)

    def _known(self, opened: Input) -> pooling.Known:
        """The first center, and some rows from around it. Groups find their own in a pass."""
        if opened.keys is not None:
            return pooling.Known()
        row = self.start
        if row is not None and row >= opened.rows:
            raise InputError(f"--start {row} is past the last row. Pass 0 to {opened.rows - 1}.")
        chunk = opened.source.find(row)
        if chunk is None or (row is not None and row not in chunk.rows):
            raise InputError(f"--start {row} is a skipped or filtered row. Choose a usable one.")
        at = 0 if row is None else int(chunk.rows.searchsorted(row))
        return pooling.Known(chunk[np.array([at])], chunk.x[thinned(len(chunk), 16)].copy())

    def _allow(self, job: Job, most: int, is_total: bool, picks: int) -> None:
        if picks <= most:
            return
        opened, is_grouped = job.input, job.input.keys is not None
        where = " in a group" * (is_grouped and not is_total)
        limit = "a -k for each group" if is_grouped else f"-k {most}"
        memory = larger_memory(job, min(4, (opened.rows if is_total else opened.largest) / most))
        raise _TooManyPicksError(
            f"Reaching --radius {self.radius:g} takes more than {most:,} picks{where}, which is "
            f"all that fit in memory. Pass a larger --radius, {limit}, or --memory {memory}. With "
            "-o or --work-dir, a larger --memory goes on from the picks so far."
        )

    def traversal(self, job: Job) -> Factory[Cover]:
        """The algorithm for each group."""
        opened, picks = job.input, self._quota(job.input, job.plan.spare)
        boxed = job.is_boxed(picks.likely)
        pools, known = self._pools(opened, picks, boxed), self._known(opened)
        goal = Goal(
            min(self.k or opened.rows, opened.rows),
            -1.0 if self.close_enough is None else largest_key(self.metric, self.close_enough),
            partial(self._allow, job, picks.each, False),
            job.plan.keeps_vectors,
        )

        def factory(group: Group) -> Algorithm[Cover | None]:
            centers, own, rows, size = job.given(group.number), known, group.rows, group.size
            in_memory = rows is not None or opened.source.is_array
            pool, spilled = pools.rows(size, group.room, in_memory, len(centers)), 0
            if rows is not None:
                own = pooling.Known(rows[:1], rows.x, rows if size <= pool else None)
            elif self.is_classic or (goal.k == 1 and not len(centers)):
                pool = 1  # one pass finds the witness
            elif pool < size and not in_memory:
                scratch = scratch_bytes(job, group.room)
                spilled = pools.spilled_rows(size, pool, scratch, len(centers))
            on_disk = spilled, bool(spilled) and is_patient(opened, picks), picks.held, job.folder
            plan = pooling.Plan(size, pool, in_memory, job.plan.compiled, boxed, *on_disk)
            return pooling.kcenter(self.metric, goal, plan, own, centers, group.state)

        return factory

    def run(self, job: Job) -> KCenterResult:
        def overall(covers: list[Cover]) -> dict[str, float]:
            return {"radius": max(cover.radius for cover in covers)}

        try:
            allow = partial(self._allow, job, self._quota(job.input, job.plan.spare).total, True)
            return self.pick(job, self.traversal(job), Cover, overall, allow)
        except _TooManyPicksError as error:
            job.scheduler.save()
            raise InputError(str(error)) from None

    @staticmethod
    def summary(result: KCenterResult) -> Iterator[str]:
        name, k = result.metric, result.arguments["k"]
        unit = METRICS[name].unit
        is_used_up = k and result.inherited and result.arguments["radius"] is None
        yield from picked(result)
        if is_used_up and any(len(claims["picks"]) < k for claims in claims_of(result)):
            where = "in some groups " * ("groups" in result)
            yield f"That is fewer than -k, as {where}every other row equals a center already."
        if "groups" in result:
            figures = {"picks": lambda g: len(g.picks), "radius": lambda g: g.radius}
            yield from group_table(result, figures | {"lower bound": lambda g: g.lower_bound})
            yield f"Guaranteed: every row is within its group's radius of a center ({name}),"
            yield "and no choice of as many rows could bring that radius under the lower bound."
            yield REFINE
            return
        yield f"Radius: every row is within {result.radius:.6g}{unit} of a center ({name})."
        if result.witness is None:
            yield "Every row is a center."
        elif (picks := len(result.fields()["picks"])) and result.radius:
            others = count(picks, "addition" if result.inherited else "center")
            yield (
                f"Guaranteed: no {others} could reach a radius under "
                f"{result.lower_bound:.6g}{unit}. The witness is row {result.witness}."
            )
            yield REFINE

    def reported(self) -> tuple[list[str], list[str]]:
        both = ["picks", "radius", "inherited"]
        return [*both, "metric"], [*both, "lower_bound", "witness"]

    def needs_to_check(self, result: KCenterResult, opened: Input, spare: int) -> Needs:
        added = len(result.fields()["picks"]) / len(claims_of(result))
        return opened.searching(super().needs_to_check(result, opened, spare), added)

    def _unmet(self, claims: dict[str, Any], given: int, trace: Array) -> Iterator[str]:
        """How a group's picks differ from those that were asked for."""
        picks, close = claims["picks"], self.close_enough
        if claims["inherited"] != given:
            yield f"inherited is reported as {claims['inherited']}, but is {given}"
        if self.start is not None and list(picks[:1]) != [self.start]:
            yield "the first pick is not the --start row"
        is_done = claims["witness"] is None or (close is not None and claims["radius"] <= close)
        if len(picks) != self.k and not is_done:
            yield "there are not as many picks as were asked for"
        is_past = self.radius is not None and len(trace) > 1 and trace[-2] <= self.radius
        if is_past or len(picks) > (self.k or len(picks)):
            yield "there are more picks than were asked for"

    def check(self, result: KCenterResult, job: Job, is_same_listing: bool) -> Iterable[str]:
        found, groups = stored_picks(job, result, self.figure, is_same_listing), claims_of(result)
        named = np.array(
            [claims["witness"] for claims in groups if claims["witness"] is not None], int
        )
        if found.failures or (witnesses := vectors_at(job, named)) is None:
            return found.failures or [UNUSABLE]
        starts = np.cumsum([0, *(claims["witness"] is not None for claims in groups)])

        def claims(group: Group, place: int) -> Algorithm[Verdict | None]:
            (picks, trace), given = found.of(place), job.given(group.number)
            if not len(picks) and not len(given):
                return (yield from check_absent())
            centers = job.searchable(given, picks.x, len(found.picks) / len(groups))
            witness = witnesses[starts[place] : starts[place + 1]]
            if verdict := (yield from check_cover(groups[place], picks, trace, witness, centers)):
                verdict.failures += self._unmet(groups[place], len(given), trace)
            return verdict

        return checked(job, result, claims)

    def chart(self, curves: list[Curve]) -> Curves:
        figure = f"radius ({self.metric.unit.strip()})" if self.metric.unit else "radius"
        return Curves(curves, figure, "no choice can beat this", is_logarithmic=False)

    def bounds(self, claims: dict[str, Any], figures: Array) -> Array:
        return figures * self.metric.lower_bound(1.0)
