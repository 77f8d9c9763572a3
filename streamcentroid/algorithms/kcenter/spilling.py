"""A pool on disk, many times as large as one in memory.

The picks that a pool yields grow faster than its share of the rows, and one that holds them all
needs no second pass. Its first rows stay in memory. Of the others, a round reads back only those
whose memos reach its floor.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from streamcentroid.algorithms.kcenter import tuning
from streamcentroid.algorithms.pool import Offer, Rank, rank_at
from streamcentroid.passes.spilled_array import SpilledArray
from streamcentroid.shards.blocks import Array, tiles
from streamcentroid.shards.chunks import Chunk


class SpilledPool:
    """A `Pool` in scratch files, with a memo for each row once it is closed."""

    def __init__(self, size: int, held: int, floor: Rank, folder: Path | None, spent: Any) -> None:
        """The first `held` rows stay in memory. `spent` lends its memory and its files."""
        self.floor, self.top, self.seen = floor, -np.inf, 0
        self._slots, self._count = size + size // 4, 0
        self._arrays = [SpilledArray(self._slots, held, folder) for _ in range(4)]
        if isinstance(spent, SpilledPool):
            self._arrays = spent._arrays
        self._rows, self._values, self._x, self.memos = self._arrays

    @property
    def width(self) -> int:
        return self._x.item.shape[0]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: Array) -> Chunk:
        return Chunk(self._rows.take(at), self._x.take(at))

    def view(self, block: slice) -> Chunk:
        return Chunk(self._rows[block], self._x.view(block))

    def blocks(self) -> list[slice]:
        values = tuning.block_values(self._x.held, self.width)
        return tiles(self._count, max(128, self.width), values)

    def add(self, offer: Offer) -> "SpilledPool":
        self.seen += offer.seen
        self.floor = self.floor.higher(offer.floor)
        if self._count + len(offer.chunk) > self._slots:
            self._make_room(offer)
        self._append(offer.chunk, offer.values)
        return self

    def _append(self, chunk: Chunk, values: Array) -> None:
        if not (keep := self.floor.beaten_by(values, chunk.rows)).all():
            chunk, values = chunk[keep], values[keep]
        part = slice(self._count, self._count + len(chunk))
        self._rows[part], self._values[part], self._x[part] = chunk.rows, values, chunk.x
        self._count, self.top = part.stop, float(values.max(initial=self.top))

    def _make_room(self, offer: Offer) -> None:
        """Raise the floor to leave about two thirds of the slots in use."""
        step, blocks = self._slots // tuning.SAMPLE | 1, self.blocks()
        at = np.arange(0, self._count, step)
        values = np.concatenate([self._values.take(at), offer.values[::step]])
        rows = np.concatenate([self._rows.take(at), offer.chunk.rows[::step]])
        self.floor = self.floor.higher(rank_at(self._slots * 2 // 3 // step, values, rows))
        self._count = 0
        for part in blocks:
            self._append(Chunk(self._rows[part], self._x[part]), self._values[part])

    def close(self, to_memos: Callable[[Array], Array]) -> None:
        for part in self.blocks():
            self.memos[part] = to_memos(self._values[part])
