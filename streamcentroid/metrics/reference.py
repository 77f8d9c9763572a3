"""The compiled reference for squared distances, which has the bits of `Metric.pairs`."""

from functools import cache

import numpy as np

from streamcentroid.metrics.base import Metric, frozen
from streamcentroid.shards.blocks import Array, gather


@cache
def _runs(width: int) -> Array:
    """How NumPy adds up a row: by halves, down to runs of at most 128 values.

    Each line has a run's end, and how many of the sums before it are then joined to it.
    """
    if width <= 128:
        return np.array([[width, 0]])
    half = width // 16 * 8
    runs = np.concatenate([_runs(half), _runs(width - half) + np.array([half, 0])])
    runs[-1, 1] += 1
    return runs


def reference_work(width: int) -> tuple[Array, Array, Array, Array]:
    return _runs(width), np.empty(64), np.zeros(width), np.empty(width)


def is_readable(x: Array) -> bool:
    """Whether kernels take these rows as they are."""
    return x.dtype in ("f4", "f8") and x.flags.c_contiguous and x.flags.aligned


def readable(metric: Metric, x: Array, at: Array) -> tuple[Array, Array]:
    """Rows that kernels take, and the positions of `x[at]` among them."""
    if not is_readable(x):
        x, at = metric.unscaled(gather(x, at)), np.arange(len(at))
    return frozen(x), np.ascontiguousarray(at, np.int64)


def keys_at(x: Array, rows: Array, y: Array, columns: Array, on_sphere: bool) -> Array:
    """Between `x[rows]` and `y[columns]`, which are `Metric.unscaled`."""
    from streamcentroid.metrics import reference_kernels

    keys, work = np.empty(len(rows)), reference_work(x.shape[1])
    pairs = frozen(x), rows.astype(np.int64), frozen(y), columns.astype(np.int64)
    reference_kernels.keys_at(*pairs, on_sphere, work, keys)
    return keys


@cache
def adds_like_numpy(width: int) -> bool:
    """The same bits rest on the order of NumPy's additions, which it does not promise to keep."""
    probe = 1 / (1 + np.arange(16 * width, dtype=np.float32) * 79 % 1009).reshape(16, width)
    found = keys_at(probe, np.zeros(16), probe, np.arange(16), on_sphere=False)
    return np.array_equal(found, np.square(probe[0] - probe.astype(float)).sum(axis=1))
