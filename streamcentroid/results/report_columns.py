"""The parts of a report that grow with picks or groups, which a result file keeps in columns.

The picks are the `row` column already. Any other long field gets a column of lists, whose entries,
joined from the first row down, are the field.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamcentroid.results.types import Result, plain_key
from streamcentroid.shards.arrays import nulls, to_numpy
from streamcentroid.shards.blocks import Array

LONGEST_INLINE = 1 << 16  # characters of JSON


def _is_long(value: Any) -> bool:
    size = 0
    for entry in value if isinstance(value, list | np.ndarray) else ():
        size += len(json.dumps(entry, default=lambda array: np.asarray(array).tolist()))
        if size > LONGEST_INLINE:
            return True
    return False


def _counted(fields: dict[str, Any]) -> dict[str, Any]:
    """A group's fields or the whole report's, with the number of picks in place of the picks."""
    counted = fields | ({"picks": len(fields["picks"])} if "picks" in fields else {})
    return counted | ({"key": plain_key(fields["key"])} if "key" in fields else {})


def split(result: Result) -> tuple[dict[str, Any], dict[str, pa.Array]]:
    """The fields that stay in the record, and the entries of each that does not."""
    report = _counted(result.fields())
    if "groups" in report:
        report["groups"] = list(map(_counted, report["groups"]))
    long = [name for name, value in report.items() if result.origin.length and _is_long(value)]
    if "groups" in long:  # keys may mix numbers and text
        for group in report["groups"]:
            group["key"] = json.dumps(group["key"], ensure_ascii=False)
    return report | dict.fromkeys(long), {name: pa.array(report[name]) for name in long}


def appended(
    tables: Iterable[pa.Table], length: int, columns: dict[str, pa.Array]
) -> Iterator[pa.Table]:
    """Tables of `length` rows in all, with these entries shared out over their first rows."""
    done = 0
    for table in tables:
        for name, entries in columns.items():
            ends = np.arange(done, done + len(table) + 1) * -(-len(entries) // length)
            ends = np.minimum(ends, len(entries))
            lists = pa.LargeListArray.from_arrays(ends - ends[0], entries[ends[0] : ends[-1]])
            table = table.append_column(name, lists)
        done += len(table)
        yield table


def _row_numbers(arrays: Iterable[pa.Array]) -> Array:
    found = []
    for array in arrays:
        if array.type != pa.int64():
            raise ValueError("its row numbers are not integers")
        found.append(to_numpy(array)[~nulls(array)])
    return np.concatenate([np.empty(0, np.int64), *found], dtype=np.int64)


def joined(record: dict[str, Any], read: Callable[[str], Iterable[pa.Array]]) -> dict[str, Any]:
    """The whole report, from a record and a way to read each of the file's columns."""
    report = dict(record["report"])
    for field, column in record["report_columns"].items():
        report[field] = [entry for lists in read(column) for entry in lists.flatten().to_pylist()]
    if "groups" in record["report_columns"]:
        for group in report["groups"]:
            group["key"] = json.loads(group["key"])
    if "picks" in report:
        count, start = report["picks"], 0
        report["picks"] = picks = _row_numbers(read(record["columns"]["row"]))
        for group in report.get("groups", ()):
            group["picks"], start = picks[start : start + group["picks"]], start + group["picks"]
        if len(picks) != count or ("groups" in report and start != count):
            raise ValueError("it does not hold as many picks as it reports")
    return report
