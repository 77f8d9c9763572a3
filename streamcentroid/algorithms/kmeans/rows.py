"""The rows that k-means trains on, as they are or as codes.

Both give the same bits on any CPU, with any number of threads, compiled or not.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamcentroid.algorithms.kmeans.probing import Regions
from streamcentroid.metrics.base import FEW_DIMENSIONS, DistanceFilter, Metric, frozen
from streamcentroid.metrics.centers import Centers
from streamcentroid.metrics.codes import Codes, FineQuantiser, Quantiser
from streamcentroid.metrics.packed import pack
from streamcentroid.metrics.search import least
from streamcentroid.shards.blocks import Array, gather, slices, tiles
from streamcentroid.threads import map_on_threads

TASK_VALUES = 1 << 20  # in the rows that a thread takes at once
PROBING_ROWS = 1 << 14  # and in probing, where each region has a fixed cost
FILTERED_FROM, THREADED_FROM = 200_000, 1 << 25  # products of values
BOXES_FROM, PROBED_FROM = 24, 1500  # centers

Search = Callable[[Array], tuple[Array, Array]]  # from rows to their labels and keys


class Speed(NamedTuple):
    """What may be used to go faster. It changes no result."""

    compiled: bool = False
    threads: int = 1


def searchable(metric: Metric, centers: Array, compiled: bool) -> Centers:
    boxed = compiled and centers.shape[1] <= FEW_DIMENSIONS and len(centers) >= BOXES_FROM
    return Centers(metric.filter(centers, compiled), centers, boxed)


class Rows(ABC):
    """Methods take the positions `at` of the rows that they work on."""

    def __init__(self, data: Array, metric: Metric, speed: Speed) -> None:
        self.data, self.metric, self.speed = data, metric, speed

    @abstractmethod
    def points(self, at: Array) -> Array:
        """In float64, where the centers are."""

    @abstractmethod
    def _search(self, centers: Array) -> Search: ...

    @abstractmethod
    def _scaled(self, at: Array) -> tuple[Array, Array, Array]:
        """A matrix, and the positions and scales of these rows in it."""

    def _from_origin(self, centers: Array) -> Array:
        return centers

    def nearest(self, at: Array, centers: Array) -> tuple[Array, Array]:
        """Each row's nearest center, and the key to it."""
        return self._searched(at, centers, self._search(centers), TASK_VALUES)

    def nearly_nearest(self, at: Array, centers: Array) -> tuple[Array, Array]:
        """`nearest`, or for a few rows the next best, if that saves much time."""
        return self.nearest(at, centers)

    def _searched(
        self, at: Array, centers: Array, search: Search, task_values: int
    ) -> tuple[Array, Array]:
        width = self.data.shape[1]
        threads = self.speed.threads if len(at) * len(centers) * (width + 32) > THREADED_FROM else 1
        tasks = threads * -(-len(at) * width // (threads * task_values))
        parts = slices(len(at), -(-len(at) // tasks))
        found = map_on_threads(lambda part: search(gather(self.data, at[part])), parts, threads)
        labels, keys = map(np.concatenate, zip(*found))
        return labels, keys

    def residuals(self, at: Array, centers: Array, labels: Array, weights: Array) -> Array:
        """Σ weight × (row - center) for each cluster, added in the order of `at`."""
        sums, width = np.zeros(centers.shape), centers.shape[1]
        centers = np.ascontiguousarray(self._from_origin(centers))
        for tile in tiles(len(at), width, TASK_VALUES if self.speed.compiled else 1 << 16):
            (x, places, scales), own = self._scaled(at[tile]), labels[tile]
            if self.speed.compiled:
                from streamcentroid.metrics.sum_kernels import add_residuals

                add_residuals(sums, frozen(x), places, scales, frozen(centers), own, weights[tile])
            else:
                terms = gather(x, places)[:, :width] * scales[:, None] - gather(centers, own)
                terms *= weights[tile, None]
                cells = own[:, None] * width + np.arange(width)
                np.add.at(sums.ravel(), cells.ravel(), terms.ravel())
        return sums


class ExactRows(Rows):
    @cached_property
    def _filter(self) -> DistanceFilter:
        return self.metric.filter(self.data[:16], self.speed.compiled)

    def nearest(self, at: Array, centers: Array) -> tuple[Array, Array]:
        """A small table is taken by the reference alone, as setting up a search would cost more."""
        k, width = centers.shape
        is_fast = self.speed.compiled and width > FEW_DIMENSIONS
        if len(at) * k * (width + 16) > FILTERED_FROM * (4 if is_fast else 1):
            return super().nearest(at, centers)
        x = self.metric.unscaled(gather(self.data, at))
        down, across = np.divmod(np.arange(len(at) * k), k)
        table = self._filter.pairs_at(x, down, centers, across).reshape(-1, k)
        return table.argmin(axis=1), least(table)

    def points(self, at: Array) -> Array:
        return self.metric.lift(gather(self.data, at))

    def _search(self, centers: Array) -> Search:
        return searchable(self.metric, centers, self.speed.compiled).nearest

    def _scaled(self, at: Array) -> tuple[Array, Array, Array]:
        return self.metric.points(gather(self.data, at)), np.arange(len(at)), np.ones(len(at))


class CodedRows(Rows):
    """Keys are those between codes, so a row near a boundary may get the second nearest center."""

    most_noise = 0.02  # of the mean key; the cost rises from about 0.05

    @classmethod
    def of(cls, x: Array, typical: Array, metric: Metric, speed: Speed) -> "CodedRows":
        quantiser = Quantiser(metric, typical, speed.compiled)
        return cls(quantiser.encode(x), quantiser, speed)

    def __init__(self, codes: Codes, quantiser: Quantiser, speed: Speed) -> None:
        super().__init__(codes.data, quantiser.metric, speed)
        self._codes, self._quantiser = codes, quantiser

    def points(self, at: Array) -> Array:
        return self._quantiser.decode(self._codes[at])

    def noise(self, at: Array) -> float:
        """The mean key between a row and its code, or a little more."""
        errors = self._codes.errors[at].astype(float) * self._quantiser.unit
        return float((np.square(errors) / len(at)).sum())

    def _search(self, centers: Array) -> Search:
        packed = pack(self._quantiser.encode(centers), self.speed.compiled)
        return lambda data: self._with_keys(*packed.nearest(Codes(data)))

    def nearly_nearest(self, at: Array, centers: Array) -> tuple[Array, Array]:
        if len(centers) < PROBED_FROM:
            return self.nearest(at, centers)
        regions = Regions(centers, self._quantiser)
        step = min(4 * TASK_VALUES, PROBING_ROWS * self.data.shape[1])
        return self._with_keys(
            *self._searched(at, centers, lambda data: regions.nearest(Codes(data)), step)
        )

    def _with_keys(self, labels: Array, squares: Array) -> tuple[Array, Array]:
        return labels, np.maximum(squares, 0, dtype=float) * self._quantiser.unit**2

    def _scaled(self, at: Array) -> tuple[Array, Array, Array]:
        return self.data, at, self._codes.scales[at].astype(float) * self._quantiser.unit

    def _from_origin(self, centers: Array) -> Array:
        return centers - self._quantiser.origin


class SteadyRows(CodedRows):
    """For clusters that `verify` finds again from a stored result, so no release changes them."""

    most_noise = 0.003

    @classmethod
    def of(cls, x: Array, typical: Array, metric: Metric, speed: Speed) -> CodedRows:
        quantiser = FineQuantiser(metric, typical)
        return cls(quantiser.encode(x), quantiser, speed._replace(compiled=False))

    def nearly_nearest(self, at: Array, centers: Array) -> tuple[Array, Array]:
        return self.nearest(at, centers)
