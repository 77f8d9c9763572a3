"""The innermost loop over codes, as LLVM IR: a tile of products that stays in registers.

A *word* is 32 bits of consecutive values. Each step broadcasts one word of each of the tile's rows,
and multiplies it with the same word of many centers, which lie side by side.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from streamcentroid.metrics.code_limits import LEVELS, SEGMENT
from streamcentroid.metrics.simd import BINS, F32, I32, Emitter, call
from streamcentroid.shards.blocks import Array

TILE_ROWS = 6


def _vpdpbusd(builder: Any, total: Any, row: Any, centers: Any) -> Any:
    """Unsigned bytes times signed ones, added in fours."""
    name = f"llvm.x86.avx512.vpdpbusd.{32 * total.type.count}"
    return call(builder, name, total.type, total, row, centers)


def _vpmaddubsw(builder: Any, total: Any, row: Any, centers: Any) -> Any:
    """Unsigned bytes times signed ones, added in twos. Each half of a word has a sum of its own."""
    octets, halves = (ir.VectorType(ir.IntType(n), total.type.count * 32 // n) for n in (8, 16))
    factors = builder.bitcast(row, octets), builder.bitcast(centers, octets)
    products = call(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, *factors)
    return builder.bitcast(builder.add(builder.bitcast(total, halves), products), total.type)


def _add_halves(builder: Any, total: Any) -> Any:
    halves = ir.VectorType(ir.IntType(16), 2 * total.type.count)
    factors = builder.bitcast(total, halves), halves([1] * halves.count)
    return call(builder, "llvm.x86.avx2.pmadd.wd", total.type, *factors)


class Instruction(NamedTuple):
    feature: str
    lanes: int  # words in a register
    registers: int  # of centers, in a tile
    offset: int  # added to the rows' values, to make them unsigned
    add_products: Callable[[Any, Any, Any, Any], Any]
    in_halves: bool = False  # it adds in 16 bits, and so for one segment at a time

    @property
    def columns(self) -> int:
        return self.lanes * self.registers

    def starts(self, values: Array) -> Array:
        """The words at which each center's sums start, so as to cancel the rows' `offset`."""
        if not self.in_halves:
            return -self.offset * values.sum(axis=1, dtype=np.int32, keepdims=True)
        words = values.reshape(len(values), -1, 4).astype(np.int16)
        pairs, cuts = words[..., ::2] + words[..., 1::2], range(0, words.shape[1], SEGMENT // 4)
        sums = np.add.reduceat(pairs, cuts, axis=1, dtype=np.int16)
        return (-self.offset * sums).view(np.int32)[..., 0]  # these wrap round, as the sums do


INSTRUCTIONS = [  # the fastest first
    Instruction("avx512vnni", 16, 4, 128, _vpdpbusd),
    Instruction("avxvnni", 8, 2, 128, _vpdpbusd),
    Instruction("avx2", 8, 2, LEVELS, _vpmaddubsw, in_halves=True),
]


def available() -> list[Instruction]:
    """Those of the CPU that numba compiles for."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return [each for each in INSTRUCTIONS if f"+{each.feature}" in features]


def tag(instruction: Instruction) -> tuple[int, ...]:
    """A tuple's length is known when compiling, so each instruction gets kernels of its own."""
    return (0,) * (1 + INSTRUCTIONS.index(instruction))


def _emit_tile(context: Any, builder: Any, signature: Any, values: Any) -> None:
    instruction = INSTRUCTIONS[len(signature.args[0]) - 1]
    rows, factors, words, terms, out, least = zip(signature.args[1:7], values[1:7])
    first_row, block = values[7:]
    emit, size = Emitter(context, builder, instruction.lanes), cgutils.intp_t
    steps = emit.length(rows, 1)
    down = [builder.add(first_row, size(i)) for i in range(TILE_ROWS)]
    within = range(0, instruction.columns, instruction.lanes)
    across = [builder.add(builder.mul(block, size(instruction.columns)), size(j)) for j in within]

    def registers(starts: list[Any]) -> list[list[Any]]:
        return [[cgutils.alloca_once_value(builder, start) for start in starts] for _ in down]

    def multiply(segment: Any, first: Any, end: Any) -> list[list[Any]]:
        line = builder.add(steps, segment)
        sums = registers([emit.load(I32, words, block, line, j) for j in within])
        with cgutils.for_range(builder, end, start=first) as loop:
            centers = [emit.load(I32, words, block, loop.index, j) for j in within]
            for row, slots in zip(down, sums):
                word = emit.broadcast(I32, rows, row, loop.index)
                for slot, some in zip(slots, centers):
                    total = instruction.add_products(builder, builder.load(slot), word, some)
                    builder.store(total, slot)
        return sums

    if instruction.in_halves:
        totals = registers([ir.VectorType(I32, instruction.lanes)(None) for _ in within])
        with cgutils.for_range_slice(builder, size(0), steps, size(SEGMENT // 4)) as (
            first,
            number,
        ):
            end = builder.add(first, size(SEGMENT // 4))
            sums = multiply(number, first, call(builder, "llvm.smin.i64", size, end, steps))
            for total, slot in zip(chain(*totals), chain(*sums)):
                both = _add_halves(builder, builder.load(slot))
                builder.store(builder.add(builder.load(total), both), total)
    else:
        totals = multiply(size(0), size(0), steps)
    for row, slots in zip(down, totals):
        for column, slot in zip(across, slots):
            value = builder.load(slot)
            if out[0].dtype == numba.float32:
                value = builder.sitofp(value, ir.VectorType(F32, instruction.lanes))
                value = builder.fmul(value, emit.load(F32, terms, 0, column))
                value = builder.fmul(value, emit.broadcast(F32, factors, row))
                value = builder.fadd(value, emit.load(F32, terms, 1, column))
                at = row, builder.and_(column, size(BINS - 1))
                old = emit.load(F32, least, *at)
                lower = call(builder, f"llvm.minnum.v{instruction.lanes}f32", old.type, old, value)
                lower.fastmath.update(["nnan", "nsz"])  # which makes it one instruction
                emit.store(lower, least, *at)
            emit.store(value, out, row, column)


def _tile(
    context: Any, tag: Any, rows: Any, factors: Any, words: Any, terms: Any, out: Any, least: Any,
    first_row: Any, block: Any,
) -> Any:  # fmt: skip
    """Fill `out` for `TILE_ROWS` of `rows` and one block of the centers' `words`.

    The centers' `starts` follow their last words. `terms` has two lines: their scales, and their
    squared lengths. An int32 `out` gets the products. A float32 one gets the scores, product ×
    scale × factor + square, which also lower `least`.
    """
    arrays = rows, factors, words, terms, out, least
    return numba.void(tag, *arrays, numba.intp, numba.intp), _emit_tile


tile = intrinsic(_tile)
