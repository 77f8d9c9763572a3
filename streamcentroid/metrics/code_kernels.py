"""Compiled loops over codes. `codes.py` and `packed.py` say the same in NumPy, to the last bit.

Rows meet the centers a *strip* at a time, whose scores stay in the CPU's cache. A score is the
squared distance between two codes, less the row's squared length.
"""

from typing import Any

import numpy as np

from streamcentroid.metrics.code_limits import LONGEST_HALF, SEGMENT
from streamcentroid.metrics.instructions import TILE_ROWS, tile
from streamcentroid.metrics.jit import inlined, kernel, trailing_zeros
from streamcentroid.metrics.reference_kernels import length
from streamcentroid.metrics.simd import BINS, bins_within, longer_half, lowest, prefetch
from streamcentroid.shards.blocks import Array

STRIP = 4 * TILE_ROWS
AHEAD = 2  # rows, that are fetched from memory meanwhile
SCALE, SQUARE, ERROR = -3, -2, -1  # the last floats of a code


@kernel
def round_rows(x: Array, at: Array, frame: Any, values: Array, sums: Array, work: Any) -> None:
    """`Quantiser._round`."""
    origin, zoom, levels, on_sphere = frame
    reference, point, bits = work
    for i in range(len(at)):
        row, out = x[at[i]], values[i]
        shrink = 1 / length(row, reference) if on_sphere else 1.0
        for j in range(len(row)):
            point[j] = (row[j] * shrink - origin[j]) * zoom
        prefetch(x, at[min(i + AHEAD, len(at) - 1)])
        top, longest = np.int32(0), np.float32(0)
        for j in range(len(row)):  # floats sort as their bits do, and integer maxima vectorise
            top = max(top, np.int32(bits[j] & 0x7FFFFFFF))
        for start in range(0, len(row), SEGMENT):
            longest = max(longest, longer_half(point, start))
        bits[-1] = top
        peak, square, loss = point[-1], np.int32(0), np.int32(0)
        most, half, longest = np.float32(levels), np.float32(LONGEST_HALF), np.sqrt(longest)
        scale, stretch = max(peak / most, longest / half), min(most / peak, half / longest)
        fine = np.float32(2 * levels)
        for j in range(len(row) if 0 < stretch < np.inf else 0):
            exact = point[j] * stretch
            rounded = np.rint(exact)
            value, lost = np.int32(rounded), np.int32(np.int32(abs(exact - rounded) * fine) + 1)
            out[j] = value
            square, loss = np.int32(square + value * value), np.int32(loss + lost * lost)
        sums[i, 0], sums[i, 1], sums[i, 2], sums[i, 3] = peak, scale, square, loss


@kernel
def fill_strip(
    values: Array, floats: Array, at: Array, centers: Any, start: int, end: int, strip: Any
) -> None:
    """Products or scores of the rows `at` with the centers from `start`, a multiple of 64, on."""
    tag, offset, words, terms, _ = centers
    staged, rows, factors, out, least, _ = strip
    for i in range(len(at)):
        row, copy = values[at[i]], staged[i]
        for j in range(len(copy)):
            copy[j] = row[j] + offset
        factors[i] = -2 * floats[at[i], SCALE]
        for j in range(BINS):
            least[i, j] = np.inf
    columns = words.shape[2]
    for block in range(start // columns, (end + columns - 1) // columns):
        for i in range(0, len(at), TILE_ROWS):
            tile(tag, rows, factors, words, terms, out, least, i, block)


@inlined
def _fill_from(values: Array, floats: Array, first: int, centers: Any, strip: Any) -> int:
    """A strip of the rows from `first` on, with every center. Returns how many rows that was."""
    at = strip[5][: len(values) - first]
    fill_strip(values[first:], floats[first:], at, centers, 0 * first, len(centers[4]), strip)
    return len(at)


@kernel
def products(values: Array, floats: Array, centers: Any, strip: Any, table: Array) -> None:
    for first in range(0, len(values), STRIP):
        for i in range(_fill_from(values, floats, first, centers, strip)):
            row, copy = strip[3][i], table[first + i]
            for j in range(len(copy)):
                copy[j] = row[j]


@inlined
def place_of(scores: Array, least: Array, best: float) -> int:
    """The first center whose score is `best`, the least."""
    place, bins = len(scores), bins_within(least, best)
    while bins:
        j = trailing_zeros(bins)
        while scores[np.uint64(j)] != best:
            j += BINS
        place, bins = min(place, j), bins & bins - 1
    return place


@kernel
def nearest(
    values: Array, floats: Array, centers: Any, strip: Any, labels: Array, squares: Array
) -> None:
    for first in range(0, len(values), STRIP):
        for i in range(_fill_from(values, floats, first, centers, strip)):
            best = lowest(strip[4][i])
            labels[first + i] = place_of(strip[3][i], strip[4][i], best)
            squares[first + i] = best + floats[first + i, SQUARE]
