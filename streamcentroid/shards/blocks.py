"""Working on rows a block at a time."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]


def widen(x: Array) -> Array:
    """Finite float16 values as float32, several times faster than `astype`; others unchanged."""
    if x.dtype != np.float16:
        return x
    bits = x.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # the sign's copies; what is left is the value times 2**-112
    floats = bits.view(np.float32)
    floats *= np.float32(2.0**112)
    return floats


def gather(x: Array, index: slice | Array) -> Array:
    """`x[index]`. `take` is the faster, but would first copy a strided array whole."""
    if isinstance(index, slice) or not x.flags.c_contiguous:
        return x[index]
    return x.compress(index, axis=0) if index.dtype.kind == "b" else x.take(index, axis=0)


def thinned(count: int, most: int) -> slice:
    """Evenly spaced rows out of `count`, and no more than `most`."""
    return slice(None, None, max(1, -(-count // most)))


def ranges(starts: Array, lengths: Array) -> Array:
    """The concatenation of range(start, start + length)."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


def slices(count: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def tiles(count: int, width: int, values: int = 1 << 16) -> list[slice]:
    """Slices that cut `count` rows of `width` values into blocks that stay in the CPU's cache."""
    return slices(count, max(1, values // max(1, width)))
