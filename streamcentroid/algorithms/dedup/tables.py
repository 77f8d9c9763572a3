"""The search among rows in memory, by the metric's own filter. It serves any metric and data."""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamcentroid.algorithms.dedup.cells import Visits
from streamcentroid.algorithms.dedup.rule import Nearest, Pairs, Rule
from streamcentroid.metrics.base import DistanceFilter, Estimates
from streamcentroid.metrics.search import TILE, Block, least
from streamcentroid.shards.blocks import Array, gather, slices, tiles
from streamcentroid.shards.chunks import Chunk, positions_by_value

BLOCK = 1024  # earlier rows in one table
TINY = 1 << 14  # values, under which a filter costs more than it saves
CROWD = 8  # candidates a row, past which a more precise filter pays


def _filter(rule: Rule, x: Array, others: int) -> DistanceFilter:
    if x.size * others < TINY:
        return DistanceFilter(rule.metric)
    return rule.metric.filter(x, rule.compiled).finer(rule.limit)


def _limits(estimates: Estimates, keys: Array) -> Array:
    with np.errstate(over="ignore"):
        return estimates.limit(keys)


def in_turn(rule: Rule, x: Array) -> Nearest:
    """The rule itself, a row at a time. The reference is taken only from rows that are kept."""
    nearest, chosen = Nearest.none(len(x)), _filter(rule, x, len(x))
    estimates = chosen.estimate(x, chosen.prepare(x))
    may_be_near = estimates.table <= _limits(estimates, np.full(len(x), rule.limit))[:, None]
    may_be_near &= np.tri(len(x), k=-1, dtype=bool)
    for row in np.flatnonzero(may_be_near.any(axis=0)).tolist():
        if nearest.ranks[row] < 0:
            (later,) = may_be_near[:, row].nonzero()
            if estimates.exact:
                keys = estimates.table[later, row]
            else:
                keys = chosen.pairs_at(x, later, x, np.full(len(later), row))
            is_nearer = (keys <= rule.limit) & (keys < nearest.keys[later])
            nearest.ranks[later[is_nearer]], nearest.keys[later[is_nearer]] = row, keys[is_nearer]
    return nearest


def nearest_earlier(rule: Rule, rows: Chunk, others: Chunk, any_will_do: bool) -> Pairs:
    """For each of `rows`, the nearest of `others` that is earlier and within R.

    Both are chunks whose `rows` are ranks. Those of `others` rise.
    """
    if not len(rows) or not len(others):
        return Pairs.join([])
    chosen, found = _filter(rule, others.x, len(rows)), []
    bounds, is_open = np.full(len(rows), rule.limit), np.ones(len(rows), bool)
    for across in slices(len(others), BLOCK):
        (due,) = (is_open & (rows.rows > others.rows[across.start])).nonzero()
        if not len(due):
            break
        block = Block(chosen, others.x[across], across.start)
        ranks = others.rows[block.numbers[:-1]]
        for at in (due[tile] for tile in tiles(len(due), max(rows.x.shape[1], len(ranks)), TILE)):
            block, (down, over, keys) = _within(block, ranks, rows[at], bounds[at])
            np.minimum.at(bounds, at[down], keys)
            is_open[at[down]] = not any_will_do
            found.append(Pairs(at[down], ranks[over], keys))
        best = Pairs.join(found)
        found = [Pairs(*(each[best.keys == bounds[best.later]] for each in best))]
    best = Pairs.join(found)
    places, firsts = np.unique(best.later, return_index=True)
    return Pairs(rows.rows[places], best.earlier[firsts], best.keys[firsts])


def _within(block: Block, ranks: Array, rows: Chunk, bounds: Array) -> tuple[Block, Pairs]:
    """Pairs of positions that include each row's nearest, and the block to go on with."""
    estimates = block.filter.estimate(rows.x, block.prepared)
    table = estimates.table
    if rows.rows.min() <= ranks[-1]:
        np.copyto(table, np.inf, where=rows.rows[:, None] <= ranks)
    best = least(table)
    limits = _limits(estimates, np.minimum(bounds, estimates.upper(best)))
    (down,) = ((best <= limits) & (best < np.inf)).nonzero()
    if estimates.exact:
        return block, Pairs(down, table[down].argmin(axis=1), best[down])
    are_rivals = table[down] <= np.minimum(limits[down, None], np.finfo(float).max)
    is_crowded = np.count_nonzero(are_rivals) > CROWD * len(rows)
    if is_crowded and (closer := block.filter.more_precise()):
        return _within(block.under(closer), ranks, rows, bounds)
    place, over = np.divmod(np.flatnonzero(are_rivals), len(ranks))
    down = down[place]
    keys = block.filter.pairs_at(rows.x, down, block.vectors, over)
    is_near = keys <= bounds[down]
    return block, Pairs(down[is_near], over[is_near], keys[is_near])


class Party(NamedTuple):
    """Rows on one side of a search, and which of them look for an earlier row."""

    ranks: Array
    x: Array
    ask: Array

    def at(self, places: Array) -> Chunk:
        return Chunk(self.ranks[places], gather(self.x, places))


def visit(
    rule: Rule, visitors: Party, visits: Visits, residents: Party, homes: Array, any_will_do: bool
) -> Pairs:
    """Visitors meet the residents, whose ranks rise, of the cells that they visit."""
    found, order = [], visitors.ranks.argsort()
    visits = Visits(visits.homes[order], visits.masks[order])
    meet = partial(nearest_earlier, rule, any_will_do=any_will_do)
    visited = np.bitwise_or.reduce(visits.masks)
    for cell, members in positions_by_value(homes).items():
        word, bit = cell // 64, np.uint64(1 << cell % 64)
        if visited[word] & bit:
            (come,) = (visits.masks[:, word] & bit).nonzero()
            if len(asking := order[come][visitors.ask[order[come]]]):
                found.append(meet(visitors.at(asking), residents.at(members)))
            # Those at home are met when it is the residents' turn to visit.
            guests = order[come[visits.homes[come] != cell]]
            if len(guests) and len(asking := members[residents.ask[members]]):
                found.append(meet(residents.at(asking), visitors.at(guests)))
    return Pairs.join(found)
