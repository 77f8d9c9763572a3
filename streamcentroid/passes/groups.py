"""Runs an algorithm once per group, over shared passes.

Visits cost a fixed amount for each group in each chunk, which would swamp small groups. So those
are gathered whole in the first pass, and each then runs alone in memory. The others run side by
side, in as many waves as their pools need.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streamcentroid.passes.grouped import Gather, Shared
from streamcentroid.passes.protocol import Algorithm, Each, Pass, Progress, State, Sweep
from streamcentroid.shards.blocks import Array, slices
from streamcentroid.shards.chunks import Chunk
from streamcentroid.shards.vectors import Layout

SMALL_BYTES = 32 << 20  # fixed, because a gathered group's sums fold in their own order
THREADED_BYTES = 1 << 20  # in smaller groups the interpreter's lock is the bottleneck
TASKS_AT_ONCE = 2048

# The algorithm for a group, given the bytes that it may use and any state to resume from.
# A gathered group also gets its rows.
Factory = Callable[[int, int, State | None, Chunk | None], Algorithm[State | None]]


def gathered_row(layout: Layout) -> int:
    """A gathered row's bytes, with its number and group, and the indices that sort it."""
    return layout.row_bytes + 64


def is_small(sizes: Array, layout: Layout) -> Array:
    return sizes * (layout.row_bytes + 16) <= SMALL_BYTES


@dataclass
class Grouping:
    sizes: Array  # each group's rows, at most
    layout: Layout
    room: int  # bytes for all groups at once
    least: int  # bytes that a large group needs
    alone: int  # bytes for a gathered group
    gathers: bool  # False under the classic schedule, which keeps no rows
    threads: int  # gathered groups that may run at once
    allow: Callable[[int], None] | None  # told the finished groups' picks, which it may refuse


class _Run:
    def __init__(self, factory: Factory, grouping: Grouping, state: State | None) -> None:
        self.factory, self.grouping = factory, grouping
        self.outcomes: dict[int, State | None] = dict(state["outcomes"]) if state else {}
        self.resumed: dict[int, State] = dict(state["running"]) if state else {}
        self.running: dict[int, Progress] = {}
        self.finished_picks = 0
        for group, outcome in self.outcomes.items():
            self.finish(group, outcome)

    def finish(self, group: int, outcome: State | None) -> None:
        self.outcomes[group] = outcome
        self.running.pop(group, None)
        self.finished_picks += len(outcome.get("picks", ())) if outcome else 0
        if self.grouping.allow:
            self.grouping.allow(self.finished_picks)

    def progress(self) -> Progress:
        def state() -> State:
            running = {group: news.state() for group, news in self.running.items()}
            outcomes = list(self.outcomes.items())
            return {"outcomes": outcomes, "running": list((self.resumed | running).items())}

        picks = self.finished_picks + sum(news.picks for news in self.running.values())
        return Progress(picks, None, state)

    def advance(
        self, group: int, algorithm: Algorithm[State | None], answer: Any
    ) -> Algorithm[Sequence[Pass] | None]:
        """Run a group up to its next pass over the dataset, or to its end."""
        while True:
            try:
                request = algorithm.send(answer)
            except StopIteration as stop:
                self.finish(group, stop.value)
                return None
            answer = None
            if isinstance(request, Progress):
                self.running[group] = request
            elif isinstance(request, Sweep) and request.over is None:
                return request.passes
            else:
                answer = yield request

    def wave(self, groups: list[int], extra: list[Pass]) -> Algorithm[list[Any]]:
        """Run large groups side by side. `extra` joins their first pass, and is answered."""
        room = self.grouping.room // max(1, len(groups))
        live = {g: self.factory(g, room, self.resumed.get(g), None) for g in groups}
        answers: dict[int, Any] = {}
        extras: list[Any] = []
        while True:
            wanted = {}
            for group in list(live):
                if passes := (
                    yield from self.advance(group, live[group], answers.pop(group, None))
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
            totals = yield Sweep([*(Shared(p, key[1]) for key, p in slots.items()), *extra])
            if extra:
                extras, extra = totals[len(slots) :], []
            by_slot = dict(zip(slots, totals))
            for group, passes in wanted.items():
                found = (by_slot[place, each.ordered] or {} for place, each in enumerate(passes))
                answers[group] = [total.pop(group, None) for total in found]

    def alone(self, batch: Chunk) -> Algorithm[None]:
        """Run each of the gathered groups in a batch."""
        members = list(batch.members.items())

        def task(group: int, at: Array) -> tuple[Chunk, Algorithm[State | None]]:
            rows = batch[at[batch.rows[at].argsort(kind="stable")]]
            return rows, self.factory(group, self.grouping.alone, None, rows)

        threads = self.grouping.threads if batch.x.nbytes > THREADED_BYTES * len(members) else 1
        for some in (members[part] for part in slices(len(members), TASKS_AT_ONCE)):
            outcomes = yield Each([partial(task, *member) for member in some], threads)
            for (group, _), outcome in zip(some, outcomes):
                self.finish(group, outcome)
            yield self.progress()


def per_group(
    factory: Factory, grouping: Grouping, state: State | None = None
) -> Algorithm[dict[int, State]]:
    """The outcome of every group that has a usable row, by group number."""
    run, sizes, room = _Run(factory, grouping, state), grouping.sizes, grouping.room
    due = sizes > 0
    due[list(run.outcomes)] = False
    small = due & is_small(sizes, grouping.layout) & grouping.gathers
    large = np.flatnonzero(due & ~small).tolist()
    gathering = None
    if small.any():
        ends = np.cumsum(sizes * small) * gathered_row(grouping.layout)
        batches = np.where(small, ends // max(1, min(room // 4, 4 * SMALL_BYTES)), -1)
        gathering = Gather(batches, grouping.layout, 0 if large else room * 2 // 3)
    waves = [large[part] for part in slices(len(large), max(1, room // grouping.least))]
    spools = yield from run.wave(waves[0] if waves else [], [gathering] if gathering else [])
    if gathering:
        for batch in gathering.batches(spools.pop()):
            yield from run.alone(batch)
            del batch
    for groups in waves[1:]:
        yield from run.wave(groups, [])
    return {group: outcome for group, outcome in sorted(run.outcomes.items()) if outcome}
