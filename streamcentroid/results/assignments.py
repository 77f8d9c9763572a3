"""Assignments as Arrow tables."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamcentroid.results.files import free_names
from streamcentroid.shards.arrays import from_bytes, nulls, to_arrow, to_bytes, to_numpy
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunks import Chunk

GROUP, CENTER = 0, 2  # of a spool's first columns: group, row, center and distance


def column_names(carry: pa.Schema | None) -> dict[str, str]:
    return free_names(("row", "center", "distance"), carry.names if carry else ())


class Codec(NamedTuple):
    """Turns a chunk's labels into bytes for a spool, and back."""

    names: tuple[str, ...]

    def encode(self, chunk: Chunk, labels: tuple[Array, Array]) -> pa.Buffer:
        groups = np.zeros(len(chunk), np.int32) if chunk.groups is None else chunk.groups
        rows, (center, distance) = chunk.rows, labels
        if len(chunk.skipped):
            at = rows.searchsorted(chunk.skipped)
            rows = np.insert(rows, at, chunk.skipped)
            center, distance, groups = (np.insert(a, at, -1) for a in (center, distance, groups))
        found = None if center.min() >= 0 else center >= 0
        columns = [to_arrow(rows), to_arrow(center, found), to_arrow(distance, found)]
        kept = chunk.carried if chunk.carried is not None else pa.Table.from_arrays([], [])
        table = pa.Table.from_arrays(
            [to_arrow(groups), *columns, *kept.columns], ["", *self.names, *kept.column_names]
        )
        return to_bytes(table.combine_chunks())

    def decode(self, data: Array, renumber: tuple[Array, Array] | None) -> pa.Table:
        """The table as it is stored. `renumber` has each group's start in a list of new numbers."""
        table = from_bytes(data)
        if renumber:
            starts, numbers = renumber
            groups, center = table[GROUP].chunk(0), table[CENTER].chunk(0)
            at = starts[to_numpy(groups)] + to_numpy(center)
            renumbered = to_arrow(numbers.take(at, mode="clip"), ~nulls(center))
            table = table.set_column(CENTER, table.column_names[CENTER], renumbered)
        return table.remove_column(GROUP)

    def labels(self, data: Array) -> tuple[Array, Array, Array, Array]:
        """The usable rows' groups, numbers, centers and distances."""
        table = from_bytes(data)
        groups, rows, center, distance = (column.chunk(0) for column in table.columns[:4])
        usable = to_numpy(groups) >= 0
        centers = np.where(nulls(center), -1, to_numpy(center))[usable]
        return to_numpy(groups)[usable], to_numpy(rows)[usable], centers, to_numpy(distance)[usable]
