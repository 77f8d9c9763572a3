"""Turns a piece into chunks of usable vectors: filtered, validated and keyed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from streamcentroid.errors import InputError
from streamcentroid.shards.arrays import convert, nulls, plain, to_arrow, to_numpy
from streamcentroid.shards.blocks import Array, gather, slices, tiles
from streamcentroid.shards.chunks import Chunk, Tally, join
from streamcentroid.shards.formats.base import BATCH_BYTES
from streamcentroid.shards.skipping import without_unwanted_parts
from streamcentroid.shards.spans import ArraySpan, Piece, Span, is_unwanted
from streamcentroid.shards.vectors import Fault, Layout

if TYPE_CHECKING:
    from streamcentroid.shards.conditions import Condition

LARGEST = 1e151  # sums of squares stay finite up to here
SMALLEST = 1e-151


def _magnitudes(x: Array) -> tuple[list[Fault], float]:
    """The rows that hold NaN, infinity or an enormous value, and a `Tally.peak`."""
    if x.dtype.kind != "f":
        return [], 1.0
    if x.dtype.itemsize == 2:
        bits = x.view(x.dtype.str.replace("f", "u"))
        signed = bits.view(bits.dtype.str.replace("u", "i"))  # finds the positive ones
        sound = bits.max(initial=0) < 0xFC00 and signed.max(initial=0) < 0x7C00
        peak = 1.0 if sound else np.inf
    elif x.dtype.itemsize == 4 and x.flags.forc:
        with np.errstate(all="ignore"):
            peak = 1.0 if np.dot(flat := x.ravel("K"), flat) < np.inf else np.inf
    else:
        peak = float(np.maximum(x.max(initial=0), -x.min(initial=0)))
    if peak <= LARGEST:
        return [], peak
    peaks = np.concatenate([np.abs(x[tile]).max(axis=1) for tile in tiles(*x.shape)]).astype(float)
    finite = np.isfinite(peaks)
    huge = f"is past {LARGEST:g}, where squares overflow float64 (rescale the column)"
    faults = [
        Fault(~finite, lambda i: f"holds {'NaN' if np.isnan(peaks[i]) else 'infinity'}"),
        Fault(finite & (peaks > LARGEST), lambda i: f"holds a value that {huge}"),
    ]
    return faults, float(peaks[peaks <= LARGEST].max(initial=0))


def selected(conditions: tuple["Condition", ...], batch: pa.RecordBatch) -> Array | None:
    """A mask of the rows that meet the conditions, if there are any."""
    masks = [condition.holds(batch) for condition in conditions]
    return np.logical_and.reduce(masks) if masks else None


def group_keys(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """A key column in the type that all shards share."""
    keys = plain(array).cast(kind)
    if pa.types.is_floating(kind):  # -0.0 is 0.0, and every NaN is one group
        values = to_numpy(keys) + 0
        values[np.isnan(values)] = np.nan
        return to_arrow(values, to_numpy(keys.is_valid()))
    return keys


def _places(keys: pa.Array, every: pa.Array) -> Array:
    """Where each key stands among all. Only the batch's are hashed, as Arrow copies those."""
    import pyarrow.compute as pc

    own = pc.dictionary_encode(keys, null_encoding="encode")
    found = pc.index_in(every, own.dictionary)
    present, places = np.flatnonzero(~nulls(found)), np.zeros(len(own.dictionary), np.int32)
    places[to_numpy(found)[present]] = present
    return places[to_numpy(own.indices)]


class ChunkReader(NamedTuple):
    """How pieces become chunks. Small, so that it can travel to a worker with each piece."""

    layout: Layout
    chunk_rows: int
    domain: Callable[[Array], list[Fault]]  # the vectors that the metric cannot take
    skip_invalid: bool = False
    conditions: tuple["Condition", ...] = ()
    other_columns: tuple[str, ...] = ()  # all that conditions, the key and `carry` need
    key: pa.Field | None = None
    keys: pa.Array | None = None  # every value of the key, sorted: a group's number is its index
    carry: pa.Schema | None = None
    remedy: str = "Fix the data, or pass --on-invalid skip."

    def chunks(self, piece: Piece, trusted: bool = False) -> Iterator[Chunk]:
        """The piece's chunks. `trusted` says that an earlier pass found every value sound."""
        waiting: list[Chunk] = []
        count = carried = 0
        for whole in piece:
            span = self.narrowed(whole)
            if span.rows < whole.rows:
                nothing = np.empty((0, self.layout.width), self.layout.dtype)
                tally = Tally(filtered=whole.rows - span.rows)
                yield Chunk(np.empty(0, np.int64), nothing, tally=tally)
            for chunk in self._read(span, trusted) if span.parts else ():
                waiting.append(chunk)
                count += len(chunk) + len(chunk.skipped)
                carried += 0 if chunk.carried is None else chunk.carried.nbytes
                if count >= self.chunk_rows // 2 or len(waiting) >= 256 or carried >= BATCH_BYTES:
                    yield join(waiting)
                    waiting, count, carried = [], 0, 0
        if waiting:
            yield join(waiting)

    def narrowed(self, span: Span) -> Span:
        """The span less the parts that are known, without their vectors, to have no wanted row."""
        if not self.conditions:
            return span
        span, wanted = (
            without_unwanted_parts(span, self.conditions),
            partial(selected, self.conditions),
        )
        return replace(span, parts=[]) if is_unwanted(span, self.other_columns, wanted) else span

    def _read(self, span: Span, trusted: bool) -> Iterator[Chunk]:
        if isinstance(span, ArraySpan) and not self.other_columns:
            for tile in slices(len(span.array), self.chunk_rows):
                yield self._sift(span, span.start + tile.start, span.array[tile], [], None, trusted)
            return
        columns = list(dict.fromkeys(self.layout.columns + self.other_columns))
        for first, batch in span.batches(columns, self.batch_rows(span)):
            yield self._sift(span, first, *self.layout.read(batch), batch, trusted)

    def batch_rows(self, span: Span) -> int:
        """Fewer than `chunk_rows` where the rows are much wider than their vectors."""
        usual = 4 * sum(self.layout.lengths) * max(4, self.layout.stored.itemsize) + 64
        widest = max(part.size for part in span.parts)
        return max(1, self.chunk_rows * usual // max(usual, widest))

    def _sift(
        self,
        span: Span,
        first: int,
        x: Array,
        faults: list[Fault],
        batch: pa.RecordBatch | None,
        trusted: bool,
    ) -> Chunk:
        values, x, count, peak = x, self.layout.pack(x), len(x), 0.0
        if not trusted:
            unsound, peak = _magnitudes(values)
            peak = 1.0 if self.layout.bits else peak
            with np.errstate(all="ignore"):
                faults = faults + unsound + self.layout.misfits(values) + self.domain(x)
        wanted = selected(self.conditions, batch)
        if wanted is not None:
            faults = [fault._replace(rows=fault.rows & wanted) for fault in faults]
        faults = [fault for fault in faults if fault.rows.any()]
        chunk = Chunk(np.arange(first, first + count), x, columnar=len(self.layout.columns) > 1)
        if batch is not None:
            self._attach(chunk, batch, wanted)
        usable, misshapen = wanted, 0
        if faults:
            bad = np.logical_or.reduce([fault.rows for fault in faults])
            if not self.skip_invalid:
                raise self._refusal(span, first, int(bad.argmax()), faults)
            skippable = np.logical_or.reduce([f.rows & (not f.remedy) for f in faults])
            if (bad & ~skippable).any():
                raise self._refusal(span, first, int((bad & ~skippable).argmax()), faults)
            chunk.skipped = chunk.rows[bad]
            usable = ~bad if wanted is None else wanted & ~bad
            misshapen = max((int(f.rows.sum()) for f in faults if f.is_length), default=0)
        if usable is not None and not usable.all():
            chunk.rows, chunk.x = chunk.rows[usable], gather(x, usable)
            chunk.groups = None if chunk.groups is None else chunk.groups[usable]
            peak = 0.0 if trusted or not len(chunk) else _magnitudes(chunk.x)[1]
        used, skipped = len(chunk), len(chunk.skipped)
        chunk.tally = Tally(used, skipped, count - used - skipped, misshapen, peak)
        return chunk

    def _attach(self, chunk: Chunk, batch: pa.RecordBatch, wanted: Array | None) -> None:
        """Give a chunk its rows' groups, and the columns that are carried along."""
        if self.key is not None and self.keys is not None:
            keys = group_keys(batch.column(self.key.name), self.key.type)
            chunk.groups = _places(keys, self.keys)
        if self.carry is not None:
            arrays = [convert(batch.column(kept.name), kept) for kept in self.carry]
            chunk.carried = pa.Table.from_arrays(arrays, schema=self.carry)
            if wanted is not None:
                chunk.carried = chunk.carried.filter(to_arrow(wanted))

    def _refusal(self, span: Span, first: int, index: int, faults: list[Fault]) -> InputError:
        fault = next(fault for fault in faults if fault.rows[index])
        names = [fault.column] if fault.column else self.layout.columns
        subject = f'"{names[0]}"' if len(names) == 1 else "the vector"
        place = f"{span.name}, row" if span.name else "Row"
        row = first + index - span.first
        remedy = fault.remedy or self.remedy
        return InputError(f"{place} {row:,}: {subject} {fault.describe(index)}. {remedy}")
