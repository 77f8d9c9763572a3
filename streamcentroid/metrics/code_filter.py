"""Eight-bit codes as the first filter, and the compiled reference behind them."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamcentroid.metrics.base import DistanceFilter, Estimates, Metric, frozen
from streamcentroid.metrics.codes import Codes, Quantiser
from streamcentroid.metrics.packed import CompiledCodes, pack
from streamcentroid.metrics.product import ProductFilter
from streamcentroid.metrics.reference import (
    adds_like_numpy,
    is_readable,
    keys_at,
    readable,
    reference_work,
)
from streamcentroid.shards.blocks import Array, thinned, tiles

CROWD = 1 / 16  # of the centers: the reference to so many costs about a float32 product with all
DEVIATIONS = 2
CODED_FROM = 8  # centers; for fewer, the reference alone is faster than encoding the rows


class Found(NamedTuple):
    """For each row: the nearest center so far, the key to it, and how many centers it has met."""

    labels: Array
    keys: Array
    met: Array


class Aim(NamedTuple):
    enough: float = -np.inf  # a row may stop meeting centers once its key is under this
    is_exact: bool = True  # or else a close upper bound on the least key will do


class Searched:
    """The rows `x[places]`, and what is found for them."""

    def __init__(self, metric: Metric, x: Array, places: Array, found: Found, aim: Aim) -> None:
        self.metric, self.x, self.places, self.found, self.aim = metric, x, places, found, aim
        self._first: tuple[Quantiser, Codes] | None = None

    @cached_property
    def readable(self) -> tuple[Array, Array]:
        return readable(self.metric, self.x, self.places)

    def codes(self, quantiser: Quantiser, at: Array) -> Codes:
        """With a line for every row, of which at least those `at` are filled in."""
        x, places = self.readable
        if self._first is None:
            self._first = quantiser, quantiser.encode(x, places)
        if quantiser is self._first[0]:
            return self._first[1]
        data = np.empty_like(self._first[1].data)
        data[at] = quantiser.encode(x, places[at]).data
        return Codes(data)


class PackedCenters(NamedTuple):
    codes: CompiledCodes | None
    vectors: Array  # as the reference takes them, before they are divided by their sizes
    sizes: Array


class CodeFilter(DistanceFilter):
    """Searches by codes. Tables of estimates, which need a closer margin, are left to `product`."""

    def __init__(self, product: ProductFilter, sample: Array) -> None:
        super().__init__(product.metric)
        self._product, self._sample = product, sample[thinned(len(sample), 16)].copy()

    @cached_property
    def quantiser(self) -> Quantiser:
        return Quantiser(self.metric, self._sample, compiled=True)

    def prepare(self, centers: Array) -> Any:
        return self._product.prepare(centers)

    def estimate(self, x: Array, centers: Any) -> Estimates:
        return self._product.estimate(x, centers)

    def estimate_from(self, x: Array, prepared: Any, index: int) -> Estimates:
        return self._product.estimate_from(x, prepared, index)

    def finer(self, key: float) -> DistanceFilter:
        product = self._product.finer(key)
        return self if product is self._product else CodeFilter(product, self._sample)

    def more_precise(self) -> DistanceFilter:
        return self._product

    def around(self, x: Array) -> DistanceFilter | None:
        cluster = self._product.far_cluster(x)
        return None if cluster is None else self.metric.filter(cluster, compiled=True)

    def pairs_at(self, x: Array, rows: Array | None, y: Array, columns: Array) -> Array:
        if not (is_readable(x) and is_readable(y) and adds_like_numpy(x.shape[1])):
            return super().pairs_at(x, rows, y, columns)
        down = np.arange(len(columns)) if rows is None else rows
        return keys_at(x, down, y, columns, self.metric.on_sphere)

    def pack(self, centers: Array) -> PackedCenters | None:
        """Centers in the form that `settle` takes, or None if this machine cannot run that."""
        if not adds_like_numpy(centers.shape[1]):
            return None
        sizes = np.ones(len(centers))
        if len(centers) < CODED_FROM:
            return PackedCenters(None, frozen(self.metric.lift(centers)), sizes)
        if not isinstance(codes := pack(self.quantiser.encode(centers), True), CompiledCodes):
            return None
        vectors = self.metric.unscaled(centers)
        for tile in tiles(*vectors.shape) if self.metric.on_sphere else ():
            sizes[tile] = np.sqrt(np.square(vectors[tile], dtype=float).sum(axis=1))
        return PackedCenters(codes, frozen(vectors), sizes)

    def settle(
        self, rows: Searched, at: Array, centers: PackedCenters, numbers: Array, is_patient: bool
    ) -> Array:
        """Lower what is found for the rows `at`, and return those that drowned. See `Search`."""
        from streamcentroid.metrics import search_kernels

        drowned, (x, places) = np.zeros(len(rows.places), bool), rows.readable
        own, work = (x, places, *rows.found, drowned), reference_work(x.shape[1])
        block = centers.vectors, centers.sizes, numbers, self.metric.on_sphere
        enough = float(rows.aim.enough)
        if centers.codes is None:
            search_kernels.settle_plainly(own, (*block, 1.0), at, enough, work)
            return at[:0]
        # Rows that have lasted long tend to last, so later centers are met in longer steps.
        step = 1024 if enough <= 0 else max(64, 1 << (int(numbers[0]) // 8).bit_length())
        # The margin is for roundings that all point one way. They seldom reach this share of it.
        share = 1.0 if rows.aim.is_exact else min(1.0, DEVIATIONS / x.shape[1] ** 0.5)
        search_kernels.settle(
            *centers.codes.operands(rows.codes(self.quantiser, at)),
            *(own, (*block, self.quantiser.unit), at),
            (enough, step, 1.0 if is_patient else CROWD, share),
            work,
            (np.empty(len(at) + 1, np.int64), np.empty(len(numbers), np.int64)),
        )
        return drowned.nonzero()[0]
