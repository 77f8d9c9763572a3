"""Parquet shards."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress

import pyarrow as pa
import pyarrow.parquet as pq

from streamcentroid.shards.formats import parquet_sizes as sizes
from streamcentroid.shards.formats.base import (
    BATCH_BYTES,
    Footer,
    Part,
    Reader,
    Unsuitable,
    request_bytes,
)
from streamcentroid.shards.formats.parquet_footers import ParquetFooter
from streamcentroid.shards.sizes import row_bytes

SMALL_GROUP = 1 << 18  # not worth a look at each column
FEW_ROWS, MANY_ROWS = 256, 4096
BATCH_COPIES = 6  # of a heavy batch, while it grows, is filtered and is joined
_NULL_ARRAYS = (
    "DuckDB wrote a NULL in a column of fixed-size arrays, such as FLOAT[384], in a form that "
    "Arrow cannot read. Copy the file once more in DuckDB, which then writes ordinary lists: "
    "COPY (FROM 'old.parquet') TO 'new.parquet'"
)


class Parquet(Reader):
    footer: ParquetFooter

    def __init__(self, file: pa.NativeFile, remote: bool, footer: Footer | None = None) -> None:
        self._raw, self._remote = file, remote
        known = footer if isinstance(footer, ParquetFooter) else None
        self._file = self._open(metadata=known and known.metadata, page_checksum_verification=True)
        self.footer = known or ParquetFooter(self._file, file.size())
        self.schema = self.footer.schema

    @classmethod
    def reopen(cls, file: pa.NativeFile, remote: bool, footer: Footer | None) -> Reader:
        return cls(file, remote, footer)

    def _open(self, **options: object) -> pq.ParquetFile:
        # Only these two settings together stream a row group instead of holding it.
        size = request_bytes(self._remote)
        return pq.ParquetFile(self._raw, pre_buffer=False, buffer_size=size, **options)

    def parts(self, columns: Sequence[str]) -> list[Part]:
        footer, wanted = self.footer, set(columns)
        listed = [path[0] in wanted for path in footer.paths]
        texts = [p[0] for i, p in enumerate(footer.paths) if listed[i] and footer.is_bytes(i)]
        parts, start = [], 0
        for index in range(footer.metadata.num_row_groups):
            group = footer.metadata.row_group(index)
            if (rows := group.num_rows) < 0 or group.num_columns != len(listed):
                raise ValueError("a row group does not match the schema")
            if not rows:
                continue
            if group.total_byte_size < SMALL_GROUP:
                held = held_whole = 3 * max(0, group.total_byte_size)
                size = size_whole = held // 3 // rows + 1
                if rows > MANY_ROWS:  # lists that repeat take next to no room until decoded
                    size_whole += self._list_bytes(index) // rows
            else:
                costs = list(self._costs(index, listed))
                held_whole, size_whole = map(sum, zip((0, 0), *costs))
                held, size = map(sum, zip((0, 0), *compress(costs, listed)))
            if texts and self._weights(index, texts):
                held += BATCH_COPIES * BATCH_BYTES
            held, held_whole = held + footer.size, held_whole + footer.size
            parts.append(Part(start, rows, index, held, held_whole, size, size_whole, False))
            start += rows
        return parts

    def _list_bytes(self, index: int) -> int:
        nested = [leaf for leaf, path in enumerate(self.footer.paths) if len(path) > 1]
        return sum(4 * self.footer.group(index).column(leaf).num_values for leaf in nested)

    def _costs(self, index: int, closely: Sequence[bool]) -> Iterator[tuple[int, int]]:
        """For each column, the bytes that its decoder holds, and those that it makes of a row."""
        group = self.footer.group(index)
        for leaf, is_close in enumerate(closely):
            column, rows = group.column(leaf), group.num_rows
            is_close = is_close and column.total_uncompressed_size > sizes.LARGE_PAGE
            every_page = is_close and sizes.is_uneven(self.footer.column(index, leaf), rows)
            size = max(column.total_uncompressed_size, 4 * column.num_values) // rows + 1
            yield sizes.decoder_bytes(self._raw, column, self._remote, every_page), size

    def measured(self, part: Part) -> Part:
        costs = self._costs(part.place, [True] * len(self.footer.paths))
        heavy = sum(each.bytes[-1] for each in self._weights(part.place, self.schema.names))
        return part._replace(
            held_whole=self.footer.size + sum(held for held, _ in costs),
            size_whole=max(part.size_whole, int(heavy) // part.rows),
        )

    def _weights(self, index: int, columns: Sequence[str]) -> list[sizes.Weights]:
        """Those of the columns that may make a batch too heavy."""
        footer, wanted = self.footer, set(columns)
        group = footer.metadata.row_group(index)
        rows, size = group.num_rows, group.total_byte_size
        if 0 < rows * size <= BATCH_BYTES:  # even if one value fills every row
            return []
        found = []
        for leaf, path in enumerate(footer.paths):
            may_vary = len(path) > 1 and size > sizes.LARGE_LISTS
            if path[0] in wanted and (may_vary or footer.is_bytes(leaf)):
                if (index, leaf) not in footer.weights:
                    footer.weights[index, leaf] = self._weigh(index, leaf, rows)
                found.append(footer.weights[index, leaf])
        return list(filter(None, found))

    def _weigh(self, index: int, leaf: int, rows: int) -> sizes.Weights | None:
        column = self._column(index, leaf)
        fields = self.schema.get_all_field_indices(self.footer.paths[leaf][0])
        stays_encoded = pa.types.is_dictionary(self.schema.field(fields[0]).type)
        if stays_encoded or not sizes.is_uneven(column, rows):
            return None
        longest = partial(self._longest_entry, index, leaf)
        return sizes.weigh(self._raw, column, rows, self._remote, longest)

    def _column(self, index: int, leaf: int) -> pq.ColumnChunkMetaData:
        group = self.footer.metadata.row_group(index)
        if self._remote or group.total_byte_size >= SMALL_GROUP:
            return self.footer.column(index, leaf)
        # Here, reading a row shows sooner than `footer.group` that the column can be looked at.
        next(self._file.reader.iter_batches(1, [index], [leaf], use_threads=False), None)
        return group.column(leaf)

    def _longest_entry(self, index: int, leaf: int) -> int:
        """A column that is read as a dictionary comes with all of it, from its first value on."""
        file = self._open(metadata=self.footer.metadata, read_dictionary=[leaf])
        for batch in file.reader.iter_batches(FEW_ROWS, [index], [leaf], use_threads=False):
            array = batch.column(0)
            while isinstance(array, pa.ExtensionArray) or pa.types.is_nested(array.type):
                array = _inner(array)
            if not isinstance(array, pa.DictionaryArray):
                break
            if len(array.dictionary):
                return int(row_bytes(pa.record_batch([array.dictionary], [""])).max())
        return sizes.UNKNOWN_VALUE

    def batches(self, part: Part, columns: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
        weights = self._weights(part.place, columns)
        steps = sizes.batch_sizes(weights, part.rows, size) if weights else iter(())
        try:
            for batch in self._file.iter_batches(
                next(steps, size), [part.place], columns, use_threads=False
            ):
                batch.validate(full=True)  # the decoder checks neither dictionary indices nor text
                yield batch
                self._file.reader.set_batch_size(next(steps, size))
        except pa.ArrowInvalid as error:
            if "list offsets" in str(error) and "DuckDB" in (self.footer.metadata.created_by or ""):
                raise Unsuitable(_NULL_ARRAYS) from error
            raise


def _inner(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.ExtensionArray):
        return array.storage
    return array.field(0) if isinstance(array, pa.StructArray) else array.values
