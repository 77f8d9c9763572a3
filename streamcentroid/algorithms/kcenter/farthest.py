"""The passes that fill a pool."""

from pathlib import Path
from typing import Any

import numpy as np

from streamcentroid.algorithms.kcenter import tuning
from streamcentroid.algorithms.kcenter.centers import bounds
from streamcentroid.algorithms.kcenter.spilling import SpilledPool
from streamcentroid.algorithms.kcenter.traversal import Traversal
from streamcentroid.algorithms.pool import BOTTOM, Best, Offer, Pool, Rank, among, shortlist
from streamcentroid.passes.protocol import NO_BOUND, Resident, Sweep
from streamcentroid.passes.scheduler import RESIDENT_VALUES
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunks import Chunk


class Farthest(Best):
    """The unpicked rows with the greatest gaps, valued by upper bounds. The best is exact.

    Its hint is the pool's floor and greatest value.
    """

    remembers = True

    def __init__(self, traversal: Traversal, size: int, floor: Rank, spent: Any = None) -> None:
        """`spent` is the last pass's pool."""
        super().__init__(size)
        self._centers, self._picked = traversal.centers, traversal.picked()
        self.floor, self._spent = floor, spent

    def begin(self, hint: Any = None) -> Pool:
        spent, self._spent = self._spent, None
        return Pool(self.size, hint[0] if hint else self.floor, spent)

    def hint(self, total: Pool) -> tuple[Rank, float]:
        return total.floor, total.top

    def skips(self, hint: tuple[Rank, float], largest_memo: float) -> bool:
        return self.size > 1 and largest_memo < hint[0].value

    def visit(self, chunk: Chunk, hint: tuple[Rank, float], memo: Array) -> Offer:
        floor, top = hint
        at = self._centers.tighten(chunk.x, memo, floor.value)
        at = at[~among(chunk.rows[at], self._picked)]
        values = self._centers.settle_farthest(chunk.x, memo, at, top)  # so that there is a pick
        return shortlist(chunk, at, values, self.size, floor)


class Resumed(Farthest):
    """With no sample yet to foresee its floor, it still keeps as many rows as a later pass does."""

    def begin(self, hint: Any = None) -> Pool:
        pool = super().begin(hint)
        pool.size += pool.size // 5  # nearly all its slots
        return pool


class Spilling(Farthest):
    """The same, into a pool that spills to disk past its first `held` rows."""

    def __init__(self, held: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._held = held

    def open(self, folder: Path | None) -> SpilledPool:
        spent, self._spent = self._spent, None
        return SpilledPool(self.size, self._held, self.floor, folder, spent)


class Everything(Spilling):
    """For rows that all fit. They meet no center yet, and later no more than they must."""

    def visit(self, chunk: Chunk, hint: tuple[Rank, float], memo: Array) -> Offer:
        return Offer(chunk[:], np.full(len(chunk), NO_BOUND), BOTTOM, len(chunk))


class ReadBack(Best):
    """A round over a pool on disk. It reads back only the rows whose memos reach the floor."""

    def __init__(self, farthest: Farthest, pool: SpilledPool) -> None:
        super().__init__(farthest.size)
        self._farthest, self._pool = farthest, pool
        # A visit pays for each block of centers, so neighbours with few rows to read share one.
        blocks, floor = pool.blocks(), farthest.floor.value
        counts = [np.count_nonzero(bounds(pool.memos[part]) >= floor) for part in blocks]
        most = min(blocks[0].stop, sum(counts) // tuning.FEWEST_VISITS)
        self._blocks, total, self._block_rows = blocks[:1], counts[0], blocks[0].stop
        for part, count in zip(blocks[1:], counts[1:]):
            start, total = self._blocks[-1].start, total + count
            is_sparse = count * tuning.READ_IN_PLACE <= blocks[0].stop
            if is_sparse and total <= most and part.stop - start <= tuning.VISITED_ROWS:
                self._blocks[-1] = slice(start, part.stop)
            else:
                self._blocks.append(part)
                total = count

    def sweep(self) -> Sweep:
        """The scheduler shares out the pool's blocks, as if each were one very wide row."""
        wide = np.broadcast_to(0, (len(self._blocks), RESIDENT_VALUES))
        return Sweep([self], Resident(Chunk(np.arange(len(wide)), wide)))

    def begin(self, hint: Any = None) -> Pool:
        return self._farthest.begin(hint)

    def hint(self, total: Pool) -> tuple[Rank, float]:
        return self._farthest.hint(total)

    def visit(self, chunk: Chunk, hint: tuple[Rank, float], memo: Array) -> Offer | None:
        part = self._blocks[chunk.rows.item()]
        memo = self._pool.memos[part]
        (at,) = (bounds(memo) >= hint[0].value).nonzero()
        if not len(at):
            return None
        if len(memo) <= self._block_rows and len(at) * tuning.READ_IN_PLACE > len(memo):
            offer = self._farthest.visit(self._pool.view(part), hint, memo)
        else:
            offer = self._farthest.visit(self._pool[part.start + at], hint, own := memo[at])
            memo[at] = own
        self._pool.memos[part] = memo
        return offer
