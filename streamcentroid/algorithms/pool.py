"""Keeping the best rows of a pass, whatever order they arrive in."""

from typing import Any, NamedTuple

import numpy as np

from streamcentroid.passes.protocol import Pass
from streamcentroid.shards.blocks import Array, tiles
from streamcentroid.shards.chunks import Chunk

HASH_BITS = 52  # exact in a float64
_MASK = (1 << HASH_BITS) - 1
_LAST_ROW = np.iinfo(np.int64).max


class Rank(NamedTuple):
    """The tie rule: a place in the order of greater value first, then lower row number.

    Among rows that are in order, the highest is therefore the one that `argmax` finds.
    """

    value: Any  # a float, or an array for as many places
    row: Any = _LAST_ROW

    def beaten_by(self, values: Any, rows: Any) -> Any:
        if self.row is _LAST_ROW:
            return values >= self.value
        return (values > self.value) | ((values == self.value) & (rows < self.row))

    def higher(self, other: "Rank") -> "Rank":
        return other if self.beaten_by(*other) else self


BOTTOM = Rank(-np.inf)


class Offer(NamedTuple):
    """Rows for a pool. Of the others that were seen, none beats `floor`."""

    chunk: Chunk
    values: Array
    floor: Rank
    seen: int


def rank_at(place: int, values: Array, rows: Array) -> Rank:
    """The rank that `place` of these rows beat."""
    value = float(np.partition(values, len(values) - 1 - place)[-1 - place])
    place -= int(np.count_nonzero(values > value))
    return Rank(value, int(np.partition(rows[values == value], place)[place]))


def shortlist(chunk: Chunk, at: Array, values: Array, size: int, floor: Rank) -> Offer:
    """The `size` best of `chunk[at]`, which have these values, if they beat the floor."""
    rows = chunk.rows[at]
    keep = floor.beaten_by(values, rows)
    if np.count_nonzero(keep) > size:
        floor = rank_at(size, values, rows)
        keep = floor.beaten_by(values, rows)
    whole = len(at) == len(chunk) and keep.all()
    return Offer(chunk[:] if whole else chunk[at[keep]], values[keep], floor, len(chunk))


class Pool:
    """Every offered row that beats `floor`, which rises to keep them to about `size`.

    Rows stay in their slots, so that raising the floor moves no vector.
    """

    def __init__(self, size: int, floor: Rank, spent: "Pool | None" = None) -> None:
        """`spent` lends its memory, as fresh pages cost as much as the copying into them."""
        self.size, self.floor = size, floor
        self.top = -np.inf  # the greatest value
        self.seen = 0
        self._slots = size + size // 4
        self._rows, self._values = np.empty(self._slots, np.int64), np.empty(self._slots)
        self._x: Array | None = spent._x if spent and spent._slots >= self._slots else None
        self._used = 0
        self._free = np.empty(0, np.int64)

    def add(self, offer: Offer) -> "Pool":
        self.seen += offer.seen
        self.floor = self.floor.higher(offer.floor)
        chunk, values = offer.chunk, offer.values
        keep = self.floor.beaten_by(values, chunk.rows)
        if np.count_nonzero(keep) > len(self._free) + self._slots - self._used:
            self._make_room(values[keep], chunk.rows[keep])
            keep = self.floor.beaten_by(values, chunk.rows)
        if not keep.all():
            chunk, values = chunk[keep], values[keep]
        if not len(chunk):
            return self
        if self._x is None:
            self._x = np.empty((self._slots, chunk.x.shape[1]), chunk.x.dtype.newbyteorder("="))
        reused = min(len(chunk), len(self._free))
        fresh = slice(self._used, self._used + len(chunk) - reused)
        for slots, part in ((self._free[:reused], slice(reused)), (fresh, slice(reused, None))):
            self._rows[slots], self._values[slots] = chunk.rows[part], values[part]
            self._x[slots] = chunk.x[part]
        self._free, self._used = self._free[reused:], fresh.stop
        self.top = max(self.top, float(values.max()))
        return self

    def _held(self) -> Array:
        return self.floor.beaten_by(self._values[: self._used], self._rows[: self._used])

    def _make_room(self, values: Array, rows: Array) -> None:
        held = self._held()
        values = np.concatenate([self._values[: self._used][held], values])
        if len(values) > self.size:
            rows = np.concatenate([self._rows[: self._used][held], rows])
            self.floor = rank_at(self.size, values, rows)
        (self._free,) = (~self._held()).nonzero()

    def close(self) -> Offer:
        """The rows, in no order."""
        if self._x is None:
            nothing = Chunk(self._rows[:0], np.empty((0, 0)))
            return Offer(nothing, self._values[:0], self.floor, self.seen)
        held = self._held()
        count = int(np.count_nonzero(held))
        holes, strays = np.flatnonzero(~held[:count]), count + np.flatnonzero(held[count:])
        for tile in tiles(len(holes), self._x.shape[1]):
            for array in (self._rows, self._values, self._x):
                array[holes[tile]] = array[strays[tile]]
        self._used, self._free = count, self._free[:0]
        chunk = Chunk(self._rows[:count], self._x[:count])
        return Offer(chunk, self._values[:count], self.floor, self.seen)


class Best(Pass):
    """A pass whose total is a `Pool`. Its hint is the pool's floor."""

    def __init__(self, size: int) -> None:
        self.size = size

    def begin(self, hint: Any = None) -> Pool:
        return Pool(self.size, hint or BOTTOM)

    def merge(self, total: Pool, partial: Offer) -> Pool:
        return total.add(partial)

    def hint(self, total: Pool) -> Any:
        return total.floor

    def close(self, total: Pool) -> Offer:
        return total.close()


def among(rows: Array, ordered: Array) -> Array:
    """A mask of the rows that are in a sorted array."""
    if not len(ordered):
        return np.zeros(len(rows), bool)
    return ordered[np.minimum(ordered.searchsorted(rows), len(ordered) - 1)] == rows


def row_hash(rows: Array, salt: int = 0) -> Array:
    """A fixed shuffle of the row numbers: every step is one-to-one on 52 bits."""
    bits = rows.astype(np.uint64)
    bits += (salt + 0x9E3779B97F4A7) & _MASK
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93):
        bits *= multiplier
        bits &= _MASK
        bits ^= bits >> HASH_BITS // 2
    return bits.view(np.int64)


class Sample(Best):
    """The next rows in hash order from `cursor`, wrapping round, other than `excluded` (sorted).

    Where any fair sample will do, `step` saves hashing all but one row in so many.
    """

    def __init__(
        self,
        size: int,
        cursor: int = 0,
        excluded: Array | None = None,
        salt: int = 0,
        step: int = 1,
    ) -> None:
        super().__init__(size)
        self._cursor, self._excluded, self._salt = cursor, excluded, salt
        self._step = step

    def visit(self, chunk: Chunk, hint: Rank, memo: Array) -> Offer:
        chunk = chunk[:: self._step]
        values = -((row_hash(chunk.rows, self._salt) - self._cursor) & _MASK).astype(np.float64)
        (at,) = (values >= hint.value).nonzero()
        if self._excluded is not None:
            at = at[~among(chunk.rows[at], self._excluded)]
        return shortlist(chunk, at, values[at], self.size, hint)


class First(Best):
    """The rows with the lowest numbers."""

    def visit(self, chunk: Chunk, hint: Rank, memo: Array) -> Offer:
        if len(chunk) <= self.size:
            return Offer(chunk[:], -chunk.rows.astype(np.float64), hint, len(chunk))
        at = np.arange(self.size + 1)
        return shortlist(chunk, at, -chunk.rows[at].astype(np.float64), self.size, hint)
