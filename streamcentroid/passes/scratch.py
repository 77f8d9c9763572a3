"""What does not fit in memory. Scratch files have no name, so they vanish with the process."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from streamcentroid.errors import writing
from streamcentroid.shards.blocks import Array, DType


class ScratchFile:
    """Bytes by position, from any thread."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder or tempfile.gettempdir()
        with writing(self._folder):
            self._file: IO[bytes] = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def fileno(self) -> int:
        return self._file.fileno()

    def write(self, position: int, data: Any) -> None:
        rest = np.frombuffer(data, np.uint8)
        with writing(f"scratch data in {self._folder}"):
            while len(rest):
                written = os.pwrite(self._file.fileno(), rest.data, position)
                position, rest = position + written, rest[written:]

    def read(self, position: int, into: Array) -> Array:
        rest = into.reshape(-1).view(np.uint8)
        # One call reads under 2 GiB.
        while len(rest) and (count := os.preadv(self._file.fileno(), [rest.data], position)):
            position, rest = position + count, rest[count:]
        return into


class Spool:
    """Buffers filed under labels: the first `memory` bytes in memory, the rest on disk."""

    def __init__(self, memory: int, folder: Path | None) -> None:
        self._memory, self._folder, self._end = memory, folder, 0
        self._items: dict[Any, list[Array | tuple[int, int]]] = defaultdict(list)

    @cached_property
    def _file(self) -> ScratchFile:
        return ScratchFile(self._folder)

    def extend(self, items: Iterable[tuple[Any, Any]]) -> None:
        for label, buffer in items:
            data = np.frombuffer(buffer, np.uint8)
            if len(data) <= self._memory:
                self._memory -= len(data)
                self._items[label].append(data)
            else:
                self._file.write(self._end, data)
                self._items[label].append((self._end, len(data)))
                self._end += len(data)

    def read(self, label: Any) -> Array:
        """A label's buffers, joined as bytes."""
        items = self._items[label]
        sizes = [item[1] if isinstance(item, tuple) else len(item) for item in items]
        joined, start = np.empty(sum(sizes), np.uint8), 0
        for item, size in zip(items, sizes):
            if isinstance(item, tuple):
                self._file.read(item[0], joined[start : start + size])
            else:
                joined[start : start + size] = item
            start += size
        return joined

    def __iter__(self) -> Iterator[Array]:
        return map(self.read, sorted(self._items))


class DiskVectors:
    """Rows on disk that read like an array."""

    def __init__(self, width: int, dtype: DType, folder: Path | None) -> None:
        self._file, self._width, self._dtype, self._count = ScratchFile(folder), width, dtype, 0

    def __len__(self) -> int:
        return self._count

    def append(self, x: Array) -> None:
        position = self._count * self._width * self._dtype.itemsize
        self._file.write(position, np.ascontiguousarray(x, self._dtype))
        self._count += len(x)

    def __getitem__(self, index: slice) -> Array:
        start, end, _ = index.indices(self._count)
        block = np.empty((end - start, self._width), self._dtype)
        return self._file.read(start * self._width * self._dtype.itemsize, block)
