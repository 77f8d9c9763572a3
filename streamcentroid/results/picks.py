"""The table of picked rows: the user's columns, and ours beside them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamcentroid.results.files import free_names
from streamcentroid.shards.arrays import repeated, to_arrow
from streamcentroid.shards.blocks import Array, slices
from streamcentroid.shards.rows import Mapper, Rows


@dataclass
class Picks:
    rows: Array
    numbers: Array  # each one's place among its group's centers
    trace: Array  # the figure after each
    figure: str  # "radius" or "error"
    inherited_numbers: Array
    inherited_names: dict[str, str]  # our columns in the result that those came from, if any


def column_names(rows: Rows, figure: str) -> dict[str, str]:
    return free_names(("pick", "row", "source_file", "source_row", figure), rows.names)


def tables(rows: Rows, picks: Picks, memory: int, mapper: Mapper) -> Iterator[pa.Table]:
    """Inherited centers and then picks, in tables that can be made within `memory` bytes."""
    names = column_names(rows, picks.figure).values()

    def extended(table: pa.Table, *columns: pa.Array) -> pa.Table:
        return pa.Table.from_arrays([*table.columns, *columns], [*table.column_names, *names])

    done = 0
    for table, stored, file, first in rows.inherited():
        count = len(table)
        place = repeated(file, count), to_arrow(np.arange(first, first + count))
        if "source_file" in picks.inherited_names:
            place = tuple(stored[picks.inherited_names[n]] for n in ("source_file", "source_row"))
        numbers = to_arrow(picks.inherited_numbers[done : done + count])
        no_row, no_figure = pa.nulls(count, pa.int64()), pa.nulls(count, pa.float64())
        yield extended(table, numbers, no_row, *place, no_figure)
        done += count
    step = max(1, memory // (5 * rows.row_bytes() + 1000))
    for some in slices(len(picks.rows), step):
        table, files, file_rows = rows.fetch(picks.rows[some], mapper)
        columns = to_arrow(picks.numbers[some]), to_arrow(picks.rows[some]), files
        yield extended(table, *columns, to_arrow(file_rows), to_arrow(picks.trace[some]))
        del table
