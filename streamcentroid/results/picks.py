"""The table of picked rows: the user's columns, and ours beside them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamcentroid.results.files import free_names
from streamcentroid.results.reordering import reordered
from streamcentroid.shards.arrays import repeated, to_arrow
from streamcentroid.shards.blocks import Array, slices
from streamcentroid.shards.rows import PER_ROW, Rows

TABLE_ROWS = 1 << 14  # as each row gains its file's name


class Fetched(NamedTuple):
    table: pa.Table
    files: pa.Array
    file_rows: Array  # each row's number within its file


def fetch(
    rows: Rows,
    numbers: Array,
    memory: int,
    threads: int,
    folder: Path | None,
    columns: Sequence[str] | None = None,
) -> Iterator[Fetched]:
    """The rows with these numbers, in this order, from one read of the shards.

    `memory` includes room for writing them. What does not fit goes through scratch in `folder`.
    """
    schema = rows.schema if columns is None else pa.schema(map(rows.schema.field, columns))
    memory -= rows.writer_bytes(len(numbers)) + PER_ROW * len(numbers)
    threads = max(1, min(threads, memory // 2 // max(1, rows.reader_bytes)))
    memory -= threads * rows.reader_bytes
    done = 0
    for table in reordered(lambda each: rows.read(each, schema, threads), numbers, memory, folder):
        for some in slices(len(table), TABLE_ROWS):
            yield Fetched(table[some], *rows.places(numbers[done:][some]))
        done += len(table)


def values_at(
    rows: Rows, numbers: Any, column: str, memory: int, threads: int, folder: Path | None
) -> Iterator[Any]:
    """One column of these rows, as Python values."""
    if len(numbers):
        for each in fetch(rows, np.asarray(numbers), memory, threads, folder, [column]):
            yield from each.table[column].to_pylist()


class Picks(NamedTuple):
    rows: Array
    numbers: Array  # each one's place among its group's centers
    trace: Array  # the figure after each
    figure: str  # "radius" or "error"
    inherited_numbers: Array
    inherited_names: dict[str, str]  # our columns in the result that those came from, if any


def column_names(rows: Rows, figure: str) -> dict[str, str]:
    return free_names(("pick", "row", "source_file", "source_row", figure), rows.names)


def tables(
    rows: Rows, picks: Picks, memory: int, threads: int, folder: Path | None
) -> Iterator[pa.Table]:
    """Inherited centers and then picks, in tables that can be made within `memory` bytes."""
    names = column_names(rows, picks.figure).values()

    def extended(table: pa.Table, *columns: pa.Array) -> pa.Table:
        schema = pa.schema([*table.schema, *zip(names, (column.type for column in columns))])
        return pa.Table.from_arrays([*table.columns, *columns], schema=schema)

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
    done = 0
    for table, files, file_rows in fetch(rows, picks.rows, memory, threads, folder):
        some = slice(done, done := done + len(table))
        columns = to_arrow(picks.numbers[some]), to_arrow(picks.rows[some]), files
        yield extended(table, *columns, to_arrow(file_rows), to_arrow(picks.trace[some]))
