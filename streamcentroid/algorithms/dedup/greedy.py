"""Go through the rows in order of preference, and keep one unless a kept row is within R.

That rule is sequential, but its outcome is unique, so it can be reached in bulk: a row that has no
earlier row within R is surely kept, and those that it covers are surely dropped. A few such rounds
decide nearly every row. No pair is listed on the way, so a crowd of copies costs no more.

Rows go by their *ranks* in that order. Given rows rank first, and count as kept.
"""

from collections.abc import Callable

import numpy as np

from streamcentroid.algorithms.dedup import sizing
from streamcentroid.algorithms.dedup.joins import Joins
from streamcentroid.passes.protocol import Algorithm
from streamcentroid.shards.blocks import Array


def greedy(joins: Joins, start: int, reach: Callable[[int], Algorithm[None]]) -> Algorithm[None]:
    """Decide the rows from rank `start` on, and tell `reach` where each block ends.

    Blocks grow, so that where most rows are dropped, a few early ones drop them.
    """
    rule, count = joins.rule, len(joins.nearest)
    while start < count:
        kept = joins.nearest.kept_among(joins.given if rule.is_against else start)
        yield from joins.expect(start, len(kept))
        end = sizing.block_end(start, len(kept), count, joins.cells, joins.largest_block)
        block = joins.begin(start, end)
        yield from joins.meet(block, kept)
        if not rule.is_against:
            yield from settle(joins, block)
        yield from reach(start := end)


def settle(joins: Joins, rows: Array) -> Algorithm[Array]:
    """The kept ones of `rows`, all of which have met the kept rows that come before them all."""
    is_live = ~joins.nearest.are_dropped(rows)
    live = rows[is_live]
    if len(live) <= sizing.LEAF_ROWS:
        kept = joins.in_turn(live)
        yield from joins.meet(rows[~is_live], kept)
        return kept
    is_sure = is_live.copy()
    is_sure[is_live] = ~(yield from joins.may_have_earlier(live))
    sure, others = rows[is_sure], rows[~is_sure]
    yield from joins.meet(others, sure)

    # What is left hangs on chains: its earlier neighbours were dropped, or are undecided too.
    is_dropped, more = joins.nearest.are_dropped(others), rows[:0]
    undecided = others[~is_dropped]
    for part in np.array_split(undecided, 1 if 4 * len(undecided) < len(live) else 4):
        yield from joins.meet(part, more)
        more = np.concatenate([more, (yield from settle(joins, part))])
    yield from joins.meet(others[is_dropped], more)
    return np.sort(np.concatenate([sure, more]))
