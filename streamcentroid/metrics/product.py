"""Squared distances as a matrix product: |x - c|² = |x|² - 2 x·c + |c|².

With u the unit roundoff and d the dimension, rounding the inputs, the two norms and the product
errs by at most g (|x|² + |c|²), where g = (3d + 24) u. As |c|² <= 2|x|² + 2|x - c|², that is at
most 3g |x|² + 2g |x - c|²: a margin for each row plus a relative one, however far out c lies.
Centring keeps |x|² near the size of the distances, and scaling keeps it within float32.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamcentroid.metrics.base import DistanceFilter, Estimates, Metric
from streamcentroid.metrics.frame import frame_of
from streamcentroid.shards.blocks import Array, tiles

SAFE_SQUARE = 1e30
UNDERFLOW = 1e-30  # more than all that products of tiny values can lose


@dataclass
class _Block:
    raw: Array
    points: Array
    squares: Array
    safe: bool

    @cached_property
    def across(self) -> Array:
        """The points times -2, one to a column. Moving them pays if they are many or short."""
        count, width = self.points.shape
        is_moved = width < 16 or count > max(256, width)
        return np.multiply(self.points.T, -2, order="C" if is_moved else "F")


def can_normalise(squares: Array) -> bool:
    """Whether float32 rows with these squared lengths can be scaled within the usual error."""
    return bool(1e-20 < squares.min() <= squares.max() < SAFE_SQUARE)


def _squares(points: Array) -> Array:
    if points.shape[1] < 16:  # a call for each short row is slow
        return np.square(points) @ np.ones(points.shape[1], points.dtype)
    return np.vecdot(points, points)


def _product(points: Array, centers: _Block) -> Array:
    # Minima over a few centers are fastest down the columns, and the product is not.
    few = len(centers.raw) < 16 or (len(centers.raw) <= 128 and points.shape[1] < 64)
    return (centers.across.T @ points.T).T if few else points @ centers.across


class ProductFilter(DistanceFilter):
    def __init__(self, metric: Metric, sample: Array, roughly: Callable[[Array], Array]) -> None:
        super().__init__(metric)
        self._roughly = roughly
        self._origin, spread, self._reach, unit = frame_of(metric, sample, 16)
        self._scale = 1 / unit
        self._as_is = unit == 1 and self._origin @ self._origin <= 4 * spread
        if unit == 1:  # float32 rows then move in float32, with the same one rounding
            self._origin = self._origin.astype(metric.points(sample[:1]).dtype)
        self._use(np.float32)

    def _use(self, dtype: type[np.floating]) -> None:
        self._dtype = dtype
        self._error = (3 * len(self._origin) + 24) * float(np.finfo(dtype).eps) / 2

    def finer(self, key: float) -> "ProductFilter":
        is_drowned = 0 < key < 30 * self._error * self._reach
        return (self.more_precise() if is_drowned else None) or self

    def far_cluster(self, x: Array) -> Array | None:
        """A good part of `x` that lies far closer together than to the origin, if there is one."""
        points = self.metric.lift(x)
        for point in points[:3]:
            far = np.square(point - self._origin).sum()
            is_near = np.square(points - point).sum(axis=1) < far / 256
            if 4 * is_near.sum() > len(x):
                return x[is_near]
        return None

    def around(self, x: Array) -> DistanceFilter | None:
        if (cluster := self.far_cluster(x)) is None:
            return None
        moved = type(self)(self.metric, cluster, self._roughly)
        return moved if self._dtype is np.float32 else moved.more_precise()

    def more_precise(self) -> "ProductFilter | None":
        if self._dtype is np.float64:
            return None
        distance_filter = copy.copy(self)
        distance_filter._as_is, distance_filter._origin = False, self._origin.astype(float)
        distance_filter._use(np.float64)
        return distance_filter

    def _points(self, x: Array) -> tuple[Array, Array, bool]:
        with np.errstate(over="ignore", invalid="ignore"):
            if self._as_is:
                points = np.ascontiguousarray(self._roughly(x))
            else:
                points = np.empty((len(x), len(self._origin)), self._dtype)
                for tile in tiles(*points.shape):
                    lifted = self.metric.points(x[tile])
                    if self._scale == 1:
                        np.subtract(lifted, self._origin, out=points[tile])
                    else:
                        np.multiply(lifted - self._origin, self._scale, out=points[tile])
            squares = _squares(points)
        return points, squares, bool(squares.max() < SAFE_SQUARE and self._error < 0.1)

    def prepare(self, centers: Array) -> _Block:
        return _Block(centers, *self._points(centers))

    def _estimates(self, table: Array, squares: Array | float) -> Estimates:
        margin = 3 * self._error * squares + UNDERFLOW
        return Estimates(table, squares, margin, 2 * self._error, self._scale**-2)

    def estimate(self, x: Array, centers: _Block) -> Estimates:
        points, squares, safe = self._points(x)
        if not (safe and centers.safe):
            return super().estimate(x, centers.raw)
        table = _product(points, centers)
        table += centers.squares
        return self._estimates(table, squares.astype(np.float64))

    def estimate_from(self, x: Array, prepared: _Block, index: int) -> Estimates:
        if not prepared.safe:
            return super().estimate(x[index : index + 1], x)
        point = prepared.points[index]
        table = point @ prepared.across if len(point) < 16 else prepared.points @ (point * -2)
        table += prepared.squares
        return self._estimates(table[None], float(prepared.squares[index]))


class CosineFilter(ProductFilter):
    """Spares the rows their scaling: |x/|x| - c|² = (2|x| - 2 x·c) / |x| for a unit vector c."""

    def estimate(self, x: Array, centers: _Block) -> Estimates:
        if not self._as_is or x.dtype != np.float32:
            return super().estimate(x, centers)
        points = np.ascontiguousarray(x)
        with np.errstate(over="ignore"):
            squares = _squares(points)
        if not (centers.safe and can_normalise(squares)):
            return super().estimate(x, centers)
        lengths = np.sqrt(squares, dtype=np.float64)
        margin = 3 * self._error * lengths
        return Estimates(_product(points, centers), 2 * lengths, margin, self._error, 1 / lengths)
