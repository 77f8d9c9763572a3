"""The reference: the rows that come first in a seeded hash order, in memory or on disk."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamcentroid.algorithms.pool import BOTTOM, Offer, Pool, Rank, Sample
from streamcentroid.passes.scratch import DiskVectors
from streamcentroid.shards.blocks import Array, gather, tiles
from streamcentroid.shards.chunks import Chunk
from streamcentroid.shards.vectors import Layout
from streamcentroid.threads import map_on_threads

BLOCK = 1 << 17  # values
GAP = 6  # rows on disk that are no farther apart are read at once


@dataclass(frozen=True)
class Reference:
    """Rows in hash order, so that the first few are a fair sample of them all."""

    rows: Array
    places: Array  # in `store`
    store: Array | DiskVectors
    layout: Layout

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | Array) -> "Reference":
        return Reference(self.rows[index], self.places[index], self.store, self.layout)

    def vectors(self) -> Array:
        if isinstance(self.store, np.ndarray):
            return gather(self.store, self.places)
        x = np.empty((len(self), self.layout.width), self.layout.dtype)
        order = self.places.argsort()
        for tile in tiles(*x.shape, BLOCK):
            places = self.places[order[tile]]
            steps = np.diff(places, prepend=places[0] - 1)
            is_first = np.append(True, steps[1:] > GAP)
            starts, ends = places[is_first], places[np.roll(is_first, -1)] + 1
            runs = [self.store[start:end] for start, end in zip(starts.tolist(), ends.tolist())]
            x[order[tile]] = np.concatenate(runs)[np.where(is_first, 1, steps).cumsum() - 1]
        return x

    def each(self, function: Callable[[Array, Array], Array], kind: type, threads: int) -> Array:
        """A value for each row, from blocks of vectors with their positions, as they are stored."""
        order = self.places.argsort()
        values: Array = np.empty(len(self), kind)
        blocks = [order[tile] for tile in tiles(len(self), self.layout.width, BLOCK)]
        threads = threads if len(blocks) > 1 else 1
        found = map_on_threads(lambda at: function(self[at].vectors(), at), blocks, threads)
        for at, some in zip(blocks, found):
            values[at] = some
        return values


class SpilledPool(Pool):
    """A pool whose vectors are appended to a scratch file. It holds their places there."""

    def __init__(self, size: int, layout: Layout, folder: Path | None) -> None:
        super().__init__(size, BOTTOM)
        self.disk = DiskVectors(layout.width, layout.dtype, folder)

    def add(self, offer: Offer) -> Pool:
        keep, start = self.floor.beaten_by(offer.values, offer.chunk.rows), len(self.disk)
        chunk = offer.chunk if keep.all() else offer.chunk[keep]
        if len(chunk):
            self.disk.append(chunk.x)
        places = Chunk(chunk.rows, np.arange(start, len(self.disk))[:, None])
        return super().add(offer._replace(chunk=places, values=offer.values[keep]))


@dataclass(frozen=True)
class Drawing:
    """How references are drawn from an input."""

    salt: int
    layout: Layout
    piece_rows: int  # at most


class Draw(Sample):
    """The pass that gathers a reference, from all rows or from those that are `wanted`."""

    def __init__(
        self,
        size: int,
        drawing: Drawing,
        spills: bool,
        wanted: Callable[[Array], Array] | None = None,
    ) -> None:
        super().__init__(size, salt=drawing.salt)
        self._drawing, self._spills, self._wanted = drawing, spills, wanted

    def begin(self, hint: Any = None) -> Pool:
        return Pool(min(self.size, self._drawing.piece_rows), hint or BOTTOM)

    def open(self, folder: Path | None) -> Pool:
        if self._spills:
            return SpilledPool(self.size, self._drawing.layout, folder)
        return Pool(self.size, BOTTOM)

    def visit(self, chunk: Chunk, hint: Rank, memo: Array) -> Offer:
        return super().visit(chunk[self._wanted(chunk.x)] if self._wanted else chunk, hint, memo)

    def reference(self, pool: Pool, size: int) -> Reference:
        """The first `size` rows of this pass's total."""
        kept = pool.close()
        order = np.argsort(-kept.values)[:size]
        rows, layout = kept.chunk.rows[order], self._drawing.layout
        if isinstance(pool, SpilledPool):
            return Reference(rows, kept.chunk.x.ravel()[order].astype(int), pool.disk, layout)
        return Reference(rows, order, kept.chunk.x, layout)
