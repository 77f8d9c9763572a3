"""Runs an algorithm once per group, over shared passes.

Visits cost a fixed amount for each group in each chunk, which would swamp small groups. So those
are gathered whole in the first pass, and each then runs alone in memory. The others run side by
side, in as many waves as their pools need.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streamcentroid.passes.group_passes import CollectGroups, Shared
from streamcentroid.passes.protocol import (
    Algorithm,
    Each,
    Finished,
    Outcome,
    Pass,
    Progress,
    State,
    Sweep,
    advance,
)
from streamcentroid.shards.blocks import Array, slices
from streamcentroid.shards.chunks import Chunk
from streamcentroid.shards.vectors import Layout

SMALL_BYTES = 32 << 20  # fixed, because a gathered group's sums fold in their own order
THREADED_BYTES = 1 << 20  # in smaller groups the interpreter's lock is the bottleneck
TASKS_AT_ONCE = 2048

Found = TypeVar("Found", bound=Outcome)


class Group(NamedTuple):
    """What an algorithm is told of the rows that it will run on."""

    number: int  # 0 if the rows are not grouped
    size: int  # rows, at most
    room: int  # bytes that it may use
    state: State | None = None  # to resume from
    rows: Chunk | None = None  # all of them, if the group was gathered


Factory = Callable[[Group], Algorithm[Found | None]]  # whose outcome is None without usable rows


def gathered_row(layout: Layout) -> int:
    """A gathered row's bytes, with its number and group, and the indices that sort it."""
    return layout.row_bytes + 64


def is_small(sizes: Array, layout: Layout) -> Array:
    return sizes * (layout.row_bytes + 16) <= SMALL_BYTES


class Grouping(NamedTuple):
    sizes: Array  # each group's rows, at most
    layout: Layout
    room: int  # bytes for all groups at once
    least: int  # bytes that a large group needs
    alone: int  # bytes for a gathered group, or 0 to gather none
    threads: int  # gathered groups that may run at once
    allow: Callable[[int], None] | None = None  # is told the finished picks, and may refuse them


class _Run:
    def __init__(
        self, factory: Factory[Any], kind: type[Outcome], grouping: Grouping, state: State | None
    ) -> None:
        self.factory, self.grouping = factory, grouping
        self.names = [field.name for field in fields(kind)]
        self.outcomes: dict[int, Any] = {}
        self.resumed: dict[int, State] = dict(state["running"]) if state else {}
        self.running: dict[int, Progress] = {}
        self.finished_picks = 0
        self.owners: dict[int, object] = {}  # of each running group's memos
        self.owner = object()  # stands for them all, and is replaced when one of them is
        for group, values in state["outcomes"] if state else ():
            self.finish(group, values and kind(*values))

    def finish(self, group: int, outcome: Outcome | None) -> None:
        self.outcomes[group] = outcome
        self.running.pop(group, None)
        self.owners.pop(group, None)
        self.finished_picks += outcome.size if outcome else 0
        if self.grouping.allow:
            self.grouping.allow(self.finished_picks)

    def progress(self) -> Progress:
        def state() -> State:
            running = {group: news.state() for group, news in self.running.items()}
            outcomes = [
                (group, outcome and [getattr(outcome, name) for name in self.names])
                for group, outcome in self.outcomes.items()
            ]
            return {"outcomes": outcomes, "running": list((self.resumed | running).items())}

        picks = self.finished_picks + sum(news.picks for news in self.running.values())
        return Progress(picks, None, state)

    def next_passes(
        self, group: int, algorithm: Algorithm[Outcome | None], answer: Any
    ) -> Algorithm[Sequence[Pass] | None]:
        """Run a group up to its next pass over the dataset, or to its end."""
        while not isinstance(request := advance(algorithm, answer), Finished):
            answer = None
            if isinstance(request, Progress):
                self.running[group] = request
            elif not isinstance(request, Sweep) or request.over:
                answer = yield request
            else:
                remembers = any(each.remembers for each in request.passes)
                if remembers and self.owners.setdefault(group, request.owner) is not request.owner:
                    self.owners[group], self.owner = request.owner, object()
                return request.passes
        self.finish(group, request.value)
        return None

    def wave(self, groups: list[int], extra: list[Pass]) -> Algorithm[list[Any]]:
        """Run large groups side by side. `extra` joins their first pass, and is answered."""
        room, sizes = self.grouping.room // max(1, len(groups)), self.grouping.sizes
        live = {g: self.factory(Group(g, int(sizes[g]), room, self.resumed.get(g))) for g in groups}
        answers: dict[int, Any] = {}
        extras: list[Any] = []
        while True:
            wanted = {}
            for group in list(live):
                if passes := (
                    yield from self.next_passes(group, live[group], answers.pop(group, None))
                ):
                    wanted[group] = passes
                else:
                    del live[group]
            if not wanted and not extra:
                return extras
            yield self.progress()
            slots: dict[tuple[int, bool], dict[int, Pass]] = {}
            for group, passes in wanted.items():
                for place, each in enumerate(passes):
                    slots.setdefault((place, each.ordered), {})[group] = each
            totals = yield Sweep(
                [*(Shared(p, key[1]) for key, p in slots.items()), *extra], owner=self.owner
            )
            if extra:
                extras, extra = totals[len(slots) :], []
            by_slot = dict(zip(slots, totals))
            for group, passes in wanted.items():
                found = (by_slot[place, each.ordered] or {} for place, each in enumerate(passes))
                answers[group] = [total.pop(group, None) for total in found]

    def alone(self, batch: Chunk) -> Algorithm[None]:
        """Run each of the gathered groups in a batch."""
        members = list(batch.members.items())

        def task(group: int, at: Array) -> tuple[Chunk, Algorithm[Outcome | None]]:
            rows = batch[at[batch.rows[at].argsort(kind="stable")]]
            return rows, self.factory(Group(group, len(rows), self.grouping.alone, None, rows))

        threads = self.grouping.threads if batch.x.nbytes > THREADED_BYTES * len(members) else 1
        for some in (members[part] for part in slices(len(members), TASKS_AT_ONCE)):
            outcomes = yield Each([partial(task, *member) for member in some], threads)
            for (group, _), outcome in zip(some, outcomes):
                self.finish(group, outcome)
            yield self.progress()


def per_group(
    factory: Factory[Any], kind: type[Found], grouping: Grouping, state: State | None = None
) -> Algorithm[dict[int, Found]]:
    """The outcome of every group that has a usable row, by group number."""
    run, sizes, room = _Run(factory, kind, grouping, state), grouping.sizes, grouping.room
    due = sizes > 0
    due[list(run.outcomes)] = False
    small = due & is_small(sizes, grouping.layout) & (grouping.alone > 0)
    large = np.flatnonzero(due & ~small).tolist()
    gathering = None
    if small.any():
        ends = np.cumsum(sizes * small) * gathered_row(grouping.layout)
        batches = np.where(small, ends // max(1, min(room // 4, 4 * SMALL_BYTES)), -1)
        gathering = CollectGroups(batches, grouping.layout, 0 if large else room * 2 // 3)
    waves = [large[part] for part in slices(len(large), max(1, room // grouping.least))]
    spools = yield from run.wave(waves[0] if waves else [], [gathering] if gathering else [])
    if gathering:
        for batch in gathering.batches(spools.pop()):
            yield from run.alone(batch)
            del batch
    for groups in waves[1:]:
        yield from run.wave(groups, [])
    return {group: outcome for group, outcome in sorted(run.outcomes.items()) if outcome}
