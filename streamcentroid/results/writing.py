"""Turns a stream of tables into a Parquet or Arrow file, in row groups of a sensible size."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from streamcentroid.shards.arrays import plain_type
from streamcentroid.shards.cells import TEXT
from streamcentroid.shards.sizes import held_bytes

GROUP_BYTES = 8 << 20


def parquet_holds(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind) and pa.types.is_nested(plain_type(kind)):
        return False
    if not pa.types.is_floating(kind):  # there may be thousands
        try:
            pq.ParquetWriter(pa.MockOutputStream(), pa.schema([("", kind)])).close()
        except pa.ArrowNotImplementedError:
            return False
    return True


def _dictionaries(table: pa.Table) -> list[pa.Array]:
    """Those that a row group cannot merge: it would lose their order, or outgrow their indices."""
    return [
        table.column(i).chunk(0).dictionary
        for i, kind in enumerate(table.schema.types)
        if pa.types.is_dictionary(kind) and (kind.ordered or kind.index_type.bit_width < 32)
    ]


class TableWriter:
    """Takes tables of any size. The last of them are written by `flush`."""

    def __init__(self, sink: pa.NativeFile, schema: pa.Schema, is_arrow: bool) -> None:
        self._waiting: list[pa.Table] = []
        self._size = 0
        self._has_dictionaries = any(map(pa.types.is_dictionary, schema.types))
        if is_arrow:
            self.file = pa.ipc.new_file(sink, schema)
        else:
            # Dictionaries slow down columns that seldom repeat, and bloat them.
            repeating = [f.name for f in schema if f.type in TEXT or pa.types.is_dictionary(f.type)]
            self.file = pq.ParquetWriter(
                sink, schema, use_dictionary=repeating, write_page_checksum=True
            )

    def write(self, table: pa.Table) -> None:
        if not len(table):
            return
        if (
            self._waiting
            and self._has_dictionaries
            and _dictionaries(table) != _dictionaries(self._waiting[-1])
        ):
            self.flush()
        self._waiting.append(table)
        self._size += held_bytes(table)
        if self._size >= GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        """End the row group."""
        if self._waiting:
            table = pa.concat_tables(self._waiting)
            self._waiting, self._size = [], 0
            self.file.write_table(table, max(1, len(table) * 2 * GROUP_BYTES // (table.nbytes + 1)))

    def close(self) -> None:
        self.file.close()


def write_tables(path: Path, tables: Iterable[pa.Table], schema: pa.Schema, is_arrow: bool) -> None:
    with pa.OSFile(str(path), "w") as sink, closing(TableWriter(sink, schema, is_arrow)) as writer:
        for table in tables:
            writer.write(table)
        writer.flush()
