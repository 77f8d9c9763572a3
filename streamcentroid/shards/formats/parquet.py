"""Parquet shards."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import compress

import pyarrow as pa
import pyarrow.parquet as pq

from streamcentroid.shards.formats.base import Part, Reader, request_bytes

SMALL_GROUP = 1 << 18  # not worth a look at each column
USUAL_PAGE = 1 << 20


class _Reached(Exception):
    pass


class _Unread(io.BytesIO):
    """A file that has a size, and stops whoever comes to read it."""

    def __init__(self, size: int) -> None:
        self._size = size

    def tell(self) -> int:
        return self._size

    def read(self, size: int | None = -1) -> bytes:
        raise _Reached


class Parquet(Reader):
    def __init__(self, file: pa.NativeFile, remote: bool) -> None:
        self._raw = file
        self._buffer = request_bytes(remote)
        # Only these two settings together stream a row group instead of holding it.
        self._file = pq.ParquetFile(
            file, pre_buffer=False, buffer_size=self._buffer, page_checksum_verification=True
        )
        self.schema = self._file.schema_arrow

    def parts(self, columns: Sequence[str]) -> list[Part]:
        footer, wanted = self._file.metadata, set(columns)
        listed = [path[0] in wanted for path in self._file.reader.column_paths]
        parts, start = [], 0
        for index in range(footer.num_row_groups):
            group = footer.row_group(index)
            if group.num_rows < 0 or group.num_columns != len(listed):
                raise ValueError("a row group does not match the schema")
            if not group.num_rows:
                continue
            if group.total_byte_size < SMALL_GROUP:
                held = held_whole = 3 * max(0, group.total_byte_size)
                size = size_whole = held // 3 // group.num_rows + 1
            else:
                self._vet(index)
                costs = [self._costs(group.column(i), group.num_rows) for i in range(len(listed))]
                held_whole, size_whole = map(sum, zip((0, 0), *costs))
                held, size = map(sum, zip((0, 0), *compress(costs, listed)))
            parsed = 12 * footer.serialized_size
            held, held_whole = held + parsed, held_whole + parsed
            parts.append(
                Part(start, group.num_rows, index, held, held_whole, size, size_whole, False)
            )
            start += group.num_rows
        return parts

    def _vet(self, group: int) -> None:
        """Raise if a row group's footer entries are damaged.

        Asking for a damaged one aborts the process. A read opens them all first, and only raises.
        """
        stub = pa.PythonFile(_Unread(self._raw.size()), "r")
        file = pq.ParquetFile(stub, metadata=self._file.metadata, pre_buffer=False, buffer_size=64)
        with suppress(_Reached):
            file.read_row_group(group, use_threads=False)

    def _costs(self, column: pq.ColumnChunkMetaData, rows: int) -> tuple[int, int]:
        """The bytes that a column's decoder holds, and those that it makes of one row."""
        stored, size = column.total_compressed_size, column.total_uncompressed_size
        page = dictionary = min(size, USUAL_PAGE)
        if size > 4 * USUAL_PAGE:  # some writers make pages of 100 MB
            page = max(page, self._page_size(column.data_page_offset))
            if column.has_dictionary_page:
                dictionary = self._page_size(column.dictionary_page_offset)
        pages = 2 * max(page, dictionary) + (dictionary if column.has_dictionary_page else 0)
        held = min(pages, stored + 2 * size) + min(stored, self._buffer)
        return held, max(size, 4 * column.num_values) // rows + 1

    def _page_size(self, offset: int) -> int:
        """A page's decompressed size: the second field of its Thrift header, a zigzag varint."""
        size = 0
        for place, byte in enumerate(self._raw.read_at(5, offset + 3)):
            size |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                break
        return size >> 1

    def batches(self, part: Part, columns: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
        for batch in self._file.iter_batches(size, [part.place], columns, use_threads=False):
            batch.validate(full=True)  # the decoder checks neither dictionary indices nor text
            yield batch
