"""From what a job needs, and its memory budget, to a plan. This is arithmetic alone.

What must be held is set aside first. Then come, while they fit, the picks' vectors, compiled
kernels, further threads and memos. The algorithm gets the rest as its room.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from streamcentroid.errors import InputError

MIB = 1 << 20
HEADROOM = 0.92  # allocators keep more than they are asked for
KERNELS = 176 * MIB  # numba, while it compiles
MEMO = 8  # bytes a row
POOLS_SHARE = 0.3  # of the free memory, which further threads leave to an algorithm with memos

Purposes = Mapping[str, float]  # bytes, by what they are for in a user's words
NOTHING: Purposes = {}


class Needs(NamedTuple):
    """What a verb needs for an input, in bytes."""

    purpose: str  # of `least`
    least: int  # the room in which the algorithm can run on one group
    working: int = 0  # the room that it would like besides, and has for a gathered group
    held: Purposes = NOTHING  # from start to end
    afterwards: Purposes = NOTHING  # once the passes are done
    gathers: bool = True  # whether small groups may be gathered, and then run one by one
    memos: bool = False
    vectors: float = math.inf  # the picks' vectors, which save reading those again
    centers: int = 0  # given centers
    centers_may_spill: bool = False
    kernel_seconds: float = 0  # that compiled kernels would save

    def then(self, purpose: str, size: float) -> "Needs":
        """With another step after the passes. Such steps take turns, so the largest counts."""
        is_larger = size > sum(self.afterwards.values())
        return self._replace(afterwards={purpose: size}) if is_larger else self


class Load(NamedTuple):
    """What the input needs, whatever the verb, in bytes."""

    held: Purposes
    rows: int
    dimensions: int
    row_bytes: int
    decoder: int  # one thread's
    chunk: int  # likewise
    pieces: int
    piece_rows: int  # at most
    gathered: int = 0  # the rows of the largest small group


class Means(NamedTuple):
    """What a job may use."""

    memory: int
    threads: int
    loading_seconds: float = 0  # that kernels must save to be worth loading
    in_flight: int = 0  # pieces on a cluster, if there is one
    arriving: int = 0  # its partial results that the driver may hold at once
    travelling_rows: int = 0  # the most in a piece whose memo goes to a worker


class Plan(NamedTuple):
    spare: int  # what the verb was told when it stated its needs
    threads: int
    room: int  # bytes for the algorithm, over all groups
    group_room: int  # that a large group should have
    gathered_room: int  # for each gathered group that runs, its rows included; 0 if none is
    gathered_at_once: int
    writing: int  # bytes for writing, once the passes are done
    keeps_vectors: bool
    compiled: bool
    centers_in_memory: bool
    memo_in_memory: bool
    in_flight: int


def _shown(size: float) -> str:
    return f"{math.ceil(size / MIB):,} MiB" if size >= MIB else f"{int(size):,} bytes"


def memory_for(size: float) -> str:
    """A --memory that holds this many bytes."""
    return f"{16 * math.ceil(size / HEADROOM / MIB / 16 + 0.25)}MiB"


def require(memory: int, *stages: Purposes) -> None:
    """Refuse a job unless each of its stages fits, and name a size that would do."""
    needs = max(stages, key=lambda stage: sum(stage.values()))
    if (needed := sum(needs.values())) <= memory * HEADROOM:
        return
    largest = sorted(needs, key=needs.__getitem__, reverse=True)[:2]
    parts = " and ".join(f"{_shown(needs[name])} for {name}" for name in largest if needs[name])
    raise InputError(
        f"This job does not fit in {_shown(memory)} of memory: it needs "
        f"{_shown(needed / HEADROOM)}, with {parts}. Pass --memory {memory_for(needed)} or more."
    )


def _together(*purposes: Purposes) -> Purposes:
    total: dict[str, float] = {}
    for each in purposes:
        total |= {name: total.get(name, 0) + size for name, size in each.items()}
    return total


def _gathered_room(load: Load, wanted: float) -> int:
    """A gathered group's rows as they arrive and in order, and its algorithm's room."""
    return int(2 * load.gathered + min(wanted, 4 * load.gathered))


def spare(load: Load, means: Means) -> int:
    """Bytes that are surely free for a verb, once the passes have the least that they need."""
    engine = sum(load.held.values()) + load.decoder + load.chunk
    return max(0, int(means.memory * HEADROOM - engine - 2 * _gathered_room(load, math.inf)))


def plan(needs: Needs, load: Load, means: Means) -> Plan:
    alone = _gathered_room(load, needs.least + needs.working) if needs.gathers else 0
    centers_in_memory = not needs.centers_may_spill or needs.centers <= spare(load, means) // 2
    held = _together(load.held, needs.held, {"the centers": needs.centers * centers_in_memory})
    reading = {
        "the largest page or batch in the shards": load.decoder,
        f"a chunk of {load.dimensions:,}-dimensional rows": load.chunk,
    }
    passes = _together(held, reading, {needs.purpose: needs.least}, {"small groups": 2 * alone})
    afterwards = _together(held, needs.afterwards)
    require(means.memory, passes, afterwards)
    free, later = (means.memory * HEADROOM - sum(each.values()) for each in (passes, afterwards))

    if keeps_vectors := needs.vectors <= min(free / 16, later):
        free, later = free - needs.vectors, later - needs.vectors
    pays = needs.kernel_seconds > means.loading_seconds
    if compiled := pays and min(free - load.chunk, later) >= KERNELS:
        free, later = free - KERNELS, later - KERNELS
    threads, kept = 1, free * (POOLS_SHARE if needs.memos else 0.05)
    while threads < means.threads:
        cost = load.chunk + load.decoder * (threads < load.pieces)  # or else it only visits
        if free - cost < kept:
            break
        threads, free = threads + 1, free - cost
    memo, in_flight = MEMO * load.rows * needs.memos, means.in_flight
    if memo_in_memory := memo <= free / 3:
        free -= memo
    if in_flight and needs.memos:
        each = 3 * MEMO * min(load.piece_rows, means.travelling_rows)  # read, pickled, sent back
        in_flight = max(1, min(in_flight, int(free / 3 / each)))
        free = max(0, free - in_flight * each)
    # A worker's partial result is no larger than its piece, nor than the pool that it joins.
    arriving = means.arriving * load.piece_rows * (load.row_bytes + 24)
    room = int(needs.least + 2 * alone + max(free - arriving, free / (1 + means.arriving)))
    at_once = max(1, min(threads, room // 3 // max(1, alone)))
    return Plan(
        spare=spare(load, means),
        threads=threads,
        room=max(1, room - at_once * alone),
        group_room=max(1, needs.least + needs.working),
        gathered_room=alone,
        gathered_at_once=at_once,
        # What the passes freed may still be resident, so only half of that is counted on.
        writing=int(sum(needs.afterwards.values()) + later / 2),
        keeps_vectors=keeps_vectors,
        compiled=compiled,
        centers_in_memory=centers_in_memory,
        memo_in_memory=memo_in_memory,
        in_flight=in_flight,
    )
