"""Finds, for some rows, the nearest earlier row within R among some others.

Residents are loaded as many at a time as memory allows, and each task has a slice of the visitors
meet them. A task compares short codes if there are any, and then the reference decides between the
candidates. A row that codes leave with a crowd steps down to vectors and the metric's own filter.
In few dimensions, a tree of boxes over the residents does all of that.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamcentroid.algorithms.dedup import short_codes, sizing, tables
from streamcentroid.algorithms.dedup.index import Index, build
from streamcentroid.algorithms.dedup.meter import Meter
from streamcentroid.algorithms.dedup.rule import Nearest, Pairs, Rule
from streamcentroid.algorithms.dedup.short_codes import Candidates
from streamcentroid.algorithms.dedup.stores import Ranked, Space
from streamcentroid.passes.protocol import Algorithm, Tasks
from streamcentroid.shards.blocks import Array, slices, tiles
from streamcentroid.shards.chunks import Chunk

Task = tuple[int, Callable[[], Any]]  # with the pairs that it stands for


class Side(NamedTuple):
    ranks: Array  # rising
    asks: bool  # for earlier rows


class Joins:
    """Over one group's rows, of which the first are `given`."""

    def __init__(
        self, rule: Rule, rows: Ranked, given: int, nearest: Nearest, space: Space, meter: Meter
    ) -> None:
        self.rule, self.given, self.nearest = rule, given, nearest
        self._rows, self._space, self._meter = rows, space, meter
        self._first = rows.at(slice(1))
        self._index: Index | None = None
        self._is_boxed = rule.compiled and sizing.is_flat(rule.metric, self._first.size)

    @property
    def cells(self) -> int:
        return self._index.cells if self._index else 0

    @property
    def largest_block(self) -> int:
        """A tree is built anew for each block, so its blocks are as large as there is room for."""
        roomy = min(sizing.RESIDENTS, self._space.room // 8 // sizing.PER_BLOCK_ROW)
        return max(sizing.largest_block(self.cells), roomy * self._is_boxed)

    def expect(self, start: int, kept: int) -> Algorithm[None]:
        """Build the index, once the work from rank `start` on is seen to be worth it."""
        rule, count, width = self.rule, len(self.nearest), self._first.size
        if self._index or self._is_boxed or not (rule.metric.bits or rule.metric.norm) or not start:
            return
        pairs = sizing.pairs_left(start, kept, self.given, count, rule.is_against)
        if pairs * sizing.table_seconds(rule.metric, width) > sizing.index_seconds(count, width):
            self._index = yield from build(
                rule, self._rows, pairs, self._space, self._meter.is_alone
            )

    def begin(self, start: int, end: int) -> Array:
        """A block's ranks."""
        self._meter.begin(start, end)
        return np.arange(start, end, dtype=self.nearest.ranks.dtype)

    def in_turn(self, rows: Array) -> Array:
        """Decide a few rows by the plain loop, and return those that are kept."""
        if len(rows) < 2:
            return rows
        found = tables.in_turn(self.rule, self._rows.at(rows))
        (dropped,) = (found.ranks >= 0).nonzero()
        self.nearest.lower(Pairs(rows[dropped], rows[found.ranks[dropped]], found.keys[dropped]))
        return np.delete(rows, dropped)

    def meet(self, rows: Array, kept: Array) -> Algorithm[None]:
        """Lower `nearest` for `rows` by these kept rows."""
        if len(rows) and len(kept):
            is_crowded = np.zeros(len(self.nearest), bool)
            yield from self._join(rows, kept, is_crowded, self.nearest.lower, True)
            if len(crowded := rows[is_crowded[rows]]):
                is_crowded[crowded] = False
                yield from self._join(crowded, kept, is_crowded, self.nearest.lower, False)

    def may_have_earlier(self, rows: Array) -> Algorithm[Array]:
        """A mask that has every one of `rows` with an earlier one within R, and few others."""
        has_earlier = np.zeros(len(self.nearest), bool)
        yield from self._join(
            rows, rows, has_earlier, lambda p: has_earlier.put(p.later, True), True
        )
        return has_earlier[rows]

    def _join(
        self,
        rows: Array,
        others: Array,
        is_out: Array,
        take: Callable[[Pairs], None],
        by_codes: bool,
    ) -> Algorithm[None]:
        """Hand pairs to `take`. Rows that are out ask no more, and crowded ones are put out."""
        index, is_self = self._index or Index(), others is rows
        by_codes &= index.codes is not None
        has_cells = sizing.do_cells_pay(index.cells, len(rows), len(others), by_codes)
        index = index if has_cells else replace(index, cells=0, homes=None, masks=None)
        sides = Side(rows, True), Side(others, is_self)
        ways = [sides, sides[::-1]] if has_cells and not is_self else [sides]
        make, shares = self._by_codes if by_codes else self._by_vectors, []
        make = self._by_boxes if self._is_boxed else make

        def tasks() -> Iterator[Callable[[], Any]]:
            for visitors, residents in ways:
                for pairs, task in make(index, visitors, residents, is_out):
                    shares.append(pairs * (1 if is_self else 2 / len(ways)))
                    yield task

        def checks(found: Iterator[Candidates]) -> Iterator[Callable[[], Pairs]]:
            for candidates in found:
                is_out[candidates.crowded] = True
                yield partial(self._check, candidates)

        travel = len(rows) * len(others) > sizing.TASK_PAIRS and not self._is_boxed
        found = yield Tasks(tasks(), travel)
        for number, pairs in enumerate((yield Tasks(checks(found))) if by_codes else found):
            take(pairs)
            yield self._meter.advanced(shares[number])

    def _sizes(self, resident_bytes: int, visitor_bytes: int) -> tuple[int, int]:
        """How many residents to load, and the most visitors in a task."""
        space, held = self._space, self._index.held if self._index else 0
        held += sizing.PER_BLOCK_ROW * min(len(self.nearest), self.largest_block)
        room = max(0, space.room - held - space.threads * sizing.THREAD_BYTES // 2)
        most = sizing.TRAVELLING_RESIDENTS if space.in_flight else sizing.RESIDENTS
        # The last load is still in use while the next is read and laid out.
        residents = room // (4 + space.in_flight) // resident_bytes
        visitors = room // 4 // max(2 * space.threads + 1, space.in_flight) // visitor_bytes
        return min(most, max(256, residents)), max(64, visitors)

    def _by_boxes(
        self, index: Index, visitors: Side, residents: Side, is_out: Array
    ) -> Iterator[Task]:
        from streamcentroid.algorithms.dedup.boxed import BoxedRows

        load, step = self._sizes(32 * self._first.size + 48, 32 * self._first.size + 64)
        for ranks in np.array_split(residents.ranks, -(-len(residents.ranks) // load)):
            search = BoxedRows(self.rule, Chunk(ranks, self._rows.at(ranks))).nearest_earlier
            for part in slices(len(visitors.ranks), min(step, 4 * sizing.VISITORS)):
                some = visitors.ranks[part]
                pairs, some = len(some) * len(ranks), some[(some > ranks[0]) & ~is_out[some]]
                yield pairs, partial(search, Chunk(some, self._rows.at(some)), residents.asks)

    def _by_codes(
        self, index: Index, visitors: Side, residents: Side, is_out: Array
    ) -> Iterator[Task]:
        assert index.codes
        size, greatest = index.codes.row_bytes, index.greatest
        load, step = self._sizes(size + 24, 2 * size + index.cells // 8 + 32)
        listed = 2 + index.false_share * min(load, len(residents.ranks))  # for each visitor
        fit = max(256, min(int(short_codes.MOST_PAIRS / 4 / listed), len(visitors.ranks) // 4))
        step = min(step, sizing.VISITORS, fit)
        crowd = sizing.SUSPECT if visitors.asks and residents.asks else sizing.CROWD
        for ranks in np.array_split(residents.ranks, -(-len(residents.ranks) // load)):
            homes, cells = index.homes_of(ranks), index.cells or 1
            housed = short_codes.house(index.codes[ranks], ranks, homes, cells, greatest)
            they_ask = (housed.ranks >= 0) & residents.asks
            for some in (visitors.ranks[part] for part in slices(len(visitors.ranks), step)):
                if residents.asks:
                    they_ask = they_ask & ~is_out[housed.ranks]
                own = some, index.codes[some], index.visits(some), ~is_out[some] & visitors.asks
                yield (
                    len(some) * len(ranks),
                    partial(short_codes.visit, *own, housed, they_ask, crowd),
                )

    def _check(self, candidates: Candidates) -> Pairs:
        """The candidates that the reference puts within R."""
        order = candidates.later.argsort()
        later, earlier = candidates.later[order], candidates.earlier[order]
        keys = np.empty(len(order))
        reference = self.rule.metric.filter(self._first, self.rule.compiled).pairs_at
        for tile in tiles(len(keys), self._first.size, 1 << 19):
            (down, rows), (across, columns) = (
                np.unique(each[tile], return_inverse=True) for each in (later, earlier)
            )
            keys[tile] = reference(self._rows.at(down), rows, self._rows.at(across), columns)
        is_near = keys <= self.rule.limit
        return Pairs(later[is_near], earlier[is_near], keys[is_near])

    def _by_vectors(
        self, index: Index, visitors: Side, residents: Side, is_out: Array
    ) -> Iterator[Task]:
        size, any_will_do = self._first.nbytes, visitors.asks and residents.asks
        load, step = self._sizes(size + 32, 2 * size + index.cells // 4 + 64)
        load = min(load, sizing.TASK_PAIRS // 1024 * (index.cells or 1))
        # Each cell in a task has a fixed cost, so the rows of one cell go together.
        going, staying = (
            side.ranks[index.homes_of(side.ranks).argsort(kind="stable")]
            for side in (visitors, residents)
        )
        for ranks in np.array_split(staying, -(-len(staying) // load)):
            x, homes = self._rows.at(ranks), index.homes_of(ranks)
            most = min(step, max(256, sizing.TASK_PAIRS * (1 + index.cells // 16) // len(ranks)))
            for some in (going[part] for part in slices(len(going), most)):
                pairs = len(some) * len(ranks)
                if not index.cells:
                    some = some[(some > ranks[0]) & ~is_out[some]]
                own = tables.Party(some, self._rows.at(some), ~is_out[some] & visitors.asks)
                theirs = tables.Party(ranks, x, ~is_out[ranks] & residents.asks)
                meeting = self.rule, own, index.visits(some), theirs, homes, any_will_do
                yield pairs, partial(tables.visit, *meeting)
