"""Vector steps that numba would not find for itself, in LLVM IR that any CPU runs."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from streamcentroid.metrics.code_limits import SEGMENT

BINS = 32  # each row's least score is kept for each center's number modulo this
I32, F32, F64 = ir.IntType(32), ir.FloatType(), ir.DoubleType()


def call(builder: Any, name: str, returned: Any, *values: Any) -> Any:
    kind = ir.FunctionType(returned, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


class Emitter:
    """Loads and stores of whole registers, at an array's element."""

    def __init__(self, context: Any, builder: Any, lanes: int) -> None:
        self._context, self._builder, self._lanes = context, builder, lanes

    def pointer(self, array: tuple[Any, Any], index: list[Any], element: Any, count: int) -> Any:
        held = self._context.make_array(array[0])(self._context, self._builder, array[1])
        at = [cgutils.intp_t(i) if isinstance(i, int) else i for i in index]
        pointer = cgutils.get_item_pointer(self._context, self._builder, array[0], held, at)
        return self._builder.bitcast(pointer, ir.VectorType(element, count).as_pointer())

    def length(self, array: tuple[Any, Any], axis: int) -> Any:
        held = self._context.make_array(array[0])(self._context, self._builder, array[1])
        return self._builder.extract_value(held.shape, axis)

    def load(self, element: Any, array: tuple[Any, Any], *index: Any) -> Any:
        return self._builder.load(self.pointer(array, [*index], element, self._lanes), align=4)

    def broadcast(self, element: Any, array: tuple[Any, Any], *index: Any) -> Any:
        return self.repeat(self._builder.load(self.pointer(array, [*index], element, 1), align=4))

    def repeat(self, one: Any) -> Any:
        one = self._builder.bitcast(one, ir.VectorType(getattr(one.type, "element", one.type), 1))
        zeros = ir.Constant(ir.VectorType(I32, self._lanes), None)
        return self._builder.shuffle_vector(one, one, zeros)

    def store(self, value: Any, array: tuple[Any, Any], *index: Any) -> None:
        pointer = self.pointer(array, [*index], value.type.element, self._lanes)
        self._builder.store(value, pointer, align=4)


def _lowest(context: Any, bins: Any) -> Any:
    """The least of the `BINS` floats."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = Emitter(context, builder, BINS).load(F32, (bins, values[0]), 0)
        least = call(builder, f"llvm.vector.reduce.fmin.v{BINS}f32", F32, vector)
        least.fastmath.update(["nnan", "nsz"])
        return least

    return numba.float32(bins), emit


def _bins_within(context: Any, bins: Any, limit: Any) -> Any:
    """A bit for each of the `BINS` floats, set where it is at most `limit`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter = Emitter(context, builder, BINS)
        vector = emitter.load(F32, (bins, values[0]), 0)
        flags = builder.fcmp_ordered("<=", vector, emitter.repeat(values[1]))
        return builder.zext(builder.bitcast(flags, ir.IntType(BINS)), ir.IntType(64))

    return numba.int64(bins, numba.float32), emit


def _eight_sums(context: Any, point: Any, y: Any, size: Any, start: Any, steps: Any) -> Any:
    """Σ (point - y / size)² over 8 × `steps` values: eight running sums, then joined in pairs.

    A `size` of None spares the division.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter, eight = Emitter(context, builder, 8), ir.VectorType(F64, 8)
        slot = cgutils.alloca_once_value(builder, ir.Constant(eight, None))
        with cgutils.for_range(builder, values[4]) as loop:
            j = builder.add(values[3], builder.mul(loop.index, cgutils.intp_t(8)))
            other = emitter.load(context.get_value_type(y.dtype), (y, values[1]), j)
            other = other if other.type == eight else builder.fpext(other, eight)
            if size != numba.none:
                other = builder.fdiv(other, emitter.repeat(values[2]))
            term = builder.fsub(emitter.load(F64, (point, values[0]), j), other)
            builder.store(builder.fadd(builder.load(slot), builder.fmul(term, term)), slot)
        sums = [builder.extract_element(builder.load(slot), I32(lane)) for lane in range(8)]
        while len(sums) > 1:
            sums = [builder.fadd(a, b) for a, b in zip(sums[::2], sums[1::2])]
        return sums[0]

    return numba.float64(point, y, size, numba.intp, numba.intp), emit


def _longer_half(context: Any, point: Any, start: Any) -> Any:
    """The greater squared length of the even pairs and the odd pairs of a segment."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def some(lanes: range) -> Any:
            return builder.shuffle_vector(sums, sums, ir.VectorType(I32, len(lanes))([*lanes]))

        sums = Emitter(context, builder, SEGMENT).load(F32, (point, values[0]), values[1])
        sums = builder.fmul(sums, sums)
        while (half := sums.type.count // 2) > 2:
            sums = builder.fadd(some(range(half)), some(range(half, 2 * half)))
        sums = builder.fadd(some(range(0, 4, 2)), some(range(1, 4, 2)))
        even, odd = (builder.extract_element(sums, I32(lane)) for lane in range(2))
        return builder.select(builder.fcmp_ordered(">", even, odd), even, odd)

    return numba.float32(point, numba.intp), emit


def _prefetch(context: Any, x: Any, row: Any) -> Any:
    """Start to bring a row into the CPU's cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        line, emitter = cgutils.intp_t(512 // x.dtype.bitwidth), Emitter(context, builder, 1)
        width = emitter.length((x, values[0]), 1)
        with cgutils.for_range_slice(builder, cgutils.intp_t(0), width, line) as (j, _):
            place = emitter.pointer((x, values[0]), [values[1], j], ir.IntType(8), 1)
            call(builder, "llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(3), I32(1))

    return numba.void(x, numba.intp), emit


lowest, bins_within, eight_sums = map(intrinsic, (_lowest, _bins_within, _eight_sums))
longer_half, prefetch = map(intrinsic, (_longer_half, _prefetch))
