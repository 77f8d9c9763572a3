"""Chooses the filters that pay, from a sample, and gives every row its cells and its short code."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from streamcentroid.algorithms.dedup import short_codes, sizing, tables
from streamcentroid.algorithms.dedup.cells import Cells, Visits
from streamcentroid.algorithms.dedup.rule import Rule
from streamcentroid.algorithms.dedup.short_codes import Coder
from streamcentroid.algorithms.dedup.sketches import CELL_WIDTH, Sketch, sketch_of
from streamcentroid.algorithms.dedup.stores import Ranked, RowStore, Space
from streamcentroid.algorithms.kmeans.lloyd import train
from streamcentroid.passes.protocol import Algorithm, Share, Tasks
from streamcentroid.shards.blocks import Array, slices, tiles
from streamcentroid.shards.chunks import Chunk

TASK_VALUES = 1 << 19
ENOUGH = 50  # candidates in a sample, to tell their share by


@dataclass
class Index:
    """By rank. With neither filter, there is one cell and vectors are compared."""

    cells: int = 0
    homes: Array | None = None
    masks: RowStore | None = None
    codes: RowStore | None = None
    greatest: int = 0  # of the coder
    false_share: float = 0  # of all pairs, those that codes leave as candidates in vain

    @property
    def held(self) -> int:
        return sum(store.held for store in (self.masks, self.codes) if store)

    def homes_of(self, ranks: Array) -> Array:
        return np.zeros(len(ranks), np.uint16) if self.homes is None else self.homes[ranks]

    def visits(self, ranks: Array) -> Visits:
        if self.masks is None:
            return Visits.one_cell(len(ranks))
        return Visits(self.homes_of(ranks), self.masks[ranks])


def _sampled(rows: Ranked, count: int) -> Array:
    size = len(rows.places)
    return np.sort(np.random.default_rng(0).choice(size, min(size, count), replace=False))


def _apart(rule: Rule, x: Array) -> Array:
    """Those of these rows that have no earlier one within R, in a random order."""
    rows = Chunk(np.arange(len(x)), x)
    apart = np.delete(rows.rows, tables.nearest_earlier(rule, rows, rows, True).later)
    return x[np.random.default_rng(0).permutation(apart)]


def _cells(rule: Rule, sketch: Sketch, rows: Ranked, count: int, threads: int) -> Cells:
    width = min(CELL_WIDTH, sketch.widths[-1])
    ranks = _sampled(rows, sizing.SAMPLE_PER_CELL * count)
    parts = tiles(len(ranks), rows.at(ranks[:1]).size, TASK_VALUES)
    points = np.concatenate([sketch.points(rows.at(ranks[part]), width)[0] for part in parts])
    centers = train(points, count, compiled=rule.compiled, threads=threads)
    return Cells(centers.astype(points.dtype), sketch.radius, sketch.longest)


def _false_share(coder: Coder, codes: Array) -> float:
    """Of the pairs of rows that are all apart, those that the codes leave as candidates."""
    for count in (min(len(codes), most) for most in (64, 512, len(codes))):
        ranks, visits = np.arange(count), Visits.one_cell(count)
        residents = short_codes.house(codes[:count], ranks, visits.homes, 1, coder.greatest)
        nobody = np.zeros(len(residents.ranks), bool)
        found = short_codes.visit(ranks, codes[:count], visits, ranks >= 0, residents, nobody, 127)
        if (candidates := len(found.later) + 127 * len(found.crowded)) >= ENOUGH:
            break
    return candidates / max(1, count * (count - 1) / 2)


def _coder(rule: Rule, sketch: Sketch, sample: Array, met: float) -> tuple[Coder | None, float]:
    """The cheapest width, if any beats the metric's own filter, and its false share.

    `met` is the share of pairs that the cells leave.
    """
    best: tuple[Coder | None, float] = None, 0
    least = met * sizing.table_seconds(rule.metric, sample.shape[1])
    radii = sketch.radii(sample)
    for width, points in zip(sketch.widths, sketch.points(sample, *sketch.widths)):
        if (seconds := met * sizing.code_seconds(width)) > least:
            break
        coder = Coder(sketch, points)
        if coder.greatest < 0xF000:
            share = _false_share(coder, coder.encode(points, radii))
            if (seconds := seconds + sizing.CANDIDATE_SECONDS * share) < least:
                best, least = (coder, share), seconds
    return best


def build(rule: Rule, rows: Ranked, pairs: float, space: Space, shows: bool) -> Algorithm[Index]:
    """For a search of so many pairs. `shows` says whether to tell the display."""
    count, width = len(rows.places), rows.at(slice(1)).size
    most = max(64, min(sizing.SAMPLE_ROWS, count // 8, space.room // (40 * width)))
    sample = _apart(rule, rows.at(_sampled(rows, most)))
    sketch, cells, met = sketch_of(rule, sample), None, 1.0
    cell_width = min(CELL_WIDTH, sketch.widths[-1])
    wanted = sizing.cell_count(pairs, count, cell_width, space.room)
    wanted = wanted if rule.compiled else min(wanted, sizing.MOST_PLAIN_CELLS)
    if wanted and sketch.radius < sketch.longest / 2:
        cells = _cells(rule, sketch, rows, wanted, space.threads)
        share = cells.share(sketch.points(sample[:1024], cell_width)[0])
        cells, met = (cells, 2 * share) if share < sizing.USELESS_SHARE else (None, met)
    coder, index = None, Index()
    if rule.compiled:
        coder, index.false_share = _coder(rule, sketch, sample, met)
    del sample

    if coder:
        shape, index.greatest = (count, coder.size), coder.greatest
        index.codes = RowStore(shape, np.dtype("u1"), space.room // 4, space.folder, rule.compiled)
    if cells:
        shape, index.cells, index.homes = (count, cells.words), len(cells), np.empty(count, "u2")
        index.masks = RowStore(shape, np.dtype("u8"), space.room // 4, space.folder, rule.compiled)

    def enter(part: slice) -> int:
        x = rows.at(part)
        for_cells, for_codes = sketch.points(x, cell_width, coder.width if coder else cell_width)
        if coder and index.codes:
            index.codes.write(part.start, coder.encode(for_codes, sketch.radii(x)))
        if cells and index.masks and index.homes is not None:
            index.homes[part], masks = cells.visits(for_cells)
            index.masks.write(part.start, masks)
        return part.stop

    parts = slices(count if cells or coder else 0, max(1, TASK_VALUES // (width + 128)))
    for done in (yield Tasks(partial(enter, part) for part in parts)):
        if shows:
            yield Share("indexing", done / count)
    return index
