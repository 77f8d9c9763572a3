"""The Parquet shards of a dataset: the input's own columns, and a mark that only we look for."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from streamcentroid.errors import InputError
from streamcentroid.results.writing import TableWriter, parquet_holds
from streamcentroid.shards.arrays import category_type
from streamcentroid.shards.listing import Listing
from streamcentroid.shards.records import MARK
from streamcentroid.shards.rows import Rows
from streamcentroid.shards.shard import opened
from streamcentroid.shards.spans import FileSpan
from streamcentroid.shards.stores import Location

SHARD_BYTES = 256 << 20
_SHARD_NAME = r"part-(\d+)-of-(\d+)\.parquet"
# In the footer but not in the Arrow schema, so a file that is made from a shard does not get it.
SHARD_MARK = b"streamcentroid.shard"


def shard_names(count: int) -> list[str]:
    digits = max(5, len(str(count)))
    return [f"part-{number:0{digits}}-of-{count:0{digits}}.parquet" for number in range(count)]


def _shape(number: int, rows: int, schema: pa.Schema) -> list[int]:
    return [number, rows, len(schema)]


def shard_origin(location: Location) -> str | None:
    """What a shard was made from, or None unless it has the name and the shape that we gave it."""
    if name := re.fullmatch(_SHARD_NAME, location.name):
        with suppress(InputError, LookupError, TypeError), opened(location) as file:
            shard = pq.ParquetFile(file)
            mark = json.loads(shard.metadata.metadata[SHARD_MARK])
            if mark["shape"] == _shape(int(name[1]), shard.metadata.num_rows, shard.schema_arrow):
                return str(mark["origin"])
    return None


def dataset_schema(listing: Listing, rows: Rows) -> pa.Schema:
    """Each column as the shards have it or, where they differ, in a type that holds them all."""
    schemas, fields, first = list(listing.schemas.values()), [], _first_stored(listing)
    for common in (field for field in rows.schema if field.name not in listing.fields):
        own = [s.field(common.name) for s in schemas if s.get_field_index(common.name) >= 0]
        is_shared = len(own) == len(schemas) and all(each.type == own[0].type for each in own)
        if is_shared and parquet_holds(own[0].type) and not rows.is_converted(common.name):
            at = first.get_field_index(common.name)  # a listing adds notes of its own to fields
            field = first.field(at) if at >= 0 and first.field(at).type == own[0].type else own[0]
            field = field.with_type(category_type(field.type))
            fields.append(field.with_nullable(any(each.nullable for each in own)))
        elif parquet_holds(common.type):
            fields.append(common)
        else:
            raise InputError(
                f'Parquet cannot hold "{common.name}" of type {common.type}, so these rows cannot '
                "be written as a dataset. Convert that column, or drop it from the input."
            )
    return pa.schema(fields, _metadata(first) if len(schemas) == 1 else None)


def _first_stored(listing: Listing) -> pa.Schema:
    if not isinstance(span := listing.spans[0], FileSpan):
        return span.schema
    with span.shard.open() as reader:
        return reader.schema


def _metadata(schema: pa.Schema) -> dict[bytes, bytes] | None:
    """What a shard says of its columns, less what is true of its own rows alone."""
    metadata = {k: v for k, v in (schema.metadata or {}).items() if not k.startswith(MARK)}
    with suppress(LookupError, ValueError, TypeError):
        pandas = json.loads(metadata[b"pandas"])
        pandas["index_columns"] = [
            name for name in pandas["index_columns"] if isinstance(name, str)
        ]
        metadata[b"pandas"] = json.dumps(pandas).encode()
    with suppress(LookupError, ValueError, TypeError, AttributeError):
        geo = json.loads(metadata[b"geo"])
        for column in geo["columns"].values():
            column.pop("bbox", None)
        metadata[b"geo"] = json.dumps(geo).encode()
    return metadata or None


class ShardWriter:
    """Writes files named 0, 1, 2 and so on in `folder`, and hands each to `done`."""

    def __init__(
        self, folder: Path, schema: pa.Schema, origin: str, done: Callable[[Path], None]
    ) -> None:
        self._folder, self._schema, self._origin, self._done = folder, schema, origin, done
        self.count = 0
        self._open()

    def _open(self) -> None:
        self._path = self._folder / str(self.count)
        self._sink, self._rows = pa.OSFile(str(self._path), "w"), 0
        self._writer = TableWriter(self._sink, self._schema, is_arrow=False)

    def write(self, table: pa.Table) -> None:
        if len(table) and self._sink.tell() >= SHARD_BYTES:
            self.finish()
            self._open()
        self._writer.write(table)
        self._rows += len(table)

    def finish(self) -> None:
        self._writer.flush()
        mark = {"shape": _shape(self.count, self._rows, self._schema), "origin": self._origin}
        self._writer.file.add_key_value_metadata({SHARD_MARK: json.dumps(mark)})
        self._writer.close()
        self._sink.close()
        self._done(self._path)
        self.count += 1

    def close(self) -> None:
        """Let go of a shard that may be unfinished."""
        with suppress(OSError), self._sink:
            self._writer.close()
