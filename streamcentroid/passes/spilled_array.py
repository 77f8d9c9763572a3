"""An array whose first items are in memory, and the rest in a scratch file."""

import mmap
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from streamcentroid.passes.scratch import ScratchFile
from streamcentroid.shards.blocks import Array, DType

MAPPED_BYTES = 4 << 20  # at a time, as mapped pages count as memory


class _MappableFile(ScratchFile):
    def view(self, item: DType, start: int, stop: int) -> Array:
        position, size = start * item.itemsize, (stop - start) * item.itemsize
        lead = position % mmap.ALLOCATIONGRANULARITY
        window = mmap.mmap(
            self._file.fileno(), lead + size, access=mmap.ACCESS_READ, offset=position - lead
        )
        return np.frombuffer(window, item, stop - start, lead)


class SpilledArray:
    """The first write sets the items' type and shape, as does any at the start.

    Threads may work on different parts at once.
    """

    def __init__(self, count: int, held: int, folder: Path | None) -> None:
        """Room for about `count` items, of which the first `held` are in memory."""
        self._count, self.held, self._folder = count, min(count, held), folder
        self._head, self.item = np.empty(0), np.dtype(np.void)

    def __len__(self) -> int:
        return self._count

    @cached_property
    def _file(self) -> _MappableFile:
        return _MappableFile(self._folder)

    def _split(self, part: slice) -> tuple[slice, int, int]:
        """What of this part is in memory, how many items that is, and where the others start."""
        count = max(0, min(part.stop, self.held) - part.start)
        rest = (part.start + count - self.held) * self.item.itemsize
        return slice(part.start, part.start + count), count, rest

    def __setitem__(self, part: slice, values: Array) -> None:
        item = np.dtype((values.dtype.newbyteorder("="), values.shape[1:]))
        if item != self.item and not (part.start and self.item.itemsize):
            self._head, self.item = np.empty(self.held, item), item
        head, count, rest = self._split(part)
        self._head[head] = values[:count]
        if count < len(values):
            self._file.write(rest, np.ascontiguousarray(values[count:], self.item.base))

    def __getitem__(self, part: slice) -> Array:
        """A view, if these items are all in memory, and otherwise a copy."""
        head, count, rest = self._split(part)
        if count == part.stop - part.start:
            return self._head[head]
        values = np.empty(part.stop - part.start, self.item)
        values[:count] = self._head[head]
        self._file.read(rest, values[count:])
        return values

    def view(self, part: slice) -> Array:
        """These items, for reading. Those in the file are mapped, which spares a copy."""
        if part.start < self.held:
            return self[part]
        return self._file.view(self.item, part.start - self.held, part.stop - self.held)

    def take(self, at: Array) -> Array:
        """The items at rising positions."""
        values, count = np.empty(len(at), self.item), int(at.searchsorted(self.held))
        self._head.take(at[:count], axis=0, out=values[:count], mode="clip")
        at, rest = at[count:] - self.held, values[count:]
        windows = at // max(1, MAPPED_BYTES // self.item.itemsize)
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(windows, append=-1)) + 1)]):
            view = self._file.view(self.item, at.item(start), at.item(end - 1) + 1)
            view.take(at[start:end] - at[start], axis=0, out=rest[start:end], mode="clip")
        return values
