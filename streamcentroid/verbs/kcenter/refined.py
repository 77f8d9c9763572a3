"""`kcenter` with --refine or --outliers: its memory, its run, its summary and its checks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from streamcentroid.algorithms.checks.claims import Count, Verdict, check_absent
from streamcentroid.algorithms.checks.refined import check_refined
from streamcentroid.algorithms.kcenter.traversal import Cover, largest_key
from streamcentroid.algorithms.refine import tuning
from streamcentroid.algorithms.refine.bounds import Bounds, witness_count
from streamcentroid.algorithms.refine.descent import Goal
from streamcentroid.algorithms.refine.rounds import RefinedCover, Refinement
from streamcentroid.errors import InputError, UsageError
from streamcentroid.jobs.checking import claims_of
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.picking import PER_PICK
from streamcentroid.jobs.planner import KERNELS, Needs
from streamcentroid.jobs.stored_picks import UNUSABLE, stored_picks, vectors_at
from streamcentroid.passes.groups import Group
from streamcentroid.passes.protocol import Algorithm, one_pass
from streamcentroid.results.pictures import Bars, Picture
from streamcentroid.results.summaries import count
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunks import Chunk
from streamcentroid.verbs.kcenter import outliers as shares
from streamcentroid.verbs.kcenter.farthest_first import KCenter, KCenterResult, checked
from streamcentroid.verbs.kcenter.refined_summary import RefinedResult, summary

MOST = tuning.MOST_CENTERS
AMPLE = 1 << 60  # bytes to spare, so that the traversal keeps its vectors in memory
COMPILED_FROM = 0.03  # seconds that filters save the traversal; numba is loaded in any case


@dataclass(frozen=True, kw_only=True)
class Refined(KCenter):
    result, summary = RefinedResult, staticmethod(summary)

    refine: bool = True
    outliers: int | str | None = None

    def validate(self) -> None:
        super().validate()
        object.__setattr__(self, "outliers", shares.parsed(self.outliers))
        if self.radius is None and (self.k or 0) > MOST:
            raise UsageError(
                f"--refine and --outliers serve up to {MOST:,} centers, and -k is {self.k:,}. Pass "
                f"-k {MOST} or less, or leave them out."
            )

    @property
    def _most(self) -> int:
        return min(self.k or MOST, MOST)

    def _plain(self, picks: int, opened: Input) -> KCenter:
        return KCenter(
            metric=self.metric,
            centers=self.centers,
            k=max(1, min(picks, opened.largest)),
            radius=None,
            start=self.start,
            is_classic=self.is_classic,
        )

    def _length(self, opened: Input, outliers: int) -> int:
        """Of the traversal, which gives the coreset and the witnesses."""
        k = self._most
        return max(tuning.traversed_rows(k, opened.layout.width), witness_count(k, outliers))

    def _traversal_needs(self, opened: Input, picks: int) -> Needs:
        needs = self._plain(picks, opened).needs(opened, AMPLE)
        opened.source.require("-k", self.k if self.close_enough is None else 1)
        return needs._replace(held={}, afterwards={})

    def _longest(self, opened: Input) -> Needs:
        outliers = shares.among(self.outliers, opened.largest)
        is_share = isinstance(self.outliers, str)  # of rows that may turn out to be fewer
        length = self._length(opened, min(outliers, tuning.MOST_BOUNDED) if is_share else outliers)
        return self._traversal_needs(opened, length)

    def needs(self, opened: Input, spare: int) -> Needs:
        needs, layout, k, rows = self._longest(opened), opened.layout, self._most, opened.largest
        outliers = shares.among(self.outliers, rows)
        least = max(needs.least, tuning.group_bytes(layout, k, rows, outliers))
        listed = min(outliers * len(opened.sizes), opened.rows)
        if isinstance(self.outliers, str):
            listed = shares.among(self.outliers, opened.rows)
        held = {
            "compiled code": KERNELS,
            "the search": tuning.search_bytes(layout, k, rows) + least * (opened.keys is not None),
            f"{listed:,} outliers": listed * PER_PICK,
        }
        needs = needs._replace(purpose="a coreset", least=least, held=held, kernel_seconds=0)
        return self.with_picks(needs, opened, int(np.minimum(opened.sizes, k).sum()))

    def _traversals(self, job: Job) -> Callable[[Group, int], Algorithm[Cover | None]]:
        """Gonzalez's first so many picks in a group, with their vectors."""
        opened, layout = job.input, job.input.layout
        job = replace(job, plan=job.plan._replace(keeps_vectors=True, spare=AMPLE))
        factory = cache(lambda picks: self._plain(picks, opened).traversal(job))

        def traverse(group: Group, picks: int) -> Algorithm[Cover | None]:
            if group.rows is not None:  # gathered groups run one at a time
                group = group._replace(room=group.room + job.plan.group_room)
            cover: Cover | None = yield from factory(picks)(group)
            if cover and not cover.size:
                cover.x = np.empty((0, layout.width), layout.dtype)
            return cover

        return traverse

    def _too_many(self) -> InputError:
        return InputError(
            f"Reaching --radius {self.radius:g} takes more than the {MOST:,} picks that --refine "
            f"and --outliers serve. Pass a larger --radius or -k {MOST}, or leave them out."
        )

    def _plain_count(self, job: Job, group: Group, cover: Cover, x: Array) -> int:
        """How many picks a plain run would make, up to the most that can be refined."""
        if self.radius is None or not len(x):
            return min(self._most, len(x))
        given, radii = job.searchable(job.given(group.number), x), cover.trace
        if len(given) and self.metric.report(given.nearest(x[:1])[1][0]) <= self.radius:
            return 0
        needed = 1 + int(np.count_nonzero(radii > self.radius))
        if needed > MOST and self._most != self.k:
            last = MOST + shares.among(self.outliers, cover.rows) - 1
            is_hopeless = last < len(radii) and self.metric.lower_bound(radii[last]) > self.radius
            if is_hopeless or last < MOST:
                raise self._too_many()
        return min(needed, self._most)

    def run(self, job: Job) -> KCenterResult:
        spread = tuning.spread_rows(self._most, job.input.largest)
        compiled = job.input.searching(Needs("", 0), spread).kernel_seconds > COMPILED_FROM
        job = replace(job, plan=job.plan._replace(compiled=compiled, gathered_at_once=1))
        traverse = self._traversals(job)
        close_enough = -1.0 if self.radius is None else largest_key(self.metric, self.radius)

        def begin(group: Group) -> Algorithm[tuple[Array, Array, int, int] | None]:
            outliers = shares.among(self.outliers, group.size)
            if outliers > tuning.MOST_BOUNDED and isinstance(self.outliers, str):
                counts = yield from one_pass(Count(np.empty(0, np.int64)))
                outliers = shares.among(self.outliers, counts.rows)
            if (cover := (yield from traverse(group, self._length(job.input, outliers)))) is None:
                return None
            assert cover.x is not None
            return cover.picks, cover.x, cover.rows, self._plain_count(job, group, cover, cover.x)

        def factory(group: Group) -> Algorithm[RefinedCover | None]:
            state = group.state if group.state and "traversal" in group.state else None
            if (begun := state["traversal"] if state else (yield from begin(group))) is None:
                return None
            picks, x, rows, k = begun
            outliers, pinned = shares.among(self.outliers, rows), int(self.start is not None)
            given = job.searchable(job.given(group.number), x[len(x) // 2 :], k)
            goal = Goal(k, close_enough, outliers, pinned)
            cover = yield from Refinement(goal, given, Chunk(picks, x), rows).run(state)
            if self.radius is not None and cover.radius > self.radius and self._most != self.k:
                raise self._too_many()
            return cover if job.plan.keeps_vectors else replace(cover, x=None)

        def overall(covers: list[RefinedCover]) -> dict[str, Any]:
            outliers = np.concatenate([cover.outliers for cover in covers])
            return {"radius": max(cover.radius for cover in covers), "outliers": outliers}

        return self.pick(job, factory, RefinedCover, overall)

    def reported(self) -> tuple[list[str], list[str]]:
        overall, each = super().reported()
        return [*overall, "outliers"], [*each, "row_bound", "outliers"]

    def needs_to_check(self, result: KCenterResult, opened: Input, spare: int) -> Needs:
        needs = super().needs_to_check(result, opened, spare)
        groups, listed = claims_of(result), len(result.fields()["outliers"])
        most = max(witness_count(len(g["picks"]), len(g["outliers"])) for g in groups)
        traversal = self._traversal_needs(opened, most)
        held = {
            f"{listed:,} outliers": listed * (PER_PICK + 3 * opened.layout.row_bytes),
            "the witnesses": (traversal.least + traversal.working) * (opened.keys is not None),
        }
        least, working = needs.least + 2 * traversal.least, traversal.working
        return needs._replace(least=least, working=working, held={**needs.held, **held}, memos=True)

    def _unmet(self, claims: dict[str, Any], given: int, trace: Array) -> Iterator[str]:
        yield from super()._unmet(claims, given, trace[:0])
        unpicked = claims["rows"] - len(claims["picks"])
        if len(claims["outliers"]) != min(unpicked, shares.among(self.outliers, claims["rows"])):
            yield "there are not as many outliers as were asked for"

    def check(self, result: KCenterResult, job: Job, is_same_listing: bool) -> Iterable[str]:
        found, groups = stored_picks(job, result, self.figure, is_same_listing), claims_of(result)
        named = [[*g["outliers"], *[g["witness"]] * (g["witness"] is not None)] for g in groups]
        rows = np.array([row for each in named for row in each], int)
        if found.failures or (farthest := vectors_at(job, rows)) is None:
            return found.failures or [UNUSABLE]
        job = replace(job, plan=job.plan._replace(gathered_at_once=1))
        starts, traverse = np.cumsum([0, *map(len, named)]), self._traversals(job)

        def claims(group: Group, place: int) -> Algorithm[Verdict | None]:
            (picks, reaches), given, own = found.of(place), job.given(group.number), groups[place]
            if not len(picks) and not len(given):
                return (yield from check_absent())
            counts = len(picks), len(own["outliers"])
            if (cover := (yield from traverse(group, witness_count(*counts)))) is None:
                return None
            assert cover.x is not None
            centers = job.searchable(given, picks.x, len(found.picks) / len(groups))
            named = farthest[starts[place] : starts[place + 1]]
            bounds = Bounds(centers, cover.x, *counts)
            verdict = yield from check_refined(own, picks, reaches, named, centers, bounds)
            verdict.failures += self._unmet(own, len(given), reaches)
            return verdict

        failures = checked(job, result, claims)
        if list(result.fields()["outliers"]) != [row for g in groups for row in g["outliers"]]:
            failures.append("the outliers are not those of the groups")
        return failures

    def picture(self, result: KCenterResult) -> Picture:
        plain = super().picture(result)
        assert not isinstance(plain.chart, Bars)
        reaches = np.concatenate([curve.figures for curve in plain.chart.curves])
        heights, edges = np.histogram(reaches, 20, (0, max(result.radius, 0) or 1))
        chart = Bars("How far each pick reaches", edges, heights, plain.chart.figure, "picks")
        outliers, title = result.fields()["outliers"], f"{plain.title}, refined"
        title += f" without {count(len(outliers), 'outlier')}" * bool(len(outliers))
        return plain._replace(title=title, chart=chart, outliers=outliers)


VERB = Refined
