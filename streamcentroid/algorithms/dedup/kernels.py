"""Compiled loops over short codes and scratch files."""

from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from streamcentroid.algorithms.dedup.sizing import LANES, LEVELS
from streamcentroid.metrics.instructions import available
from streamcentroid.metrics.jit import inlined, kernel, trailing_zeros
from streamcentroid.metrics.simd import I32, Emitter, call
from streamcentroid.shards.blocks import Array

ROWS = 6  # visitors, whose sums with a block of residents stay in registers
RUN = 64  # blocks of residents, which stay in the CPU's cache
SUMS, BYTES = ir.VectorType(ir.IntType(16), 16), ir.VectorType(ir.IntType(8), 32)

_pread = numba.types.ExternalFunction(
    "pread", numba.intp(numba.int32, numba.intp, numba.intp, numba.int64)
)


def _products(builder: Any, unsigned: Any, signed: Any) -> Any:
    """Bytes multiplied, and added in twos."""
    if any(each.feature == "avx2" for each in available()):
        factors = builder.bitcast(unsigned, BYTES), builder.bitcast(signed, BYTES)
        return call(builder, "llvm.x86.avx2.pmadd.ub.sw", SUMS, *factors)
    u, s, eight = builder.bitcast(unsigned, SUMS), builder.bitcast(signed, SUMS), SUMS([8] * 16)
    low = builder.mul(builder.and_(u, SUMS([255] * 16)), builder.ashr(builder.shl(s, eight), eight))
    return builder.add(low, builder.mul(builder.lshr(u, eight), builder.ashr(s, eight)))


def _near(context: Any, builder: Any, down: list[Any], operands: Any) -> Iterator[Any]:
    rows, words, block, steps, greatest = operands
    emit, steps = Emitter(context, builder, 8), builder.sub(steps, cgutils.intp_t(1))
    starts = [builder.bitcast(emit.load(I32, words, block, steps, j), SUMS) for j in (0, 8)]
    terms = [builder.bitcast(emit.broadcast(I32, rows, row, steps), SUMS) for row in down]
    sums = [[cgutils.alloca_once_value(builder, builder.add(s, t)) for s in starts] for t in terms]
    with cgutils.for_range(builder, steps) as loop:
        theirs = [emit.load(I32, words, block, loop.index, j) for j in (0, 8)]
        for row, slots in zip(down, sums):
            word = emit.broadcast(I32, rows, row, loop.index)
            for slot, some in zip(slots, theirs):
                builder.store(builder.add(builder.load(slot), _products(builder, word, some)), slot)
    limit = Emitter(context, builder, LANES).repeat(builder.trunc(greatest, SUMS.element))
    every = ir.VectorType(I32, LANES)(list(range(LANES)))
    for slots in sums:
        both = builder.shuffle_vector(*map(builder.load, slots), every)
        yield builder.icmp_unsigned("<=", both, limit)


def _emit_tile(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    rows, at, words, hits = zip(signature.args[:4], values[:4])
    one, size, found = Emitter(context, builder, 1), cgutils.intp_t, I32(0)
    places = (one.load(I32, at, builder.add(values[4], size(i))) for i in range(ROWS))
    down = [builder.sext(builder.bitcast(place, I32), size) for place in places]
    for i, flags in enumerate(_near(context, builder, down, (rows, words, *values[5:]))):
        mask = builder.bitcast(flags, I32)
        one.store(builder.bitcast(mask, ir.VectorType(I32, 1)), hits, i)
        found = builder.or_(found, mask)
    return found


def _tile(
    context: Any, rows: Any, at: Any, words: Any, hits: Any,
    first: Any, block: Any, steps: Any, greatest: Any,
) -> Any:  # fmt: skip
    """Give `hits` a bit for each candidate of `ROWS` visitors in one block, and return them all."""
    return numba.uint32(rows, at, words, hits, *[numba.intp] * 3, greatest), _emit_tile


tile = intrinsic(_tile)
_signed: Any = np.int64


@kernel
def pack(codes: Array, twos: Array, places: Array, words: Array) -> None:
    """Negate the values, and let each sum start from what the visitors' offset will take away."""
    for i in range(len(codes)):
        code, block, lane, total = codes[i], words[places[i] // LANES], places[i] % LANES, 0
        for step in range(len(block) - 1):
            low, high = LEVELS - _signed(code[2 * step]), LEVELS - _signed(code[2 * step + 1])
            block[step, lane] = (low & 255) | (high & 255) << 8
            total += low + high
        block[-1, lane] = twos[i, -1] - LEVELS * total


@inlined
def _note(later: int, earlier: int, rooms: Array, at: int, pairs: Array, found: int) -> int:
    """List a pair. A row's room is 0 if it does not ask, and ends as -1 if it is crowded."""
    if rooms[at] > 1 and found < pairs.shape[1]:
        rooms[at] -= 1
        pairs[0, found], pairs[1, found] = later, earlier
        return found + 1
    rooms[at] = -1 if rooms[at] else 0
    return found


@kernel
def _meet(
    visitors: Any,
    residents: Any,
    at: Array,
    count: int,
    blocks: Any,
    hits: Array,
    pairs: Array,
    found: int,
) -> int:
    """The visitors `at` with some blocks. At home, a visitor meets only the earlier rows."""
    rows, ranks, _, _, rooms = visitors
    words, their_ranks, _, greatest, their_rooms, open_lanes = residents
    start, end, is_home = blocks
    for first in range(0, count, ROWS):
        last, do_ask = min(first + ROWS, count), False
        for i in range(first, last):
            do_ask |= rooms[at[i]] > 0
        for block in range(start, end):
            if is_home and (not do_ask or their_ranks[block * LANES] >= ranks[at[last - 1]]):
                break
            if not (do_ask or open_lanes[block]):
                continue
            if not tile(rows, at, words, hits, first, block, words.shape[1], greatest):
                continue
            do_ask = False
            for i in range(first, last):
                own, lanes = at[i], _signed(hits[i - first])
                lanes &= -1 if rooms[own] > 0 else 0 if is_home else _signed(open_lanes[block])
                while lanes:
                    lane, lanes = trailing_zeros(lanes), lanes & lanes - 1
                    place = block * LANES + lane
                    other = their_ranks[place]
                    if 0 <= other < ranks[own]:
                        found = _note(ranks[own], other, rooms, own, pairs, found)
                    elif other > ranks[own] and not is_home:
                        found = _note(other, ranks[own], their_rooms, place, pairs, found)
                        if their_rooms[place] < 0:
                            open_lanes[block] &= ~(1 << lane)
                do_ask |= rooms[own] > 0
    return found


@kernel
def visit(visitors: Any, residents: Any, work: Any, pairs: Array) -> int:
    """Visitors come by rising rank. They are listed for 64 cells at a time. Counts the pairs."""
    homes, masks, starts = visitors[2], visitors[3], residents[2]
    lists, counts, hits = work
    found = 0
    for word in range(masks.shape[1]):
        for bit in range(64):
            counts[bit] = 0
        for i in range(len(masks)):
            bits = _signed(masks[i, word])
            while bits:
                bit, bits = trailing_zeros(bits), bits & bits - 1
                lists[bit, counts[bit]] = i
                counts[bit] += 1
        for cell in range(64 * word, min(64 * word + 64, len(starts) - 1)):
            guests, at_home, away, here = lists[cell % 64], lists[64], 0, 0
            for j in range(counts[cell % 64] if starts[cell] < starts[cell + 1] else 0):
                i = guests[j]
                guests[away] = at_home[here] = i
                here, away = here + (homes[i] == cell), away + (homes[i] != cell)
            for j in range(ROWS):
                guests[away + j] = at_home[here + j] = 0
            for start in range(starts[cell], starts[cell + 1], RUN):
                end = min(start + RUN, starts[cell + 1])
                for at, count, is_home in ((at_home, here, True), (guests, away, False)):
                    blocks = start, end, is_home
                    found = _meet(visitors, residents, at, count, blocks, hits, pairs, found)
    return found


@kernel
def read_runs(descriptor: int, offsets: Array, ends: Array, address: int) -> int:
    """Read runs of bytes that are to lie one after the other. Counts those that came whole."""
    start = 0
    for run in range(len(ends)):
        size = ends[run] - start
        if _pread(descriptor, address + start, size, offsets[run]) != size:
            return run
        start = ends[run]
    return len(ends)
