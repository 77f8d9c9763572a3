"""Checks the rows of a result of picks against the input, and gives their vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamcentroid.jobs.checking import claims_of
from streamcentroid.jobs.job import Job
from streamcentroid.results import format_1
from streamcentroid.results.compare import column_of, in_step, numbers_in, same_column, wrong_column
from streamcentroid.results.picks import fetch
from streamcentroid.results.types import TableResult
from streamcentroid.shards.arrays import nulls
from streamcentroid.shards.blocks import Array, ranges
from streamcentroid.shards.chunks import Chunk
from streamcentroid.shards.rows import Rows
from streamcentroid.shards.vectors import Layout, element_type

MISMATCH = "the stored rows are not the reported picks"
UNUSABLE = "a row that the result names is not a usable one"


class StoredPicks(NamedTuple):
    picks: Chunk  # as the input has them
    trace: Array
    failures: list[str]
    starts: Array  # of each group's picks, and the end of the last

    def of(self, place: int) -> tuple[Chunk, Array]:
        own = slice(self.starts[place], self.starts[place + 1])
        return self.picks[own], self.trace[own]


def _values(table: pa.Table, layout: Layout) -> Array | None:
    """The vectors before they are packed, unless one is faulty."""
    arrays = [column_of(table, name) for name in layout.columns]
    if any(element_type(array.type) is None for array in arrays):
        return None
    x, faults = layout.read(pa.record_batch(arrays, list(layout.columns)))
    return None if faults else x


def _is_usable(job: Job, x: Array) -> bool:
    with np.errstate(all="ignore"):
        faults = job.input.metric.domain(x)
    return bool(np.isfinite(x).all()) and not any(fault.rows.any() for fault in faults)


def _are_rows(job: Job, rows: Array) -> bool:
    return bool(((rows >= 0) & (rows < job.input.rows)).all())


def _fetched(job: Job, rows: Array, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    whole, plan = Rows(job.input.source.listing), job.plan
    found = fetch(whole, rows, plan.room // 2, plan.threads, job.folder, columns)
    return (each.table for each in found)


def vectors_at(job: Job, rows: Array) -> Chunk | None:
    """These rows of the input, unless one is missing or has no sound vector."""
    layout = job.input.layout
    if not _are_rows(job, rows):
        return None
    blocks = [np.empty((0, layout.width), layout.dtype)]
    for table in _fetched(job, rows, layout.columns) if len(rows) else ():
        if (x := _values(table, layout)) is None:
            return None
        blocks.append(layout.pack(x))
    x = np.concatenate(blocks)
    return Chunk(rows, x) if _is_usable(job, x) else None


def _wrong_columns(
    stored: pa.Table, fetched: pa.Table, own: set[str], keys: set[str], is_same: bool
) -> Iterator[str]:
    """A stored column must equal the input's or, if only given centers had it, be null."""
    for name in sorted({*stored.column_names, *fetched.column_names} - own):
        if name not in stored.column_names or name not in fetched.column_names:
            is_null = name in stored.column_names and stored[name].null_count == len(stored)
            if is_same and not is_null:
                yield name
            continue
        if not same_column(name, stored, fetched, keys):
            yield name


def _wrong_places(result: TableResult, stored: pa.Table, rows: Array) -> Iterator[str]:
    """`source_file` and `source_row` are as the result's own listing has them."""
    record = result.origin.record
    files = [file for file, _, _ in record["listing"]] or [None]
    starts = np.cumsum([0, *(count for _, _, count in record["listing"][:-1])])
    at = starts.searchsorted(rows, "right") - 1
    file, row = record["columns"]["source_file"], record["columns"]["source_row"]
    names = {i: files[i] and files[i].encode(errors="backslashreplace").decode() for i in set(at)}
    if stored[file].to_pylist() != [names[i] for i in at]:
        yield file
    if (numbers_in(stored, row) != rows - starts[at]).any():
        yield row


def _wrong_inherited(job: Job, result: TableResult, figure: str) -> Iterator[str]:
    names, done = result.origin.record["columns"], 0
    for table in result.origin.tables() if result.inherited else ():
        table = table[: result.inherited - done]
        numbers, done = job.centers.numbers[done : done + len(table)], done + len(table)
        if (numbers_in(table, names["pick"]) != numbers).any():
            yield names["pick"]
        yield from (
            names[n] for n in ("row", figure) if not nulls(column_of(table, names[n])).all()
        )
        if done == result.inherited:
            return


def stored_picks(job: Job, result: TableResult, figure: str, is_same_listing: bool) -> StoredPicks:
    layout, names, groups = job.input.layout, result.origin.record["columns"], claims_of(result)
    rows = np.concatenate([np.empty(0, int), *(np.array(g["picks"], int) for g in groups)])
    counts = np.array([len(claims["picks"]) for claims in groups], int)
    numbers = ranges(np.array([claims.get("inherited", 0) for claims in groups], int), counts)
    picks = Chunk(rows, np.zeros((len(rows), layout.width), layout.dtype))
    found = StoredPicks(picks, np.zeros(len(rows)), [], np.cumsum([0, *counts]))
    is_whole = result.origin.length == result.inherited + len(rows)
    is_whole &= names.keys() == {"pick", "row", "source_file", "source_row", figure}
    if not is_whole or not np.array_equal(rows, result.fields()["picks"]):
        return found._replace(failures=[MISMATCH])
    if not _are_rows(job, rows):
        return found._replace(failures=["a pick is past the rows of the input"])
    wrong, done = list(_wrong_inherited(job, result, figure)), 0
    unrounded = layout if layout.bits else replace(layout, stored=np.dtype(np.float64))
    own = {*names.values(), *layout.columns}
    keys = format_1.folder_keys(result, job.input.source.listing)
    for stored, fresh in in_step(result.origin.tables(), _fetched(job, rows), result.inherited):
        place, done = slice(done, done + len(stored)), done + len(stored)
        if (numbers_in(stored, names["row"]) != rows[place]).any():
            return found._replace(failures=[MISMATCH])
        x, then = _values(fresh, layout), _values(stored, unrounded)
        if x is None or not _is_usable(job, layout.pack(x)):
            return found._replace(failures=[UNUSABLE])
        if then is None or (then != x).any():
            found.failures.append("a stored vector differs from its row in the input")
        picks.x[place], found.trace[place] = layout.pack(x), numbers_in(stored, names[figure])
        wrong += _wrong_columns(stored, fresh, own, keys, is_same_listing)
        wrong += _wrong_places(result, stored, rows[place])
        wrong += [names["pick"]] * bool((numbers_in(stored, names["pick"]) != numbers[place]).any())
    found.failures.extend(map(wrong_column, wrong))
    return found
