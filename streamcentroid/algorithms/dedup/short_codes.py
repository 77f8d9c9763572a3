"""The second filter: sketches rounded to bytes, whose distances are sums of 16-bit integers.

Each code has an *allowance*, such that rows within R have |x̂ - ŷ|² <= a(x) + a(y). With its *term*
t(x) = floor((|x̂|² - a(x)) / 2), such a pair's t(x) + t(y) - x̂·ŷ is at most 0, and at least -1 less
the greatest allowance. That is tested modulo 2¹⁶, so a sum that wraps can only add a candidate.
"""

import math
from typing import NamedTuple

import numpy as np

from streamcentroid.algorithms.dedup.cells import Visits
from streamcentroid.algorithms.dedup.sizing import LANES, LEVELS
from streamcentroid.algorithms.dedup.sketches import Sketch
from streamcentroid.shards.blocks import Array, ranges

SPAN = 362  # steps between two codes, past which a sum wraps
MOST_PAIRS = 1 << 18  # that one task lists


class Coder:
    """A code is a line of bytes: each value plus `LEVELS`, and then the term."""

    def __init__(self, sketch: Sketch, sample: Array) -> None:
        """`sample` has points of the width to use."""
        self.width = width = sample.shape[1]
        self.size = width + width % 2 + 2
        if sketch.are_whole:
            self._scale, self._turn, worst = 2.0, None, 0.0
        else:
            some = sample[:512]
            squares = np.vecdot(some, some)
            farthest = math.sqrt(max(0, (squares[:, None] + squares - 2 * some @ some.T).max()))
            far = max(1.08 * farthest, 1.2 * sketch.radius, 0.01)
            self._scale = min(SPAN, LEVELS * math.sqrt(width)) / far
            # A random rotation gives all coordinates one size, so that few are clipped.
            turn = np.linalg.qr(np.random.default_rng(0).standard_normal((width, width)))[0]
            self._turn, worst = (turn * self._scale).astype(np.float32), math.sqrt(width) / 2
        self.greatest = int(self._allowances(sketch.radius, worst)) + 2

    def _allowances(self, radii: Array | float, errors: Array | float) -> Array:
        """(r + e + f)² is at most 2 (r/2 + e)² + 2 (r/2 + f)²."""
        return 2.001 * np.square(radii * self._scale / 2 + errors)

    def encode(self, points: Array, radii: Array) -> Array:
        exact = points * self._scale if self._turn is None else points @ self._turn
        np.clip(exact, -LEVELS, LEVELS, out=exact)
        values = np.rint(exact)
        exact -= values
        allowances = self._allowances(radii, np.sqrt(np.vecdot(exact, exact)))
        terms = np.floor((np.vecdot(values, values) - allowances) / 2).astype(np.int64)
        codes = np.full((len(points), self.size), LEVELS, np.uint8)
        codes[:, : self.width] = values + LEVELS
        codes.view(np.uint16)[:, -1] = terms & 0xFFFF
        return codes


class Residents(NamedTuple):
    """Codes by cell and then by rank, in blocks of `LANES` that lie in one cell each."""

    words: Array
    ranks: Array  # -1 where a block is not full
    starts: Array  # each cell's first block, and then the end
    greatest: int


def house(codes: Array, ranks: Array, homes: Array, cells: int, greatest: int) -> Residents:
    from streamcentroid.algorithms.dedup import kernels

    sizes, places = np.bincount(homes, minlength=cells), np.empty(len(ranks), np.int64)
    starts = np.r_[0, np.cumsum(-(-sizes // LANES))]
    places[homes.argsort(kind="stable")] = ranges(starts[:-1] * LANES, sizes)
    placed = np.full(starts[-1] * LANES, -1)
    placed[places] = ranks
    size = starts[-1] * codes.shape[1] // 2 * LANES
    room = np.zeros(size + LANES, np.uint16)  # so as to start on a cache line
    twos = room[-room.ctypes.data % 64 // 2 :][:size].reshape(starts[-1], -1, LANES)
    kernels.pack(codes, codes.view(np.uint16), places, twos)
    return Residents(twos.view(np.int32), placed, starts, greatest)


class Candidates(NamedTuple):
    later: Array
    earlier: Array
    crowded: Array  # rows with too many candidates to list


def visit(
    ranks: Array,
    codes: Array,
    visits: Visits,
    ask: Array,
    residents: Residents,
    they_ask: Array,
    crowd: int,
) -> Candidates:
    """Pairs of a visitor and a resident, in which the later row asks and may be within R."""
    from streamcentroid.algorithms.dedup import kernels

    words = codes.view(np.uint16).astype(np.uint32)
    words[:, -1] = (words[:, -1] + residents.greatest) & 0xFFFF
    words *= 0x10001  # which is then broadcast to all lanes by a load alone
    rooms = [each * np.int16(crowd) for each in (ask, they_ask)]
    open_lanes = np.packbits(they_ask, bitorder="little").view("<u4")
    pairs, lists = np.empty((2, MOST_PAIRS), np.int64), np.empty((65, len(ranks) + 16), np.int32)
    visitors = words.view(np.int32), ranks.astype(np.int64), *visits, rooms[0]
    work = lists, np.empty(64, np.int64), np.empty(kernels.ROWS, np.uint32)
    found = kernels.visit(visitors, (*residents, rooms[1], open_lanes), work, pairs)
    crowded = np.concatenate([ranks[rooms[0] < 0], residents.ranks[rooms[1] < 0]])
    is_listed = ~np.isin(pairs[0, :found], crowded)
    return Candidates(pairs[0, :found][is_listed], pairs[1, :found][is_listed], crowded)
