"""The result file: a table, with the report and its origin as JSON in the metadata."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.fs import FileType

from streamcentroid.errors import InputError, OutputError, UsageError
from streamcentroid.results import format_1, report_columns
from streamcentroid.results.records import LISTING, RECORD, conforms
from streamcentroid.results.types import Origin, TableResult
from streamcentroid.results.writing import parquet_holds, write_tables
from streamcentroid.shards.formats import sniff
from streamcentroid.shards.records import FORMAT, MARK, matches, read_record
from streamcentroid.shards.shard import opened
from streamcentroid.shards.stores import Location

ASSIGNMENTS = "assignments.parquet"  # the one file in a result that is a folder
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
ARROW_SUFFIXES = (".arrow", ".feather", ".ipc")
BATCH_BYTES = 8 << 20
LONGEST_RECORD = 70_000_000  # in base64 too, a Parquet footer's strings must be under 100 MB


class EditedError(InputError):
    """A file has a result's record, and not that result's rows."""


def free_names(ours: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """A user's column keeps its name; ours gains `_` in front until it is unique."""
    used, names = set(taken), {}
    for name in ours:
        names[name] = name
        while names[name] in used:
            names[name] = "_" + names[name]
    return names


def _is_arrow(name: str) -> bool:
    return name.lower().endswith(ARROW_SUFFIXES)


def require_suffix(file: Location) -> None:
    if not file.name.lower().endswith(PARQUET_SUFFIXES + ARROW_SUFFIXES):
        raise UsageError(f"-o names the result file. End {file.name} in .parquet or .arrow.")


def require_writable(file: Location, schema: pa.Schema) -> None:
    for field in () if _is_arrow(file.name) else schema:
        if not parquet_holds(field.type):
            raise InputError(
                f'Parquet cannot hold "{field.name}" of type {field.type}. Leave that column out, '
                "or for picks end -o in .arrow."
            )


def write(result: TableResult, path: Path) -> None:
    origin, (report, long) = result.origin, report_columns.split(result)
    tables = origin.tables()
    first = [next(tables)]
    names = free_names(long, first[0].column_names)
    record = {"format": FORMAT} | origin.record | {"report": report, "report_columns": names}
    record["table"] = {"rows": origin.length, "columns": [*first[0].column_names, *names.values()]}
    text = json.dumps(record, default=lambda array: array.tolist())
    if len(text) > LONGEST_RECORD and not _is_arrow(path.name):
        raise OutputError("The list of shards is too long for a Parquet file. End -o in .arrow.")
    entries = {names[field]: values for field, values in long.items()}
    extra = [pa.field(name, pa.large_list(values.type)) for name, values in entries.items()]
    schema = pa.schema([*first[0].schema, *extra], {MARK: text})
    tables = chain(map(list.pop, [first]), tables)  # so that the first is let go
    tables = report_columns.appended(tables, origin.length, entries)
    write_tables(path, tables, schema, _is_arrow(path.name))


def _tables(location: Location, stamp: str, names: Sequence[str] = ()) -> Iterator[pa.Table]:
    """The named columns, or else all but those that hold the report."""
    with opened(location, stamp) as file:
        kind = sniff(file)
        assert kind
        reader = kind(file, location.is_remote)
        hidden = (read_record(reader.schema) or {}).get("report_columns", {}).values()
        names = names or [name for name in reader.schema.names if name not in hidden]
        yield pa.Table.from_batches([], pa.schema(map(reader.schema.field, names)))
        for part in reader.parts(names):
            for batch in reader.batches(part, names, max(1, BATCH_BYTES // max(1, part.size))):
                yield pa.Table.from_batches([batch]).replace_schema_metadata()


def rows_at(
    file: Location, stamp: str | None = None
) -> tuple[str, Callable[..., Iterator[pa.Table]]]:
    """A stored result's path, and a way to read its rows for as long as it is not replaced."""
    return file.uri, partial(_tables, file, stamp or file.stamp())


def damaged(place: object, how: str) -> InputError:
    return InputError(f"The record in {place} is damaged: {how}. Run the job again.")


def read(location: Location) -> TableResult | None:
    """The result here, with only the part of its report that is in the record, or None."""
    with location.reaching():
        path = location / ASSIGNMENTS if location.kind() == FileType.Directory else location
        if path.kind() != FileType.File:
            return None
    with opened(path) as file:
        stamp, kind = path.stamp(file), sniff(file)
        reader = kind(file, path.is_remote) if kind else None
        if not reader or not (record := read_record(reader.schema)):
            return None
        length, names = sum(part.rows for part in reader.parts([])), reader.schema.names
    if record["format"] > FORMAT:
        raise InputError(
            f"{location} is from a later version: it has result format {record['format']}, and "
            f"this version reads up to {FORMAT}. Upgrade streamcentroid."
        )
    if not matches(record, length, names):
        raise EditedError(
            f"{location} was edited: its rows or columns are not those of its record."
        )
    record = {"report_columns": {}} | record
    shape = RECORD | ({"centers": LISTING} if "centers" in record else {})
    if not conforms(record, shape):
        raise damaged(location, "an entry is missing or of the wrong type")
    own = [*record["columns"].values(), *record["report_columns"].values()]
    if len(set(names)) < len(names) or not set(own) <= set(names):
        raise damaged(location, "it names a column that the file lacks, or has twice")
    format_1.upgrade(record)
    uri, tables = rows_at(path, stamp)
    return TableResult(
        {"passed_over": []} | record.pop("report"), Origin(record, tables, length, uri)
    )


def peek(location: Location) -> TableResult | None:
    """`read`, for which an edited result is plain data."""
    try:
        return read(location)
    except EditedError:
        return None


def whole_report(stored: TableResult) -> dict[str, Any]:
    """The report of what `read` gave, with the parts that are in columns."""
    record = stored.origin.record
    if format_1.is_format_1(stored):  # which had it all in the record
        return stored.fields()

    def column(name: str) -> Iterator[pa.Array]:
        return chain.from_iterable(table[0].chunks for table in stored.origin.tables([name]))

    try:
        return report_columns.joined(record | {"report": stored.fields()}, column)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise damaged(Location.parse(stored.origin.path or ""), str(error)) from error
