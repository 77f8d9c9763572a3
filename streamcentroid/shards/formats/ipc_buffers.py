"""The buffers in the body of an Arrow message, read a range at a time."""

import struct

import pyarrow as pa

from streamcentroid.shards.formats.ipc_messages import read_exactly

DECOMPRESSOR = 2 << 20  # its tables and Arrow's buffers, beside the window
_OUTSIDE = "a column points outside its buffers"
_MISSIZED = "a compressed column is not as long as it says"


class Stored:
    """Bytes that lie in the file as they are."""

    def __init__(self, file: pa.NativeFile, start: int, size: int) -> None:
        self._file, self._start, self.size = file, start, size

    def read(self, start: int, end: int) -> pa.Buffer:
        if not 0 <= start <= end <= self.size:
            raise ValueError(_OUTSIDE)
        return read_exactly(self._file, self._start + start, end - start)

    def finish(self) -> None:
        pass


class Compressed:
    """Bytes that are decoded as they are asked for. A read may overlap the last, and no other."""

    def __init__(self, stream: pa.NativeFile, codec: str, size: int) -> None:
        self._stream, self.size = pa.CompressedInputStream(stream, codec), size
        self._last, self._position = pa.py_buffer(b""), 0

    def read(self, start: int, end: int) -> pa.Buffer:
        first = self._position - self._last.size
        if not first <= start <= end <= self.size:
            raise ValueError(_OUTSIDE)
        if end > self._position:
            kept = self._last[min(start, self._position) - first :]
            first, self._last = self._position - kept.size, self._after(kept, end - self._position)
            self._position = end
        return self._last[start - first : end - first]

    def _after(self, kept: pa.Buffer, size: int) -> pa.Buffer:
        joined = pa.allocate_buffer(kept.size + size)
        memoryview(joined)[: kept.size] = memoryview(kept)
        if self._stream.readinto(memoryview(joined)[kept.size :]) < size:
            raise ValueError(_MISSIZED)
        return joined

    def finish(self) -> None:
        """Decode the rest. Without checksums, damage shows only as a wrong length at the end."""
        while rest := self._stream.read_buffer(1 << 20).size:
            self._position += rest
        if self._position != self.size:
            raise ValueError(_MISSIZED)


def decoded_size(file: pa.NativeFile, start: int) -> int:
    """What opens a compressed buffer: its full length, or -1 if it was left as it is."""
    (size,) = struct.unpack("<q", read_exactly(file, start, 8))
    if size < -1:
        raise ValueError(_MISSIZED)
    return size


def streaming_bytes(file: pa.NativeFile, start: int, size: int, codec: str, request: int) -> int:
    """What is held while a compressed buffer is read: mostly the window that its frame asks for."""
    if not size or (full := decoded_size(file, start)) <= 0:
        return 0
    flags, code = read_exactly(file, start + 12, 2).to_pybytes()
    if codec == "lz4":
        window = 3 * 4 ** (4 + (code >> 4 & 7))  # a few blocks
    else:
        is_one_segment = flags & 0x20
        window = full if is_one_segment else (8 + code % 8) * 2 ** (7 + code // 8)
    return min(full, window) + min(size, request) + DECOMPRESSOR


def open_buffer(
    file: pa.NativeFile, start: int, size: int, codec: str | None, request: int
) -> Stored | Compressed:
    """`request` is how many compressed bytes to fetch at a time."""
    if codec is None or not size:
        return Stored(file, start, size)
    if (full := decoded_size(file, start)) < 0:
        return Stored(file, start + 8, size - 8)
    stream = pa.BufferedInputStream(file.get_stream(start + 8, size - 8), min(size, request))
    return Compressed(stream, codec, full)
