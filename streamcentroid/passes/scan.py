"""The work on one piece, which is the same on a thread and on a cluster."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamcentroid.passes.allocator import reusing_memory
from streamcentroid.passes.blas import single_threaded_blas
from streamcentroid.passes.memos import Memos
from streamcentroid.passes.protocol import Pass
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunk_reader import ChunkReader
from streamcentroid.shards.chunks import Chunk, Tally
from streamcentroid.shards.spans import Piece

_NO_MEMO = np.empty(0)


class Totals:
    """The running totals of a sweep's passes, shared between threads."""

    def __init__(self, passes: Sequence[Pass], values: list[Any]) -> None:
        self.passes, self.values = passes, values
        self.hints = [p.hint(value) for p, value in zip(passes, values)]
        self._lock = threading.Lock()

    def add(self, index: int, partial: Any) -> None:
        if partial is not None:
            with self._lock:
                self.values[index] = self.passes[index].merge(self.values[index], partial)
                self.hints[index] = self.passes[index].hint(self.values[index])


@dataclass(eq=False)
class Scanned:
    """What is left of a piece to merge in row order."""

    partials: list[Any]
    tally: Tally = field(default_factory=Tally)
    largest_memo: float = -1.0
    memo: Array | None = None  # from a cluster


def scan(
    chunks: Iterable[Chunk],
    totals: Totals,
    memos: Memos | None = None,
    start: int = 0,
    blank: bool = False,
    mapper: Callable[..., Iterator[Any]] = map,
) -> Scanned:
    """Visit chunks, whose memos begin at `start`.

    Unordered partials go straight into `totals`, so that their hints improve at once.
    """
    passes = totals.passes

    def placed() -> Iterator[tuple[Chunk, int]]:
        position = start
        for chunk in chunks:
            yield chunk, position
            position += len(chunk)

    def visit(item: tuple[Chunk, int]) -> Scanned:
        chunk, position = item
        visited = Scanned([None] * len(passes), chunk.tally)
        if not len(chunk) and not len(chunk.skipped):
            return visited
        memo = memos.read(position, len(chunk), blank) if memos else _NO_MEMO
        for index, each in enumerate(passes):
            if len(chunk) or each.sees_skipped:
                partial = each.visit(chunk, totals.hints[index], memo)
                if each.ordered:
                    visited.partials[index] = partial
                else:
                    totals.add(index, partial)
        if memos and len(chunk):
            memos.write(position, memo)
            visited.largest_memo = float(memo.max())
        return visited

    scanned = Scanned([None] * len(passes))
    for visited in mapper(visit, placed()):
        for index, partial in enumerate(visited.partials):
            if partial is not None:
                total = scanned.partials[index]
                scanned.partials[index] = passes[index].merge(total, partial)
        scanned.tally = scanned.tally.plus(visited.tally)
        scanned.largest_memo = max(scanned.largest_memo, visited.largest_memo)
    return scanned


def call_remotely(task: Callable[[], Any]) -> Any:
    with single_threaded_blas(), reusing_memory():
        return task()


def scan_remotely(
    reader: ChunkReader, piece: Piece, passes: Sequence[Pass], hints: list[Any], memo: Array | None
) -> Scanned:
    """A worker's whole task. It keeps nothing, so it can be run twice or lost."""
    totals = Totals(passes, [each.begin(hint) for each, hint in zip(passes, hints)])
    memo = None if memo is None else memo.copy()
    memos = Memos(memo) if any(each.remembers for each in passes) else None
    with single_threaded_blas(), reusing_memory():
        scanned = scan(reader.chunks(piece), totals, memos, blank=memo is None)
    for index, (each, total) in enumerate(zip(passes, totals.values)):
        if not each.ordered:
            scanned.partials[index] = each.close(total)
    scanned.memo = memo
    return scanned
