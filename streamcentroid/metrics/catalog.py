"""The metrics, each with its one reference distance."""

import platform
from collections.abc import Callable
from typing import Any

import numpy as np

from streamcentroid.errors import InputError, UsageError
from streamcentroid.metrics.base import (
    ABSOLUTES,
    FEW_DIMENSIONS,
    MAXIMUM,
    SQUARES,
    DistanceFilter,
    Metric,
    summing_order,
)
from streamcentroid.metrics.code_filter import CodeFilter
from streamcentroid.metrics.compiled import BitFilter, NormFilter
from streamcentroid.metrics.packed import best_instruction
from streamcentroid.metrics.product import CosineFilter, ProductFilter, can_normalise
from streamcentroid.shards.blocks import Array, tiles, widen
from streamcentroid.shards.chunk_reader import SMALLEST
from streamcentroid.shards.vectors import Fault, Layout

EARTH_KM = 6371.0088
SAVED_PER_PAIR, SAVED_PER_BYTE = 6e-9, 5e-11  # seconds, by a compiled table
CODES_SAVE_PER_PAIR, CODES_SAVE_PER_VALUE = 4e-10, 1.4e-11


class _Norm(Metric):
    norm: int

    def lift(self, x: Array) -> Array:
        return np.ascontiguousarray(widen(x), np.float64)

    def points(self, x: Array) -> Array:
        if type(self).lift is _Norm.lift and np.can_cast(x.dtype, np.float32):
            return np.require(widen(x), np.float32, ["C", "A"])
        return self.lift(x)

    def pairs(self, x: Array, y: Array) -> Array:
        a, b = self.lift(x), self.lift(y)
        order = summing_order(a)
        is_spare = order == "C" and a.base is None and a is not x
        fits = a.shape == b.shape or b.size == b.shape[-1]
        terms = np.subtract(a, b, out=a if is_spare and fits else None, order=order)
        (np.square if self.norm == SQUARES else np.abs)(terms, out=terms)
        return (np.maximum if self.norm == MAXIMUM else np.add).reduce(terms, axis=-1)


class Euclidean(_Norm):
    name = "euclidean"
    norm = SQUARES

    def report(self, keys: Any) -> Any:
        return np.sqrt(keys)

    def filter(self, sample: Array, compiled: bool) -> DistanceFilter:
        product = (CosineFilter if self.on_sphere else ProductFilter)(
            self, sample, self.lift_roughly
        )
        is_coded = compiled and sample.shape[1] > FEW_DIMENSIONS and best_instruction()
        return CodeFilter(product, sample) if is_coded else product

    def kernel_seconds(self, width: int, row_bytes: int) -> float:
        is_coded = width > FEW_DIMENSIONS and platform.machine() in ("x86_64", "AMD64")
        return CODES_SAVE_PER_PAIR + width * CODES_SAVE_PER_VALUE if is_coded else 0.0

    def lift_roughly(self, x: Array) -> Array:
        """`lift` in float32, within (d/2 + 4) roundings. Infinite where that cannot be done."""
        return widen(x).astype(np.float32, copy=False)


class Cosine(Euclidean):
    """1 - cos is no metric, but it is half the squared chord between unit vectors, which is."""

    name = "cosine"
    on_sphere = True

    def unscaled(self, x: Array) -> Array:
        return METRICS["euclidean"].points(x)

    def lift(self, x: Array) -> Array:
        x = super().lift(x)
        return x / np.sqrt(np.square(x, order=summing_order(x)).sum(axis=-1, keepdims=True))

    def lift_roughly(self, x: Array) -> Array:
        rough = super().lift_roughly(x)
        squares = np.vecdot(rough, rough)
        if not can_normalise(squares):
            return self.lift(x).astype(np.float32)
        return rough * (1 / np.sqrt(squares))[:, None]

    def report(self, keys: Any) -> Any:
        return keys / 2

    def lower_bound(self, radius: float) -> float:
        return radius / 4

    def domain(self, x: Array) -> list[Fault]:
        tiny = np.zeros(len(x), bool)
        suspects = np.flatnonzero(np.abs(x[:, 0].astype(float)) < SMALLEST)
        for tile in tiles(len(suspects), x.shape[1]):
            tiny[suspects[tile]] = np.abs(x[suspects[tile]].astype(float)).max(axis=1) < SMALLEST
        size = "is zero", f"is under {SMALLEST:g} in size"
        return [Fault(tiny, lambda i: f"{size[bool(x[i].any())]}, so it has no direction")]


class Haversine(Euclidean):
    """The great-circle distance grows with the chord, so the squared chord is its key."""

    name = "haversine"
    unit = " km"

    def lift(self, x: Array) -> Array:
        degrees = super().lift(x)
        latitude = np.radians(degrees[..., 0])
        east = degrees[..., 1] - 360 * np.floor((degrees[..., 1] + 180) / 360)
        longitude = np.radians(east)  # -180 and 180 are one meridian, and each pole is one point
        ring = np.where(np.abs(degrees[..., 0]) == 90, 0, np.cos(latitude))
        return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], -1)

    def lift_roughly(self, x: Array) -> Array:
        return self.lift(x).astype(np.float32)

    def report(self, keys: Any) -> Any:
        return 2 * EARTH_KM * np.arcsin(np.minimum(1, np.sqrt(keys) / 2))

    def check(self, layout: Layout) -> None:
        if layout.dimensions != 2:
            raise InputError(
                f"Haversine takes latitude and longitude, but these rows have {layout.dimensions} "
                "values. Name the two columns: -c latitude -c longitude"
            )

    def domain(self, x: Array) -> list[Fault]:
        latitude = x[:, 0].astype(float)
        problem = "past 90 (give latitude first, then longitude, in degrees)"
        return [Fault(np.abs(latitude) > 90, lambda i: f"has latitude {latitude[i]:g}, {problem}")]


class Manhattan(_Norm):
    name = "manhattan"
    norm = ABSOLUTES

    def filter(self, sample: Array, compiled: bool) -> DistanceFilter:
        return NormFilter(self) if compiled else DistanceFilter(self)

    def kernel_seconds(self, width: int, row_bytes: int) -> float:
        return SAVED_PER_PAIR + row_bytes * SAVED_PER_BYTE


class Chebyshev(Manhattan):
    name = "chebyshev"
    norm = MAXIMUM


def _count(bits: Array) -> Array:
    if bits.shape[-1] % 8 == 0:
        bits = np.ascontiguousarray(bits).view(np.uint64)
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)


class _Bits(Metric):
    bits = True

    def kernel_seconds(self, width: int, row_bytes: int) -> float:
        return SAVED_PER_PAIR + row_bytes * SAVED_PER_BYTE


class Hamming(_Bits):
    name = "hamming"
    unit = " bits"

    def pairs(self, x: Array, y: Array) -> Array:
        return _count(x ^ y).astype(np.float64)

    def filter(self, sample: Array, compiled: bool) -> DistanceFilter:
        return BitFilter(self, ratio=False) if compiled else DistanceFilter(self)


class Tanimoto(_Bits):
    name = "tanimoto"

    def pairs(self, x: Array, y: Array) -> Array:
        either = _count(x | y)
        return np.where(either > 0, 1 - _count(x & y) / np.maximum(either, 1), 0.0)

    def filter(self, sample: Array, compiled: bool) -> DistanceFilter:
        return BitFilter(self, ratio=True) if compiled else DistanceFilter(self)


class UserMetric(Metric):
    """A function from two blocks of float64 rows to the matrix of their distances."""

    name = "custom"

    def __init__(self, function: Callable[[Array, Array], Array]) -> None:
        self._function = function

    def pairs(self, x: Array, y: Array) -> Array:
        rows = zip(*np.broadcast_arrays(x, y))
        return np.array([self.table(a[None], b[None])[0, 0] for a, b in rows])

    def table(self, x: Array, y: Array) -> Array:
        try:
            keys = np.array(self._function(x.astype(np.float64), y.astype(np.float64)), np.float64)
        except Exception as error:
            error.add_note("A metric takes two blocks of rows. For one pair at a time, use cdist.")
            raise
        if keys.shape != (len(x), len(y)):
            raise UsageError(
                f"The metric returned shape {keys.shape} for blocks of {len(x)} and {len(y)} rows. "
                "It must return one row of distances for each row of the first block."
            )
        if not (keys >= 0).all() or not (keys < np.inf).all():
            raise UsageError("The metric returned a negative, infinite or NaN distance. Mend it.")
        return keys


METRICS: dict[str, Metric] = {
    kind.name: kind()
    for kind in (Euclidean, Cosine, Manhattan, Chebyshev, Haversine, Hamming, Tanimoto)
}
