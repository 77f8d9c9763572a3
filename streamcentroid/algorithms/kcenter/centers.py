"""A traversal's centers: in bounded memory, and with exact gaps for the rows of a pool."""

from typing import Any

import numpy as np

from streamcentroid.algorithms.kcenter import tuning
from streamcentroid.metrics.base import DistanceFilter
from streamcentroid.metrics.centers import BLOCK, TINIEST, Centers, Vectors, to_memo
from streamcentroid.metrics.code_filter import Aim, CodeFilter, Found
from streamcentroid.metrics.search import Block
from streamcentroid.passes.spilled_array import SpilledArray
from streamcentroid.shards.blocks import Array


class GrowingCenters(Centers):
    """Besides memos of 8 bytes, it takes *exact* ones: a gap, and how many centers that covers.

    A search by codes ends in the reference distance anyway. With all its bits kept, a row that is
    about to be picked need not meet every center a second time.
    """

    def __init__(
        self, distance_filter: DistanceFilter, inherited: Vectors, boxed: bool, picks: SpilledArray
    ) -> None:
        """`picks` has room for all that will be added."""
        super().__init__(distance_filter, inherited, boxed)
        self._picks: Any = picks
        self.held = picks.held
        self._passing: dict[tuple[int, int], Block] = {}  # the early block that was last used

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_passing": {}}

    @property
    def picks(self) -> Array:
        return self._picks[0 : self._count]

    def _is_early(self, start: int) -> bool:
        """Whether a block is of picks that are too far back to stay prepared for the filter."""
        return len(self._inherited) <= start < len(self) - self.held - BLOCK

    def add(self, x: Array) -> None:
        super().add(x)
        if self._count > self.held:
            self._blocks = {at: v for at, v in self._blocks.items() if not self._is_early(at[0])}

    def _block(self, start: int, end: int) -> Block:
        if not self._is_early(start):
            return super()._block(start, end)
        if (block := self._passing.get((start, end))) is None or block.filter is not self.filter:
            block = Block(self.filter, self._vectors(start, end), start)
            self._passing = {(start, end): block}
        return block

    def memos(self, values: Array, met: int, is_exact: bool, rows: int, wanted: int) -> Array:
        """For a pool of so many `rows`, from its gaps, or bounds on them, after `met` centers."""
        pays = is_exact or rows < tuning.ROWS_PER_CENTER * met
        pays |= met < tuning.FEW_CENTERS and rows < tuning.ROWS_PER_PICK * wanted
        if isinstance(self.filter, CodeFilter) and pays:
            return np.column_stack([values, np.full(len(values), met * is_exact)])
        return to_memo(values, met)

    def tighten(self, x: Array, memo: Array, threshold: float) -> Array:
        if memo.ndim == 1:
            return super().tighten(x, memo, threshold)
        gaps, met = memo.T
        enough = max(threshold, TINIEST)  # a gap of 0 falls no further
        (due,) = ((gaps >= enough) & (met < len(self))).nonzero()
        found = Found(np.zeros(len(due), np.int64), gaps[due], met[due].astype(np.int64))
        self.search(x, due, found, Aim(enough))
        gaps[due], met[due] = found.keys, found.met
        return (gaps >= threshold).nonzero()[0]

    def settle_farthest(self, x: Array, memo: Array, at: Array, known: float) -> Array:
        return memo[at, 0] if memo.ndim == 2 else super().settle_farthest(x, memo, at, known)


def bounds(memo: Array) -> Array:
    """Upper bounds on the gaps, from memos of either kind."""
    return memo if memo.ndim == 1 else memo[:, 0]
