"""The products of rows' codes with centers' codes, by the CPU's own instruction or by BLAS.

Products are exact integers, and what follows them is the same few float32 steps. So every result
here has the same bits on any CPU, compiled or not.
"""

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from streamcentroid.metrics.base import frozen
from streamcentroid.metrics.code_limits import LEVELS
from streamcentroid.metrics.codes import Codes
from streamcentroid.shards.blocks import Array, slices, tiles

if TYPE_CHECKING:
    from streamcentroid.metrics.instructions import Instruction

Operands = tuple[Array, Array, Any, Any]
EXACT_COLUMNS = 1024  # 127² times this is under 2²⁴, so float32 adds them exactly
TABLE = 1 << 18  # values in a block of a table


class PackedCodes:
    """Centers' codes, laid out for products with many rows. Threads may share one."""

    def __init__(self, codes: Codes) -> None:
        self.codes = codes
        self._across = codes.values.T.astype(np.float32)

    def __len__(self) -> int:
        return len(self.codes)

    def products(self, rows: Codes) -> Array:
        """The int32 table of the values' dot products, rows down and centers across."""
        table = np.zeros((len(rows), len(self)), np.int32)
        for part in slices(len(self._across), EXACT_COLUMNS):
            table += (rows.values[:, part].astype(np.float32) @ self._across[part]).astype(np.int32)
        return table

    def _scores(self, rows: Codes) -> Array:
        if rows.values.shape[1] <= EXACT_COLUMNS and type(self) is PackedCodes:
            table = rows.values.astype(np.float32) @ self._across
        else:
            table = self.products(rows).astype(np.float32)
        table *= self.codes.scales.copy()
        table *= -2 * rows.scales[:, None]
        table += self.codes.squares.copy()
        return table

    def squares(self, rows: Codes) -> Array:
        """The float32 table of |x̂ - ĉ|²."""
        table = self._scores(rows)
        table += rows.squares[:, None]
        return table

    def nearest(self, rows: Codes) -> tuple[Array, Array]:
        """Each row's nearest code (the earliest of equals), and its least of `squares`."""
        labels, squares = np.empty(len(rows), np.int64), np.empty(len(rows), np.float32)
        for tile in tiles(len(rows), max(len(self), rows.values.shape[1]), TABLE):
            table = self._scores(rows[tile])
            labels[tile] = table.argmin(axis=1)
            squares[tile] = table[np.arange(len(table)), labels[tile]]
        return labels, squares + rows.squares


class CompiledCodes(PackedCodes):
    """The same by one instruction. Only `products` and `squares` write a table."""

    def __init__(self, codes: Codes, instruction: "Instruction") -> None:
        from streamcentroid.metrics.instructions import tag

        self.codes = codes
        count, columns = len(codes), instruction.columns
        values = np.zeros((count + -count % columns, codes.values.shape[1]), np.int8)
        values[:count] = codes.values
        words = np.hstack([values.view(np.int32), instruction.starts(values)])
        packed = _aligned((len(words) // columns, words.shape[1], columns), np.int32)
        packed[:] = words.reshape(len(packed), columns, -1).transpose(0, 2, 1)
        terms = np.zeros((2, len(values)), np.float32)
        terms[0, :count], terms[1, :count], terms[1, count:] = codes.scales, codes.squares, np.inf
        self._centers = tag(instruction), instruction.offset, packed, terms, codes.errors.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return pack, (self.codes, True)  # another machine may have another instruction

    def operands(self, rows: Codes, dtype: type[np.number] = np.float32) -> Operands:
        """What `fill_strip` takes, with room for a strip of `dtype`."""
        from streamcentroid.metrics.code_kernels import STRIP
        from streamcentroid.metrics.simd import BINS

        data = frozen(np.require(rows.data, None, ["C", "A"]))
        staged = np.zeros((STRIP, rows.values.shape[1]), np.uint8)
        out = _aligned((STRIP, self._centers[3].shape[1] + 16), dtype)  # rows in other cache sets
        least, factors = _aligned((STRIP, BINS), np.float32), np.zeros(STRIP, np.float32)
        strip = staged, staged.view(np.int32), factors, out, least, np.arange(STRIP)
        return data, data.view(np.float32), self._centers, strip

    def products(self, rows: Codes) -> Array:
        from streamcentroid.metrics import code_kernels

        table = np.empty((len(rows), len(self)), np.int32)
        code_kernels.products(*self.operands(rows, np.int32), table)
        return table

    def nearest(self, rows: Codes) -> tuple[Array, Array]:
        from streamcentroid.metrics import code_kernels

        labels, squares = np.empty(len(rows), np.int64), np.empty(len(rows), np.float32)
        code_kernels.nearest(*self.operands(rows), labels, squares)
        return labels, squares


def _aligned(shape: tuple[int, ...], dtype: type[np.number]) -> Array:
    """An empty array of 32-bit values that starts on a cache line."""
    size = math.prod(shape)
    room = np.empty(size + 16, dtype)
    return room[-room.ctypes.data % 64 // 4 :][:size].reshape(shape)


def reproduces_blas(instruction: "Instruction") -> bool:
    """Whether it gives the same table on a probe with extreme values and ragged tiles."""
    data = (np.arange(70 * 96) ** 2 // 7 % 61 - 30).astype(np.int8).reshape(70, 96)
    data[:30], data[:, -12:] = 0, 0
    data[:30, :8] = (np.arange(240) % (2 * LEVELS + 1) - LEVELS).reshape(30, 8)
    data[0, :8], data[1, :8] = LEVELS, -LEVELS
    probe = Codes(data)
    found = CompiledCodes(probe, instruction).products(probe)
    return np.array_equal(found, PackedCodes(probe).products(probe))


@cache
def best_instruction() -> "Instruction | None":
    from streamcentroid.metrics.instructions import available

    return next(filter(reproduces_blas, available()), None)


def pack(codes: Codes, compiled: bool) -> PackedCodes:
    """One or more centers, in the fastest form that this machine has."""
    instruction = best_instruction() if compiled else None
    return CompiledCodes(codes, instruction) if instruction else PackedCodes(codes)
