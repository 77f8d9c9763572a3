"""The search in few dimensions: a tree of boxes, each of which knows its earliest row.

The leaves are those of a k-d tree (Bentley, 1975). They do not overlap, as runs of a Morton order
do, so a search of a ball opens several times fewer.
"""

from itertools import pairwise

import numpy as np

from streamcentroid.algorithms.dedup.rule import Pairs, Rule
from streamcentroid.metrics.base import frozen
from streamcentroid.metrics.box_kernels import FAN, LAST, Tree, box_key, point_key
from streamcentroid.metrics.boxes import Boxes, key_bits
from streamcentroid.metrics.jit import kernel, trailing_zeros
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunks import Chunk

SAMPLE = 16  # points of a box, by which its longest side is found


def _leaves(points: Array) -> Array:
    """Positions, `FAN` to a line, of which some are repeated. Each box is halved at its median."""
    levels, low_bits = ((len(points) - 1) // FAN).bit_length(), (1 << len(points).bit_length()) - 1
    entries = np.arange(-(-len(points) >> levels) << levels) % len(points)
    for level in range(levels):
        boxes = entries.reshape(1 << level, -1)
        _mark_longest_sides(points, boxes, low_bits)
        boxes.partition(boxes.shape[1] // 2)
    return (entries & low_bits).reshape(1 << levels, -1).take(range(FAN), axis=1, mode="clip")


def _grouped(values: Array, filler: float) -> Array:
    """A value or a line for each node, as the slots of the nodes above."""
    rest = np.full((-len(values) % FAN, *values.shape[1:]), filler)
    return np.concatenate([values, rest]).reshape(-1, FAN, *values.shape[1:]).swapaxes(1, -1)


class BoxedRows:
    """Takes chunks whose `rows` are ranks."""

    def __init__(self, rule: Rule, rows: Chunk) -> None:
        points = frozen(rule.metric.lift(rows.x))
        order = _leaves(points)
        leaves = np.stack([column[order] for column in points.T], axis=1)
        lows, highs, earliest = [leaves], [leaves], [rows.rows[order].astype(np.int64)]
        while len(lows) == 1 or len(lows[-1]) > 1:
            lows.append(_grouped(lows[-1].min(axis=2), np.inf))
            highs.append(_grouped(highs[-1].max(axis=2), -np.inf))
            earliest.append(_grouped(earliest[-1].min(axis=1), LAST))
        ends = np.cumsum([len(level) for level in lows[:-1]])
        children = np.concatenate([np.arange(*span, FAN) for span in pairwise([0, *ends])])
        low, high = (np.concatenate(each[1:]).copy() for each in (lows, highs))
        norm, axes = (0,) * (rule.metric.norm or 0), (0,) * points.shape[1]
        self._tree = Tree(norm, axes, leaves, low, high, children)
        self._rule, self._earliest = rule, np.concatenate(earliest)

    def nearest_earlier(self, rows: Chunk, any_will_do: bool) -> Pairs:
        """For each of `rows`, the nearest of ours that is earlier and within R."""
        if len(rows) > FAN:  # neighbours take the same way down, which is then in the cache
            rows = rows[Boxes(self._rule.metric, rows.x).order[: len(rows)]]
        earlier, keys = np.empty(len(rows), np.int64), np.empty(len(rows))
        asking = frozen(self._rule.metric.lift(rows.x)), rows.rows.astype(np.int64)
        goal, work = (key_bits(self._rule.limit), any_will_do), np.empty((3, 16 * FAN), np.int64)
        _search(self._tree, self._earliest, *asking, goal, (earlier, keys.view(np.int64)), work)
        (near,) = (earlier < LAST).nonzero()
        return Pairs(rows.rows[near], earlier[near], keys[near])


@kernel
def _mark_longest_sides(points: Array, boxes: Array, low_bits: int) -> None:
    """Put, above the position in each entry's low bits, its place along its box's longest side."""
    for box in boxes:
        axis, longest, middle = 0, -1.0, 0.0
        for j in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for i in range(0, len(box), len(box) // SAMPLE):
                value = points[box[i] & low_bits, j]
                low, high = min(low, value), max(high, value)
            if high - low > longest:
                axis, longest, middle = j, high - low, value
        for i in range(len(box)):
            at = box[i] & low_bits
            bits = np.float64(points[at, axis] - middle).view(np.int64)
            box[i] = (bits ^ bits >> 63 & LAST) & ~low_bits | at  # which sorts as the floats do


@kernel
def _search(
    tree: Tree,
    earliest: Array,
    x: Array,
    ranks: Array,
    goal: tuple[int, bool],
    found: tuple[Array, Array],
    work: Array,
) -> None:
    """Depth first, through the slots that may hold a better pair of key and rank than the best."""
    leaves, fan = len(tree.points), tree.points.shape[2]
    keys, nodes, bounds, (limit, any_will_do) = work[0], work[1], work[2], goal
    for row in range(len(x)):
        point, own, depth, least, best = x[row], ranks[row], 1, limit, LAST
        nodes[0], bounds[0] = len(earliest) - 1, 0
        while depth and not (any_will_do and best < LAST):
            depth -= 1
            node, mask = nodes[depth], 0
            if bounds[depth] > least:
                continue
            if node < leaves:
                for slot in range(fan):
                    keys[slot] = point_key(tree, node, slot, point)
            else:
                for slot in range(fan):
                    keys[slot] = box_key(tree, node - leaves, slot, point)
            for slot in range(fan):
                mask |= int(keys[slot] <= least) << slot
            bottom = depth
            while mask:
                slot, mask = trailing_zeros(mask), mask & mask - 1
                key, rank = keys[slot], earliest[node, slot]
                if rank >= own or (key, rank) >= (least, best):
                    continue
                if node < leaves:
                    least, best = key, rank
                    continue
                # The nearest child so far stays on top, and the first of equals.
                place = depth - (depth > bottom and bounds[depth - 1] <= key)
                nodes[depth], bounds[depth] = nodes[place], bounds[place]
                nodes[place], bounds[place] = tree.first_child[node - leaves] + slot, key
                depth += 1
        found[0][row], found[1][row] = best, least
