"""Arrow shards, in the file (Feather) and stream formats."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from streamcentroid.shards.formats import ipc_messages as messages
from streamcentroid.shards.formats.base import Part, Reader, request_bytes
from streamcentroid.shards.formats.ipc_buffers import decoded_size, open_buffer
from streamcentroid.shards.formats.ipc_messages import Message, read_exactly
from streamcentroid.shards.formats.ipc_slices import buffer_count, can_slice, slice_rows

SMALL_BATCH = 1 << 20  # under this, one read beats a read per buffer
SMALL_COLUMN = 8 << 20  # and under this, decompressing it whole holds no more than streaming it
DECOMPRESSOR = 10 << 20  # the window of zstd's level 19, and Arrow's buffers


class _Column(NamedTuple):
    """One column of one batch."""

    kind: pa.DataType
    extents: list[tuple[int, int]]  # each buffer's offset in the body, and its length
    size: int  # decoded
    is_sliced: bool  # by us; the others are read whole, by pyarrow

    @property
    def stored(self) -> int:
        return sum(max(0, length) for _, length in self.extents)


class _Arrow(Reader):
    _file: pa.NativeFile
    _request: int
    _big_endian: bool
    _reads_whole_messages: bool

    @abstractmethod
    def _batch_messages(self) -> Iterator[tuple[Message, object, int]]:
        """Each batch, with what `_decode` needs to find it and the size of its dictionaries."""

    @abstractmethod
    def _decode(self, key: object, options: pa.ipc.IpcReadOptions) -> pa.RecordBatch: ...

    def _message(self, start: int) -> Message:
        message = messages.read_message(self._file, start)
        if message is None or message.kind != messages.BATCH:
            raise ValueError("a record batch is missing")
        return message

    def _columns(self, message: Message) -> dict[str, _Column]:
        rows, codec = message.header.number(0, "<q"), message.codec
        buffers = iter(message.header.structs(2, "<qq"))
        variadic = iter(message.header.structs(4, "<q"))
        is_plain = not (self._big_endian or message.is_legacy)
        worth_slicing = is_plain and (bool(codec) or message.end - message.body >= SMALL_BATCH)
        columns = {}
        for name, kind in zip(self.schema.names, self.schema.types):
            extents = [next(buffers, (0, 0)) for _ in range(buffer_count(kind, variadic))]
            if pa.types.is_floating(kind):
                size = rows * kind.byte_width
            else:
                size = sum(
                    max(length, decoded_size(self._file, message.body + offset) if codec else 0)
                    for offset, length in extents
                    if length > 0
                )
            sliced = worth_slicing and (size > SMALL_COLUMN or not codec) and can_slice(kind)
            columns[name] = _Column(kind, extents, size, sliced)
        return columns

    def _held(self, message: Message, columns: list[_Column]) -> int:
        whole = [column for column in columns if not column.is_sliced]
        held = sum(column.stored for column in whole)
        if whole and self._reads_whole_messages:
            held = 2 * (message.end - message.start)
        if message.codec or self._big_endian:
            streams = len(columns) - len(whole)
            held += sum(c.size for c in whole) + streams * (DECOMPRESSOR + self._request)
        return held

    def parts(self, columns: Sequence[str]) -> list[Part]:
        parts, start = [], 0
        for message, key, dictionaries in self._batch_messages():
            rows = message.header.number(0, "<q")
            if any(length != rows for length, _ in message.header.structs(1, "<qq")[:1]):
                raise ValueError("a record batch disagrees with its columns on their length")
            if rows <= 0:
                continue
            found = self._columns(message)
            listed, every = [found[n] for n in set(columns) & set(found)], list(found.values())
            held, held_whole = (self._held(message, c) + 2 * dictionaries for c in (listed, every))
            size, size_whole = (sum(c.size for c in some) // rows + 1 for some in (listed, every))
            sliced = not message.codec and any(column.is_sliced for column in every)
            divisible = sliced and held <= size * rows // 8
            place = (message.start, key)
            parts.append(Part(start, rows, place, held, held_whole, size, size_whole, divisible))
            start += rows
        return parts

    def batches(self, part: Part, columns: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
        message = self._message(part.place[0])
        found, codec = self._columns(message), message.codec
        buffers = {
            name: [
                open_buffer(self._file, message.body + offset, length, codec, self._request)
                for offset, length in found[name].extents
            ]
            for name in columns
            if found[name].is_sliced
        }
        if fields := [self.schema.get_field_index(n) for n in columns if n not in buffers]:
            options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
            whole = self._decode(part.place[1], options)
            whole.validate(full=True)
        end, schema = part.skip + part.rows, pa.schema([(n, found[n].kind) for n in columns])
        for start in range(part.skip, end, size):
            stop = min(start + size, end)
            if not buffers:
                yield whole[start:stop]
                continue
            arrays = [
                slice_rows(found[name].kind, iter(buffers[name]), start, stop)
                if name in buffers
                else whole.column(name)[start:stop]
                for name in columns
            ]
            batch = pa.RecordBatch.from_arrays(arrays, schema=schema)
            batch.validate(full=True)
            yield batch


class ArrowFile(_Arrow):
    _reads_whole_messages = False

    def __init__(self, file: pa.NativeFile, remote: bool) -> None:
        self._file, self._request = file, request_bytes(remote)
        self.schema = pa.ipc.open_file(file).schema
        self._footer = messages.read_footer(file)
        self._big_endian = bool(self._footer.table(1).number(0, "<h"))

    def _batch_messages(self) -> Iterator[tuple[Message, object, int]]:
        dictionaries = sum(length for _, _, length in self._footer.structs(2, "<qi4xq"))
        for index, (start, _, _) in enumerate(self._footer.structs(3, "<qi4xq")):
            yield self._message(start), index, dictionaries

    def _decode(self, key: object, options: pa.ipc.IpcReadOptions) -> pa.RecordBatch:
        return pa.ipc.open_file(self._file, options=options).get_batch(key)


class ArrowStream(_Arrow):
    _reads_whole_messages = True

    def __init__(self, file: pa.NativeFile, remote: bool) -> None:
        first = messages.read_message(file, 0)
        if first is None or first.kind != messages.SCHEMA:
            raise ValueError("it does not start with a schema")
        self._file, self._request, self._first = file, request_bytes(remote), first
        self._big_endian = bool(first.header.number(0, "<h"))
        self.schema = pa.ipc.open_stream(read_exactly(file, 0, first.end)).schema

    def _batch_messages(self) -> Iterator[tuple[Message, object, int]]:
        dictionaries: dict[int, list[tuple[int, int]]] = {}
        end = self._first.end
        while message := messages.read_message(self._file, end):
            end, extent = message.end, (message.start, message.end - message.start)
            if message.kind == messages.DICTIONARY:
                number, is_delta = message.header.number(0, "<q"), message.header.number(2, "<B")
                dictionaries[number] = [*dictionaries[number], extent] if is_delta else [extent]
            elif message.kind == messages.BATCH:
                needed = [e for versions in dictionaries.values() for e in versions]
                yield message, (*needed, extent), sum(size for _, size in needed)
            else:
                raise ValueError("it holds a message that is not a record batch")

    def _decode(self, key: object, options: pa.ipc.IpcReadOptions) -> pa.RecordBatch:
        """Play the schema, the dictionaries in force and the batch as a stream of their own."""
        assert isinstance(key, tuple)
        played = b"".join(read_exactly(self._file, *e) for e in ((0, self._first.end), *key))
        return pa.ipc.open_stream(played, options=options).read_next_batch()
