"""The exact search for each row's nearest center, one block of centers at a time.

A filter leaves each row a few candidates, which the reference decides between. A row *drowns* if
it is left with a crowd of them. It then steps down to a filter whose margin is closer.
"""

from functools import cached_property
from typing import Any

import numpy as np

from streamcentroid.metrics.base import DistanceFilter, Estimates
from streamcentroid.metrics.code_filter import CodeFilter, Searched
from streamcentroid.shards.blocks import Array, gather, thinned, tiles

TILE = 1 << 19  # values in a block of rows, and in its table
CROWD = 1 / 32  # of the centers
FEW_ROWS = 8  # that cost less with all their candidates than another filter does to set up
MOVES = 3  # of a filter's origin, in one search


def least(table: Array) -> Array:
    """Each row's minimum. Along short contiguous rows, `argmin` is several times faster."""
    if table.shape[1] == 1:
        return table[:, 0]
    if table.flags.f_contiguous:
        return table.min(axis=1)
    return table[np.arange(len(table)), table.argmin(axis=1)]


def as_run(at: Array) -> Array | slice:
    """Rising positions, as a slice if they leave no gap."""
    return slice(at[0], at[-1] + 1) if at[-1] - at[0] == len(at) - 1 else at


def _firsts(x: Array) -> Array:
    """The positions of the rows that are no copy of an earlier one."""
    sums = np.sort(x[:, :16].sum(axis=1, dtype=float))
    if (sums[1:] != sums[:-1]).all():
        return np.arange(len(x))
    return np.sort(np.fromiter({x[i].tobytes(): i for i in range(len(x))[::-1]}.values(), np.int64))


class Block:
    """Consecutive centers, in the forms that one filter takes. Copies never win, so they go."""

    def __init__(self, distance_filter: DistanceFilter, vectors: Array, start: int) -> None:
        self.filter, kept = distance_filter, _firsts(vectors)
        self.vectors = vectors if len(kept) == len(vectors) else vectors[kept]
        self.numbers = np.append(kept, len(vectors)) + start  # each center's, and then the end

    @cached_property
    def prepared(self) -> Any:
        return self.filter.prepare(self.vectors)

    @cached_property
    def packed(self) -> Any:
        return self.filter.pack(self.vectors) if isinstance(self.filter, CodeFilter) else None

    @cached_property
    def more_precise(self) -> "Block | None":
        distance_filter = self.filter.more_precise()
        return self.under(distance_filter) if distance_filter else None

    def under(self, distance_filter: DistanceFilter) -> "Block":
        block = Block(distance_filter, self.vectors, 0)
        block.numbers = self.numbers
        return block


class Search:
    def __init__(self, distance_filter: DistanceFilter, rows: Searched) -> None:
        self._filter, self._rows, self._found = distance_filter, rows, rows.found

    def _vectors(self, at: Array) -> Array:
        return gather(self._rows.x, as_run(self._rows.places[at]))

    def meet(self, block: Block, at: Array) -> None:
        """Lower what is found for the rows at these rising positions."""
        moves = MOVES
        while len(at := self._settle(block, at, is_patient=len(at) <= FEW_ROWS)):
            if len(at) > FEW_ROWS:
                some = at[thinned(len(at), 32)]
                moved = block.filter.around(self._vectors(some)) if moves else None
                moves -= moved is not None
                if not (closer := block.under(moved) if moved else block.more_precise):
                    self._settle(block, at, is_patient=True)
                    return
                block = closer

    def _settle(self, block: Block, at: Array, is_patient: bool) -> Array:
        """Returns the rows that drowned, or were not tried as most before them had."""
        if isinstance(block.filter, CodeFilter) and block.packed:
            return block.filter.settle(self._rows, at, block.packed, block.numbers, is_patient)
        drowned, lost = [at[:0]], 0
        for tile in tiles(len(at), max(self._rows.x.shape[1], len(block.vectors)), TILE):
            if 4 * lost > 3 * tile.start:
                return np.concatenate([*drowned, at[tile.start :]])
            drowned.append(self._settle_by_table(block, at[tile], is_patient))
            lost += len(drowned[-1])
        return np.concatenate(drowned)

    def _settle_by_table(self, block: Block, at: Array, is_patient: bool) -> Array:
        x = self._vectors(at)
        estimates = block.filter.estimate(x, block.prepared)
        best = estimates.table.argmin(axis=1)
        keys, drowned = estimates.table[np.arange(len(x)), best], at[:0]
        if not estimates.exact:
            limit = estimates.limit(np.minimum(self._found.keys[at], estimates.upper(keys)))
            crowd = 4 + len(block.vectors) * (1 if is_patient else CROWD)
            keys, drowned = self._decide(x, block.vectors, estimates, best, limit, crowd)
        self._found.met[np.delete(at, drowned)] = block.numbers[-1]
        labels, old = block.numbers[best], self._found.keys[at]
        closer = (keys < old) | ((keys == old) & (labels < self._found.labels[at]))
        self._found.labels[at[closer]], self._found.keys[at[closer]] = labels[closer], keys[closer]
        return at[drowned]

    def _decide(
        self, x: Array, y: Array, estimates: Estimates, best: Array, limit: Array, crowd: float
    ) -> tuple[Array, Array]:
        """Correct `best` by the reference. Returns the keys, and the rows that drowned."""
        table, every, keys = estimates.table, np.arange(len(x)), np.full(len(x), np.inf)
        is_hopeful = table[every, best] <= limit
        table[every, best] = np.inf
        (unsure,) = (least(table) <= limit).nonzero()
        rivals = table[unsure] <= limit[unsure, None]
        is_crowded = rivals.sum(axis=1, dtype=np.int32) > crowd
        drowned, unsure, rivals = unsure[is_crowded], unsure[~is_crowded], rivals[~is_crowded]
        is_hopeful[drowned] = False
        hopeful = None if is_hopeful.all() else is_hopeful.nonzero()[0]
        keys[is_hopeful] = self._filter.pairs_at(x, hopeful, y, best[is_hopeful])
        if len(unsure):
            down, across = np.divmod(np.flatnonzero(rivals), len(y))
            exact = np.full(rivals.shape, np.inf)
            exact[down, across] = self._filter.pairs_at(x, unsure[down], y, across)
            exact[np.arange(len(unsure)), best[unsure]] = keys[unsure]
            best[unsure], keys[unsure] = exact.argmin(axis=1), exact.min(axis=1)
        return keys, drowned
