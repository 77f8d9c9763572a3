"""Picking from a pool. A large one is a small dataset, over which *rounds* fill a smaller pool."""

import numpy as np

from streamcentroid.algorithms.kcenter import tuning
from streamcentroid.algorithms.kcenter.farthest import Farthest, ReadBack
from streamcentroid.algorithms.kcenter.forecast import Forecast
from streamcentroid.algorithms.kcenter.spilling import SpilledPool
from streamcentroid.algorithms.kcenter.traversal import Traversal
from streamcentroid.algorithms.pool import Rank, row_hash
from streamcentroid.passes.protocol import NO_BOUND, Algorithm, Resident, Sweep
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunks import Chunk


def exhaust(traversal: Traversal, pool: Chunk, memo: Array | None, floor: Rank) -> Algorithm[None]:
    """Pick from rows in memory while the farthest of them beats `floor`."""
    centers, count, width = traversal.centers, len(pool), pool.x.shape[1]
    if not count or not traversal.wanted:
        return
    # A tree over part of the rows is soon spent. It pays if it will give many picks for its size.
    is_tree = centers.boxed and (memo is None or count < tuning.TREE_ROWS * len(centers))
    if not is_tree and not tuning.is_flat(count, width, traversal.wanted):
        if memo is None:
            memo = centers.memos(np.full(count, NO_BOUND), 0, False, count, traversal.wanted)
        yield from rounds(traversal, Resident(pool, memo), tuning.inner_rows(count, width), floor)
        return
    is_exact = memo is not None and memo.ndim == 2 and memo[0, 1] == len(centers)
    gaps = memo[pool.rows.argsort(), 0] if memo is not None and is_exact else None
    pool = pool.in_order()
    queue = traversal.queue(pool, gaps)
    while traversal.wanted:
        asked = min(traversal.wanted, tuning.PICKS_AT_ONCE)
        if traversal.goal.close_enough >= 0:  # small steps waste fewer picks past the radius
            asked = min(asked, 8 + traversal.count // 8)
        picks, gaps = queue.take(asked, floor)
        traversal.extend(pool[picks], gaps)
        if len(picks) < asked:
            break
        yield traversal.progress()


def rounds(
    traversal: Traversal, outer: Resident | SpilledPool, size: int, floor: Rank
) -> Algorithm[None]:
    """Pick from pools of this size within `outer`, while its farthest row beats `floor`."""
    centers, rows = traversal.centers, outer.chunk if isinstance(outer, Resident) else outer
    memo = outer.memo if isinstance(outer, Resident) else outer.memos[0:1]
    is_exact = memo is not None and memo.ndim == 2
    forecast, pool, gained = None, None, 0
    while traversal.wanted:
        yield traversal.progress()
        if forecast:
            higher = forecast.floor(size, gained, is_cheap=True, least=floor)
            farthest = Farthest(traversal, size, higher, pool)
        else:
            farthest = Farthest(traversal, tuning.opening(size, len(centers)), floor)
        if isinstance(outer, Resident):
            (pool,) = yield Sweep([farthest], outer)
        else:
            (pool,) = yield ReadBack(farthest, outer).sweep()
        before, kept = traversal.count, pool.close()
        memo = centers.memos(kept.values, len(centers), is_exact, len(kept.chunk), traversal.wanted)
        yield from exhaust(traversal, kept.chunk, memo, pool.floor)
        if pool.floor == floor or not traversal.wanted:
            return  # the pool held every row that beats the floor
        if not forecast and size >= tuning.FORECAST_FROM:
            at = row_hash(np.arange(min(tuning.PROBES, tuning.sample_rows(len(rows), size))))
            forecast = Forecast(traversal, rows[np.unique(at % len(rows))], len(rows))
        gained = traversal.gained(before)
