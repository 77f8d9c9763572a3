"""The nearest of a growing list of centers: exactly, or lazily as an upper bound."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from streamcentroid.metrics.base import DistanceFilter
from streamcentroid.metrics.code_filter import Aim, CodeFilter, Found, Searched
from streamcentroid.metrics.search import TILE as TILE
from streamcentroid.metrics.search import Block, Search, as_run, least
from streamcentroid.shards.blocks import Array, gather, tiles

if TYPE_CHECKING:
    from streamcentroid.metrics.boxes import Boxes

BLOCK = 1024  # centers
SEARCHED = 1 << 20  # values in the rows of one search
TINY = 1 << 12  # values, under which a filter costs more than it saves
BOXED_FROM = 16  # centers, or rows of a pool
LOOSE = 32  # margins; a smaller bound is worth the reference
TINIEST = 5e-324  # of the positive floats
ABOVE_ZERO = TINIEST * 2**32  # the least memo of a gap that may not be 0


class Vectors(Protocol):
    """An array, or a file that reads like one."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: slice, /) -> Array: ...


def _met(memo: Array) -> Array:
    """A view of the memos' low halves: how many centers each accounts for."""
    return memo.view(np.uint32)[0 if np.little_endian else 1 :: 2]


def to_memo(bounds: Array, met: int) -> Array:
    """Pack upper bounds with the number of centers that they account for, in 8 bytes a row.

    The count replaces the low half of the float64, after rounding up. So a memo, read as a float,
    is itself an upper bound, with float64's whole range.
    """
    memo = np.abs(bounds, dtype=np.float64)
    bits = memo.view(np.uint64)
    bits += 0xFFFFFFFF
    bits &= 0xFFFFFFFF00000000
    bits |= met
    return memo


def _narrow(at: Array, keep: Array) -> Array:
    """`at[keep]`, in less than half the time."""
    return at if keep.all() else at.take(keep.nonzero()[0])


class Centers:
    """Inherited centers, then picks. `boxed` searches them through a tree of boxes."""

    def __init__(
        self, distance_filter: DistanceFilter, inherited: Vectors, boxed: bool = False
    ) -> None:
        self.filter, self.metric, self.boxed = distance_filter, distance_filter.metric, boxed
        self._inherited = inherited
        self._picks, self._count = np.empty((0, 0)), 0
        self._blocks: dict[tuple[int, int], Block] = {}
        self._boxes: Boxes | None = None

    def __len__(self) -> int:
        return len(self._inherited) + self._count

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_picks": self.picks, "_blocks": {}, "_boxes": None}

    @property
    def picks(self) -> Array:
        return self._picks[: self._count]

    def add(self, x: Array) -> None:
        end = self._count + len(x)
        if end > len(self._picks):
            grown = np.empty((end + end // 2, x.shape[1]), x.dtype)
            if self._count:
                grown[: self._count] = self.picks
            self._picks, self._blocks = grown, {}  # which would keep the old array alive
        self._blocks = {span: v for span, v in self._blocks.items() if span[1] < len(self)}
        self._picks[self._count : end], self._count = x, end
        self._boxes = None

    def sharpen(self, key: float) -> None:
        """Make sure that the filter can tell keys of this size apart."""
        if (distance_filter := self.filter.finer(key)) is not self.filter:
            self.filter, self._blocks = distance_filter, {}

    def _vectors(self, start: int, end: int) -> Array:
        old = len(self._inherited)
        return self._inherited[start:end] if start < old else self._picks[start - old : end - old]

    def _spans(self, start: int, smallest: int) -> Iterator[tuple[int, int]]:
        """Blocks of centers on a fixed grid. They grow, as rows that last tend to last long."""
        old, total = len(self._inherited), len(self)
        while start < total:
            size = max(smallest, min(BLOCK, 1 << (start // 8).bit_length()))
            end = min(start - start % size + size, old if start < old else total)
            yield start, end
            start = end

    def _block(self, start: int, end: int) -> Block:
        if (block := self._blocks.get((start, end))) is None:
            block = Block(self.filter, self._vectors(start, end), start)
            if start >= len(self._inherited) or isinstance(self._inherited, np.ndarray):
                self._blocks[start, end] = block
        return block

    def _bounds(self, x: Array, start: int, end: int, known: Array) -> Array:
        """Upper bounds on the keys to these centers. They are close where they beat the `known`."""
        if x.size * (end - start) < TINY:
            return least(self.metric.table(x, self._vectors(start, end)))
        block = self._block(start, end)
        estimates = self.filter.estimate(x, block.prepared)
        bounds = estimates.upper(least(estimates.table))
        loose = np.minimum(known, LOOSE * estimates.margin * estimates.unit)
        if len(near := (bounds < loose).nonzero()[0]):
            likeliest = estimates.table[near].argmin(axis=1)
            bounds[near] = self.metric.pairs_at(x, near, block.vectors, likeliest)
        return bounds

    def _tree(self) -> "Boxes | None":
        if not self.boxed or len(self) < BOXED_FROM:
            return None
        if self._boxes is None:
            from streamcentroid.metrics.boxes import Boxes

            blocks = [self._vectors(*span) for span in self._spans(0, len(self))]
            self._boxes = Boxes(self.metric, np.concatenate(blocks))
        return self._boxes

    def tighten(self, x: Array, memo: Array, threshold: float) -> Array:
        """Let each row meet new centers until its memo is under `threshold`.

        Returns the positions of the rows that stay at or above it, having met them all.
        """
        (alive,) = (memo >= threshold).nonzero()
        lowest, met = max(threshold, ABOVE_ZERO), _met(memo)  # a gap of 0 falls no further
        going = alive if lowest == threshold else _narrow(alive, memo[alive] >= lowest)
        if not len(going) or not len(due := _narrow(going, met[as_run(going)] < len(self))):
            return alive
        if tree := self._tree():
            memo[due] = to_memo(tree.nearest(gather(x, due), threshold)[1], len(self))
        elif isinstance(self.filter, CodeFilter):  # whose own bounds are too loose to keep
            enough = max(lowest * (1 - 2**-18) - 1e-300, TINIEST)  # so its memo, rounded up, is too
            found = Found(np.zeros(len(due), np.int64), memo[due], met[due].astype(np.int64))
            self.search(x, due, found, Aim(enough, is_exact=False))
            memo[due] = np.minimum(to_memo(found.keys, 0), memo[due])
            met[due] = found.met
        else:
            self._tighten_by_tables(x, memo, due, lowest)
        return _narrow(alive, memo[as_run(alive)] >= threshold)

    def _tighten_by_tables(self, x: Array, memo: Array, alive: Array, threshold: float) -> None:
        met = _met(memo)
        for start, end in self._spans(int(met[as_run(alive)].min()), 32):
            due = _narrow(alive, met[as_run(alive)] < end)
            for tile in tiles(len(due), max(x.shape[1], end - start), TILE):
                known = memo[some := as_run(due[tile])]
                bounds = to_memo(self._bounds(gather(x, some), start, end, known), 0)
                np.minimum(bounds, known, out=bounds)
                _met(bounds)[:] = end
                memo[some] = bounds
            if not len(alive := _narrow(alive, memo[as_run(alive)] >= threshold)):
                break

    def settle_farthest(self, x: Array, memo: Array, at: Array, known: float) -> Array:
        """Bounds for the rows `at`, exact for any that could be the farthest and reach `known`."""
        bounds = memo[at]
        if len(at) and bounds.max() >= known:
            known = max(known, self.nearest(x[at[[bounds.argmax()]]])[1][0])
            if not known:
                bounds[bounds < ABOVE_ZERO] = 0
            (rivals,) = (bounds >= max(known, TINIEST)).nonzero()
            bounds[rivals] = self.nearest(x[at[rivals]])[1]
            memo[at[rivals]] = to_memo(bounds[rivals], len(self))
        return bounds

    def nearest(self, x: Array, start: int = 0) -> tuple[Array, Array]:
        """Each row's nearest center (the earliest of equals) and the reference key to it.

        Centers before `start` may be left out.
        """
        if tree := self._tree():
            return tree.nearest(x)
        is_plain = len(self) == 1 and not isinstance(self.filter, CodeFilter)
        labels = np.zeros(len(x), np.int64)
        if start < len(self) and (is_plain or x.size * len(self) < TINY):
            blocks = [self._vectors(*span) for span in self._spans(0, len(self))]
            table = self.metric.table(x, np.concatenate(blocks))
            return labels if len(self) == 1 else table.argmin(axis=1), least(table)
        found = Found(labels, np.full(len(x), np.inf), np.full(len(x), start))
        self.search(x, np.arange(len(x)), found, Aim())
        return found.labels, found.keys

    def search(self, x: Array, places: Array, found: Found, aim: Aim) -> None:
        """Lower what is `found` for the rows at these rising places."""
        for tile in tiles(len(places), x.shape[1], SEARCHED):
            part = Found(*(each[tile] for each in found))
            search = Search(self.filter, Searched(self.metric, x, places[tile], part, aim))
            for start, end in self._spans(int(part.met.min()) // BLOCK * BLOCK, BLOCK):
                (at,) = (part.keys >= aim.enough).nonzero()
                if not len(at):
                    break
                if len(due := _narrow(at, part.met[at] < end)):
                    search.meet(self._block(start, end), due)
