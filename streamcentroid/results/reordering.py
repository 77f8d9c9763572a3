"""Puts rows that can only be read in ascending order into any other: a distribution sort.

Each row is tagged with its place in the output. If the tagged rows outgrow the memory, they are
dealt into buckets of consecutive places on disk, and each bucket is then sorted the same way.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamcentroid.passes.scratch import ScratchFile
from streamcentroid.shards.arrays import from_bytes, to_arrow, to_bytes, to_numpy
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.sizes import by_bytes, held_bytes, row_bytes

TABLE_BYTES = 2 << 20
LEAST_HELD = 4 << 20
MOST_HELD = 1 << 30  # Arrow joins no more than 2 GiB of text
BUCKETS = 256  # at most, at each level
PER_ROW = 40  # the indices that sort a row


def reordered(
    read: Callable[[Array], Iterable[pa.Table]], numbers: Array, memory: int, folder: Path | None
) -> Iterator[pa.Table]:
    """The rows with these numbers. `read` is called once, with ascending, distinct numbers."""
    if (numbers[1:] > numbers[:-1]).all():
        yield from read(numbers)
        return
    # Rows are held as they came and again when joined, and an allocator keeps about as much.
    limit = min(MOST_HELD, max(LEAST_HELD, memory // 4))
    for table in _sorted(_tagged(read, numbers), 0, len(numbers), limit, folder):
        yield table.remove_column(0)


def _tagged(read: Callable[[Array], Iterable[pa.Table]], numbers: Array) -> Iterator[pa.Table]:
    """A row for each number, in ascending order, with its place as the first column."""
    places = numbers.argsort(kind="stable")
    ascending = numbers[places]
    starts = np.flatnonzero(np.r_[True, ascending[1:] != ascending[:-1], True])
    ascending = ascending[starts[:-1]]
    done = 0
    for table in read(ascending):
        bounds = starts[done : (done := done + len(table)) + 1]
        tags = places[bounds[0] : bounds[-1]]
        if len(tags) == len(table):
            yield table.add_column(0, "", to_arrow(tags))
            continue
        index = np.repeat(np.arange(len(table)), np.diff(bounds))
        for some in by_bytes(row_bytes(table)[index], TABLE_BYTES):
            yield table.take(to_arrow(index[some])).add_column(0, "", to_arrow(tags[some]))


def _sorted(
    tables: Iterable[pa.Table], start: int, end: int, limit: int, folder: Path | None
) -> Iterator[pa.Table]:
    """Rows whose places are start to end, in that order, with `limit` bytes of them at a time."""
    waiting: list[pa.Table] = []
    buckets, size, count = None, 0, 0
    for table in tables:
        waiting.append(table)
        size, count = size + held_bytes(table) + PER_ROW * len(table), count + len(table)
        if size > limit and end - start > 1:
            # Half full, if the other rows are like these.
            buckets = buckets or _Buckets(start, end, max(1, count * limit // size // 2), folder)
            buckets.deal(waiting)
            size = 0
    if buckets is None:
        table, order = _joined(waiting)
        for some in by_bytes(row_bytes(table)[order], TABLE_BYTES):
            yield table.take(to_arrow(order[some]))
        return
    if waiting:
        buckets.deal(waiting)
    for number, (first, last) in enumerate(zip(buckets.bounds, buckets.bounds[1:])):
        yield from _sorted(buckets.read(number), first, last, limit, folder)


def _joined(tables: list[pa.Table]) -> tuple[pa.Table, Array]:
    """Empty the list into one table, and find the order of its places."""
    table = pa.concat_tables(tables).combine_chunks()
    tables.clear()
    return table, to_numpy(table.column(0).chunk(0)).argsort()


class _Buckets:
    """Tagged rows on disk, by ranges of `step` places."""

    def __init__(self, start: int, end: int, step: int, folder: Path | None) -> None:
        step = min(max(step, -(-(end - start) // BUCKETS)), (end - start + 1) // 2)
        self.bounds = [*range(start, end, step), end]
        self._file, self._end = ScratchFile(folder), 0
        self._extents: list[list[tuple[int, int]]] = [[] for _ in self.bounds[1:]]

    def deal(self, tables: list[pa.Table]) -> None:
        table, order = _joined(tables)
        cuts = to_numpy(table.column(0).chunk(0))[order].searchsorted(self.bounds)
        sizes = row_bytes(table)
        for extents, index in zip(self._extents, np.split(order, cuts[1:-1])):
            for some in by_bytes(sizes[index], TABLE_BYTES):
                data = to_bytes(table.take(to_arrow(index[some])))
                self._file.write(self._end, data)
                extents.append((self._end, len(data)))
                self._end += len(data)

    def read(self, number: int) -> Iterator[pa.Table]:
        for position, size in self._extents[number]:
            data = pa.allocate_buffer(size)
            self._file.read(position, np.frombuffer(data, np.uint8))
            yield from_bytes(data)
