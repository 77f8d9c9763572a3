"""NumPy's .npy files, read as one column of vectors."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from streamcentroid.shards.arrays import to_arrow
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.formats.base import Part, Reader, Unsuitable

COLUMN = "vector"


def as_batch(x: Array) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([to_arrow(x)], [COLUMN])


class Npy(Reader):
    def __init__(self, file: pa.NativeFile, remote: bool) -> None:
        head, npy = io.BytesIO(file.read_at(1 << 14, 0)), np.lib.format
        old = npy.read_magic(head) == (1, 0)
        shape, self._fortran, self._dtype = (
            npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        )(head)
        if len(shape) != 2 or shape[1] < 1 or self._dtype.kind not in "biuf":
            raise Unsuitable(
                f"it holds {self._dtype} of shape {shape}. Save numbers of shape (rows, dimensions)"
            )
        self._file, self._data, (self._rows, self._width) = file, head.tell(), shape
        if file.size() != self._data + self._rows * self._width * self._dtype.itemsize:
            raise ValueError("its size does not match its header")
        self.schema = as_batch(np.empty((0, self._width), self._dtype)).schema

    def parts(self, columns: Sequence[str]) -> list[Part]:
        size = self._width * self._dtype.itemsize
        return [Part(0, self._rows, None, 0, 0, size, size, True)] if self._rows else []

    def batches(self, part: Part, columns: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
        end = part.skip + part.rows
        for start in range(part.skip, end, size):
            count = min(size, end - start)
            if self._fortran:
                firsts = range(start, self._rows * self._width, self._rows)
                yield as_batch(np.stack([self._read(first, count) for first in firsts], axis=1))
            else:
                flat = self._read(start * self._width, count * self._width)
                yield as_batch(flat.reshape(count, self._width))

    def _read(self, first: int, count: int) -> Array:
        self._file.seek(self._data + first * self._dtype.itemsize)
        return np.frombuffer(self._file.read_buffer(count * self._dtype.itemsize), self._dtype)
