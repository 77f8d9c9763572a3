"""Rows rounded to eight bits, each with a proven bound on what the rounding lost.

A row's code stands for the point x̂ = scale × values, measured from the quantiser's origin and in
its unit. Its error e is at least |x - x̂|, so by the triangle inequality

    | |x - c| - |x̂ - ĉ| | <= e(x) + e(c).

This holds as computed, too. In float32, |x̂|² - 2 x̂·ĉ + |ĉ|² is within 4u (|x̂| + |ĉ|)² of its
value, where u = 2⁻²⁴. So its root is within 2⁻¹¹ (|x̂| + |ĉ|), and each error includes its share.

The scale keeps products within the 16-bit sums of AVX2. Of every `SEGMENT` values, the even pairs
are added in one such sum and the odd pairs in another. Neither half of a code's segment is longer
than 181 after rounding, so by Cauchy and Schwarz each sum ends under 2¹⁵ in size.
"""

import math
from dataclasses import dataclass

import numpy as np

from streamcentroid.metrics.base import Metric, summing_order
from streamcentroid.metrics.code_limits import LEVELS, LONGEST_HALF, SEGMENT
from streamcentroid.metrics.frame import frame_of
from streamcentroid.metrics.reference import readable, reference_work
from streamcentroid.shards.blocks import Array, gather, tiles

FLOAT32_SHARE = 5e-4  # 2⁻¹¹, and a little for the few roundings in encoding and in the reference
PEAKS = 1e-14, 1e14  # a row whose greatest value is outside these gets a code of zeros


def code_bytes(width: int) -> int:
    """The size of one row's code: its values, padded to a multiple of 4, and three floats."""
    return width + -width % 4 + 12


@dataclass(frozen=True)
class Codes:
    """A view of an int8 matrix with a line for each row, which can be stored like any vectors."""

    data: Array

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: slice | Array) -> "Codes":
        return Codes(gather(self.data, index))

    @property
    def values(self) -> Array:
        return self.data[:, :-12]

    @property
    def scales(self) -> Array:
        return self.data.view(np.float32)[:, -3]

    @property
    def squares(self) -> Array:
        """|x̂|²."""
        return self.data.view(np.float32)[:, -2]

    @property
    def errors(self) -> Array:
        """Infinite for a row that is too far out to have a code."""
        return self.data.view(np.float32)[:, -1]


def _longest_half(points: Array) -> Array:
    """Among the halves of each row's segments. The additions are those of `simd.longer_half`."""
    squares = np.zeros((points.shape[1] + -points.shape[1] % SEGMENT, len(points)), np.float32)
    np.square(points.T, out=squares[: points.shape[1]])
    squares = squares.reshape(-1, SEGMENT, len(points))
    while (half := squares.shape[1] // 2) > 2:
        squares = squares[:, :half] + squares[:, half:]
    return np.sqrt((squares[:, ::2] + squares[:, 1::2]).max(axis=(0, 1)))


class Quantiser:
    """Encodes rows like `sample`, for a metric whose keys are squared Euclidean distances.

    Any sample gives true bounds, and a typical one gives close ones. `compiled` changes no bit.
    """

    levels: int = LEVELS
    longest_half: float = LONGEST_HALF

    def __init__(self, metric: Metric, sample: Array, compiled: bool) -> None:
        self.metric, self.compiled = metric, compiled
        self.origin, _, _, self.unit = frame_of(metric, sample, 64)
        self.width = width = len(self.origin)
        self._levels = min(self.levels, math.isqrt((2**31 - 1) // width) - 1)  # for sums in int32
        # What the reference loses to underflow, and to its own way of scaling rows to length 1.
        lost = math.sqrt(width) * 1e-161 + (1e-15 if metric.on_sphere else 0)
        self._least_error = lost / self.unit + math.sqrt(width) * PEAKS[0]

    def encode(self, x: Array, at: Array | None = None) -> Codes:
        """The rows `at`, or all of them."""
        at = np.arange(len(x)) if at is None else at
        codes = Codes(np.zeros((len(at), code_bytes(self.width)), np.int8))
        sums = np.empty((len(at), 4))
        (self._round_compiled if self.compiled else self._round)(x, at, codes.data, sums)
        peaks, scales, squares, losses = sums.T
        is_coded = (peaks >= PEAKS[0]) & (peaks <= PEAKS[1])
        codes.data[(~is_coded).nonzero()[0]] = 0
        scales = np.where(is_coded, scales, 0)
        errors = np.sqrt(losses) / (2 * self._levels) + FLOAT32_SHARE * np.sqrt(squares)
        errors = 1.001 * (scales * errors + self._least_error)
        codes.scales[:], codes.squares[:] = scales, scales * scales * squares
        codes.errors[:] = np.where(peaks <= PEAKS[1], errors, np.inf)
        return codes

    def _round(self, x: Array, at: Array, values: Array, sums: Array) -> None:
        """Fill in each row's values; and its peak, scale, Σ value² and Σ loss², in small steps."""
        for tile in tiles(len(at), self.width):
            rows = self.metric.unscaled(gather(x, at[tile])).astype(float)
            if self.metric.on_sphere:
                rows *= 1 / np.sqrt(np.square(rows, order=summing_order(rows)).sum(axis=1))[:, None]
            with np.errstate(all="ignore"):
                exact = ((rows - self.origin) * (1 / self.unit)).astype(np.float32)
                peaks = np.abs(exact).max(axis=1)
                longest = _longest_half(exact)
                scales = np.maximum(peaks / self._levels, longest / self.longest_half)
                exact *= np.minimum(self._levels / peaks, self.longest_half / longest)[:, None]
            exact[~np.isfinite(exact)] = 0
            values[tile, : self.width] = rounded = np.rint(exact)
            lost = np.floor(np.abs(exact - rounded) * (2 * self._levels)) + 1
            totals = (np.square(each).sum(axis=1, dtype=float) for each in (rounded, lost))
            sums[tile] = np.column_stack([peaks, scales, *totals])

    def _round_compiled(self, x: Array, at: Array, values: Array, sums: Array) -> None:
        from streamcentroid.metrics import code_kernels

        frame = self.origin, 1 / self.unit, self._levels, self.metric.on_sphere
        point = np.zeros(self.width + -self.width % SEGMENT + 1, np.float32)
        work = reference_work(self.width), point, point.view(np.int32)
        for tile in tiles(len(at), self.width, 1 << 20):
            rows = readable(self.metric, x, at[tile])
            code_kernels.round_rows(*rows, frame, values[tile], sums[tile], work)

    def decode(self, codes: Codes) -> Array:
        """The float64 points that the codes stand for, in the space of `Metric.lift`."""
        scales = codes.scales.astype(float) * self.unit
        return codes.values[:, : self.width] * scales[:, None] + self.origin


class FineQuantiser(Quantiser):
    """Uses all eight bits, so only BLAS can multiply its codes."""

    levels, longest_half = 127, math.inf

    def __init__(self, metric: Metric, sample: Array) -> None:
        super().__init__(metric, sample, compiled=False)
