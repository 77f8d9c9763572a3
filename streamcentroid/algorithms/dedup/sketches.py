"""Short stand-ins for rows: points that are near whenever the rows are within R.

Cells and short codes are both made from these points, so neither needs to know the metric.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from streamcentroid.algorithms.dedup.rule import Rule
from streamcentroid.metrics.base import ABSOLUTES, FEW_DIMENSIONS, MAXIMUM, SQUARES
from streamcentroid.metrics.catalog import Cosine, Tanimoto
from streamcentroid.shards.blocks import Array

WIDEST = 384  # coordinates
CELL_WIDTH = 128  # of them, in which cells are made
LONGEST = 2  # of a projected point, where 99% of the rows have 1 at most
WIDTHS = 16, 32, 48, 64, 80, 96, 128, 160, 192, 256, WIDEST


class Sketch(ABC):
    """Rows within R have points with |p - q|² <= (radius(p)² + radius(q)²) / 2."""

    widths: list[int]  # that points may have
    radius: float  # the most for any row
    longest: float  # of a point of the least of `CELL_WIDTH` and the greatest width
    are_whole: bool  # whether coordinates are small whole numbers

    @abstractmethod
    def points(self, x: Array, *widths: int) -> list[Array]:
        """The rows' points in each of these widths."""

    def radii(self, x: Array) -> Array:
        return np.full(len(x), self.radius)


class Projection(Sketch):
    """The leading principal components, within which no distance is greater than it is in all."""

    are_whole, longest = False, LONGEST * 1.01

    def __init__(self, rule: Rule, sample: Array) -> None:
        self._metric = metric = rule.metric
        lifted = self._lift(sample)
        width = lifted.shape[1]
        self._origin = np.median(lifted[:: -(-len(lifted) // 256)] / 2, axis=0) * 2
        spreads = np.sort(
            [np.linalg.norm(row - self._origin.astype(float)) for row in lifted[:1024]]
        )
        self._unit = max(float(spreads[len(spreads) * 99 // 100]), 1e-150)
        self._dtype = np.dtype(np.float64 if width <= FEW_DIMENSIONS else np.float32)
        if not 1e-20 < self._unit < 1e20:
            self._origin = self._origin.astype(float)
        self._basis = _principal_axes(self._centred(lifted), min(width, WIDEST))
        self.widths = sorted({min(each, width) for each in WIDTHS})

        keys = {SQUARES: math.sqrt(rule.limit), ABSOLUTES: rule.limit}
        radius = rule.limit * math.sqrt(width) if metric.norm == MAXIMUM else keys[metric.norm or 0]
        # Each point is off by the rounding of its length, its products and, later, their rotation.
        rough = 2.0 ** (-23 if np.float32 in (self._dtype, self._origin.dtype) else -52)
        lost = rough * (width + 16) * math.sqrt(self.widths[-1]) * LONGEST
        lost += (rough * (width + 8) * metric.on_sphere + math.sqrt(width) * 1e-161) / self._unit
        self.radius = min(radius / self._unit * (1 + 1e-4) + 2 * lost, 4 * LONGEST)

    def _lift(self, x: Array) -> Array:
        is_rough = x.shape[1] > FEW_DIMENSIONS and np.can_cast(x.dtype, np.float32)
        if is_rough and isinstance(self._metric, Cosine):
            return self._metric.lift_roughly(x)
        return self._metric.points(x)

    def _centred(self, lifted: Array) -> Array:
        """Outliers are drawn in to a ball, which also makes no distance greater."""
        with np.errstate(over="ignore"):
            centred = lifted - self._origin
            centred *= 1 / self._unit
        centred = np.clip(centred, -LONGEST, LONGEST, out=centred).astype(self._dtype, copy=False)
        lengths = np.sqrt(np.vecdot(centred, centred))
        (far,) = (lengths > LONGEST).nonzero()
        centred[far] *= LONGEST / lengths[far, None]
        return centred

    def points(self, x: Array, *widths: int) -> list[Array]:
        with np.errstate(over="ignore"):
            points = self._centred(self._lift(x)) @ self._basis[:, : max(widths)]
        return [points[:, :width] for width in widths]


def _principal_axes(x: Array, count: int) -> Array:
    """As columns, the main one first. Wide rows are first brought into a subspace that has them."""
    if count == x.shape[1]:
        return np.linalg.eigh((x.T @ x).astype(float))[1][:, ::-1].astype(x.dtype)
    guess = x.T @ np.random.default_rng(0).standard_normal((len(x), count), x.dtype)
    subspace = np.linalg.qr((x.T @ (x @ guess)).astype(float))[0]
    within = _principal_axes((x @ subspace.astype(x.dtype)).astype(float), count)
    return (subspace @ within).astype(x.dtype)


class Fold(Sketch):
    """Bits folded by exclusive or, after which rows differ in no more places than before.

    A Tanimoto distance within R means that at most R (a + b) / (2 - R) bits differ, where the rows
    have a and b bits set.
    """

    are_whole, longest = True, math.sqrt(CELL_WIDTH)

    def __init__(self, rule: Rule, sample: Array) -> None:
        bits, is_ratio = 8 * sample.shape[1], isinstance(rule.metric, Tanimoto)
        self.widths = sorted({min(each, bits) for each in WIDTHS})
        limit = min(rule.limit + 1e-9, 1 if is_ratio else bits)
        self._per_bit = 2 * limit / (2 - limit) if is_ratio else 0
        self.radius = math.sqrt(self._per_bit * bits or limit)

    def radii(self, x: Array) -> Array:
        if not self._per_bit:
            return super().radii(x)
        return np.sqrt(self._per_bit * np.bitwise_count(x).sum(axis=1))

    def points(self, x: Array, *widths: int) -> list[Array]:
        return [np.unpackbits(_folded(x, w // 8), axis=1).astype(np.float32) for w in widths]


def _folded(x: Array, size: int) -> Array:
    folded = np.zeros((len(x), size), np.uint8)
    for start in range(0, x.shape[1], size):
        part = x[:, start : start + size]
        folded[:, : part.shape[1]] ^= part
    return folded


def sketch_of(rule: Rule, sample: Array) -> Sketch:
    return (Fold if rule.metric.bits else Projection)(rule, sample)
