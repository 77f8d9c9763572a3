"""The compiled search for the nearest center: codes rule most out, and the reference decides."""

from typing import Any

import numpy as np

from streamcentroid.metrics.code_kernels import AHEAD, ERROR, SQUARE, STRIP, fill_strip, place_of
from streamcentroid.metrics.jit import inlined, kernel, trailing_zeros
from streamcentroid.metrics.reference_kernels import key, lift
from streamcentroid.metrics.simd import BINS, bins_within, lowest, prefetch
from streamcentroid.shards.blocks import Array

FAR = 16  # times the squared margin; under this, rounding tends to part a row from its center


@inlined
def _score_limit(reach: float, error: float, square: float) -> float:
    """The greatest score of a center with this error that may be within a row's `reach`."""
    return (reach + error) * (reach + error) - square


@inlined
def _candidates(
    scores: Array, least: Array, margins: Any, reach: float, own: float, out: Array
) -> int:
    """List the centers that may be within `reach` of a row's code, and count them.

    `margins` has the centers' errors, the worst of them, and the share of each to allow for.
    """
    errors, worst, share = margins
    found, limit = 0, _score_limit(reach, share * worst, own)
    bins = bins_within(least, limit)
    while bins:
        start, bins = trailing_zeros(bins), bins & bins - 1
        for step in range((len(errors) - start + BINS - 1) // BINS):
            j = np.uint64(start + step * BINS)
            if scores[j] <= limit and scores[j] <= _score_limit(reach, share * errors[j], own):
                out[found] = j
                found += 1
    return found


@inlined
def _try_center(i: int, j: int, rows: Any, block: Any, work: Any) -> float:
    """Let row `i`, already lifted, meet center `j`. Returns its distance so far, in units."""
    _, _, labels, keys, _, _ = rows
    y, sizes, numbers, _, unit = block
    exact = key(work[3], y[j], sizes[j], work[0], work[1])
    if exact < keys[i] or (exact == keys[i] and numbers[j] < labels[i]):
        labels[i], keys[i] = numbers[j], exact
    return np.sqrt(keys[i]) / unit


@kernel
def settle_plainly(rows: Any, block: Any, at: Array, enough: float, work: Any) -> None:
    """Let the rows `at` meet a few centers by the reference alone, until a key is low `enough`."""
    x, places, _, keys, met, _ = rows
    y, _, numbers, on_sphere, _ = block
    for place, i in enumerate(at):
        lift(x[places[i]], on_sphere, work)
        prefetch(x, places[at[min(place + AHEAD, len(at) - 1)]])
        for j in range(len(y)):
            if met[i] < numbers[j + 1] and keys[i] >= enough:
                _try_center(i, j, rows, block, work)
                met[i] = numbers[j + 1]


@kernel
def settle(
    values: Array,
    floats: Array,
    centers: Any,
    strip: Any,
    rows: Any,
    block: Any,
    at: Array,
    limits: Any,
    work: Any,
    lists: Any,
) -> None:
    """Let the rows `at` meet a block of centers, `step` at a time, until a key is under `enough`.

    A row with a `crowd` of candidates is marked as drowned. So are all, once most have been.
    With only a `rough_share` of the margin, a key may be to a center that is all but the nearest.
    """
    x, places, _, keys, met, drowned = rows
    y, _, numbers, on_sphere, unit = block
    enough, step, crowd, rough_share = limits
    due, rivals = lists
    for start in range(0, len(y), step):
        end = min(start + step, len(y))
        count = lost = 0
        for i in at:
            due[count] = i
            count += (keys[i] >= enough) & (met[i] < numbers[end]) & ~drowned[i]
        errors, worst = centers[4][start:end], 0.0
        for error in errors:
            worst = max(worst, error)
        for first in range(0, count, STRIP):
            some = due[first : min(first + STRIP, count)]
            if 4 * lost > 3 * first + 2 * STRIP:
                for i in due[first:count]:
                    drowned[i] = True
                break
            fill_strip(values, floats, some, centers, start, end, strip)
            for place, i in enumerate(some):
                scores, least = strip[3][place][start:], strip[4][place]
                own, error, best = floats[i, SQUARE], floats[i, ERROR], lowest(least)
                gap = np.sqrt(keys[i]) / unit
                is_far = min(gap * gap, best + own) > FAR * (error + worst) ** 2
                share = rough_share if is_far else 1.0
                if best <= _score_limit(gap + share * error, share * worst, own):
                    lift(x[places[i]], on_sphere, work)
                    likeliest = place_of(scores, least, best)  # its key rules most others out
                    reach = _try_center(i, start + likeliest, rows, block, work) + share * error
                    found = _candidates(scores, least, (errors, worst, share), reach, own, rivals)
                    if found > 8 + crowd * (end - start):
                        drowned[i], lost = True, lost + 1
                        continue
                    for j in rivals[:found]:
                        limit = _score_limit(reach, share * errors[j], own)
                        if j != likeliest and scores[j] <= limit:
                            reach = _try_center(i, start + j, rows, block, work) + share * error
                met[i] = numbers[end]
