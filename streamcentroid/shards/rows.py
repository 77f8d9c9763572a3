"""Whole rows, fetched by number and brought to one schema."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from streamcentroid.errors import InputError
from streamcentroid.shards import columns as naming
from streamcentroid.shards.arrays import convert, plain, repeated, takeable, takeable_type, to_arrow
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunks import Chunk, positions_by_value
from streamcentroid.shards.formats.base import Part
from streamcentroid.shards.formats.npy import as_batch
from streamcentroid.shards.listing import Listing
from streamcentroid.shards.spans import ArraySpan, FileSpan, Span
from streamcentroid.shards.vectors import Layout

BATCH_BYTES = 2 << 20
Mapper = Callable[[Callable[[int], pa.Table], Iterable[int]], Iterable[pa.Table]]


class Rows:
    """Gives rows from differing shards one schema, in which no value is rounded or lost."""

    def __init__(
        self, listing: Listing, inherited: Listing | None = None, drop: Iterable[str] = ()
    ) -> None:
        """`inherited` is a second input, all of whose rows are wanted less the columns `drop`."""
        self._listing, self._inherited, self._drop = listing, inherited, set(drop)
        self._layout = layout = listing.layout
        self._kept: Chunk | None = None
        self._kinds: dict[str, list[pa.DataType]] = {}
        for source in filter(None, (listing, inherited)):
            for schema in source.schemas.values():
                carried = set(schema.names if source is listing else self._carried(schema))
                for field in (field for field in schema if field.name in carried):
                    self._kinds.setdefault(field.name, []).append(takeable_type(field.type))
        self._rebuilt = any(len(set(self._kinds[name])) > 1 for name in layout.columns)
        if inherited:
            self._rebuilt |= inherited.layout != layout
            stored = np.result_type(layout.stored, inherited.layout.stored)
            self._layout = layout if layout.bits else replace(layout, stored=stored)
        self.names = list(self._kinds)
        self.whole_bytes = max(map(_whole_bytes, listing.spans))

    @cached_property
    def schema(self) -> pa.Schema:
        for shard, schema in self._listing.schemas.items():
            naming.require(schema.names, schema.names, shard)
        kinds = self._kinds
        if self._rebuilt:
            empty = self._layout.write(np.empty((0, sum(self._layout.lengths))))
            kinds = kinds | {name: [array.type] for name, array in empty.items()}
        return pa.schema([(name, self._common(name, kinds[name])) for name in kinds])

    @cached_property
    def can_rebuild(self) -> bool:
        """Whether the files' vector columns can be made again, just as they are, from vectors."""
        layout = self._listing.layout
        if not self._listing.shards or layout.bits or self._rebuilt:
            return False
        value = pa.from_numpy_dtype(layout.stored)
        for name, length in zip(layout.columns, layout.lengths):
            kind = self._kinds[name][0]
            is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
            if is_list != (length > 1) or (kind.value_type if is_list else kind) != value:
                return False
        return True

    def keep(self, picks: Chunk) -> None:
        """Take the vectors of all rows that will be fetched, so as not to read them."""
        self._kept = picks.in_order()

    def copy_out(self, rows: Array) -> None:
        """Copy these rows out of an array, whose owner may change it before they are fetched."""
        spans = [span for span in self._listing.spans if isinstance(span, ArraySpan)]
        if spans:
            rows = np.sort(rows)
            parts = np.split(rows, rows.searchsorted([span.start for span in spans[1:]]))
            x = np.concatenate([span.array[at - span.start] for span, at in zip(spans, parts)])
            self.keep(Chunk(rows, x))

    def _carried(self, schema: pa.Schema) -> list[str]:
        """The inherited columns that keep their names."""
        assert self._inherited
        renamed = set(self._inherited.layout.columns) - set(self._layout.columns)
        return [name for name in schema.names if name not in self._drop | renamed]

    @staticmethod
    def _common(name: str, kinds: list[pa.DataType]) -> pa.DataType:
        common = naming.common_type(kinds)
        if common is None and any(map(pa.types.is_nested, kinds)):
            found = " and ".join(map(str, dict.fromkeys(kinds)))
            raise InputError(
                f'"{name}" has types {found} in different files, so one result cannot hold their '
                "rows. Rewrite the files with one type."
            )
        lossy = {pa.int64(), pa.uint64()} <= set(kinds)
        return pa.large_string() if common is None or lossy else common

    def _conform(self, batch: pa.RecordBatch, layout: Layout, names: Sequence[str]) -> pa.Table:
        arrays = {name: batch.column(name) for name in names}
        if self._rebuilt:
            values = layout.read(batch)[0]
            if layout.bits and layout.stored != self._layout.stored:
                values, stored = layout.pack(values), self._layout.stored
                count = self._layout.dimensions
                is_bool = stored.kind == "b"
                values = np.unpackbits(values, 1, count) if is_bool else values.view(stored)
            arrays |= self._layout.write(values)
        for field in self.schema:
            array = arrays.get(field.name, pa.nulls(len(batch), field.type))
            arrays[field.name] = convert(array, field)
        return pa.Table.from_arrays(
            [arrays[name] for name in self.schema.names], schema=self.schema
        )

    def row_bytes(self) -> int:
        """A generous guess at the size of a whole row."""
        first = self._listing.spans[0]
        return max(len(self.schema), _row_bytes(first, first.schema.names), self.whole_bytes)

    def inherited(self) -> Iterator[tuple[pa.Table, pa.RecordBatch, str | None, int]]:
        """Every row of the second listing: conformed, as stored, and from which file and row."""
        if self._inherited is None:
            return
        for span in self._inherited.spans:
            names, stored = self._carried(span.schema), span.schema.names
            for row, batch in span.batches(stored, _batch_rows(span, stored)):
                table = self._conform(batch, self._inherited.layout, names)
                yield table, batch, span.name, row - span.first

    def fetch(self, rows: Array, mapper: Mapper) -> tuple[pa.Table, pa.ChunkedArray, Array]:
        """These rows in this order, with each one's file and its row number there."""
        spans, schema = self._listing.spans, self.schema
        distinct, order = np.unique(rows, return_inverse=True)
        owners = np.searchsorted([span.start for span in spans], distinct, "right") - 1
        wanted = {owner: distinct[at] for owner, at in positions_by_value(owners).items()}
        tables = list(mapper(lambda owner: self._fetch(spans[owner], wanted[owner]), wanted))
        files = [repeated(spans[owner].name, len(found)) for owner, found in wanted.items()]
        firsts = np.array([span.first for span in spans])[owners]
        table = pa.concat_tables([pa.Table.from_batches([], schema), *tables])
        index = to_arrow(order)
        names = pa.chunked_array(files, pa.string()).take(index)
        return table.take(index), names, (distinct - firsts)[order]

    def _fetch(self, span: Span, rows: Array) -> pa.Table:
        layout, names = self._listing.layout, span.schema.names
        x = self._kept.x[self._kept.rows.searchsorted(rows)] if self._kept else None
        if isinstance(span, ArraySpan):
            x = span.array[rows - span.start] if x is None else x
            return self._conform(as_batch(x), layout, names)
        written = {} if x is None else layout.write(x)
        rebuilt = {name: array.cast(self._kinds[name][0]) for name, array in written.items()}
        read = [name for name in names if name not in rebuilt]
        size = _batch_rows(span, read)
        if isinstance(span, FileSpan):
            span = replace(span, parts=_narrowed(span, rows - span.first, size))
        tables = []
        for first, batch in span.batches(read, size, end=int(rows[-1]) + 1):
            here = slice(*np.searchsorted(rows, [first, first + len(batch)]))
            if here.start < here.stop:
                index = to_arrow(rows[here] - first)
                arrays = {name: _take(batch.column(name), index) for name in read}
                arrays |= {name: array[here] for name, array in rebuilt.items()}
                tables.append(self._conform(pa.record_batch(arrays), layout, names))
        return pa.concat_tables(tables).combine_chunks()


def _take(array: pa.Array, index: pa.Array) -> pa.Array:
    if isinstance(array, pa.DictionaryArray):  # decoded only afterwards, as it may be large
        return array.take(index)
    return takeable(array).take(index)


def _narrowed(span: FileSpan, rows: Array, size: int) -> list[Part]:
    """The least that must be read to reach these rows of the shard."""
    parts = []
    for part in span.parts:
        first, last = rows.searchsorted([part.start, part.start + part.rows])
        here = rows[first:last] - part.start
        if len(here) and part.divisible and part.held_whole <= BATCH_BYTES:
            for run in np.split(here, np.flatnonzero(np.diff(here) > size // 8) + 1):
                lead, count = int(run[0]), int(run[-1] - run[0]) + 1
                parts.append(
                    part._replace(start=part.start + lead, rows=count, skip=part.skip + lead)
                )
        elif len(here):
            parts.append(part)
    return parts


def _whole_bytes(span: Span) -> int:
    return max(part.size_whole for part in span.parts)


def _row_bytes(span: Span, names: Sequence[str]) -> int:
    """What these columns of a row may take. Footers understate dictionary-encoded text."""
    kinds = [takeable_type(span.schema.field(name).type) for name in names]
    if all(map(pa.types.is_primitive, kinds)):
        return 8 * len(kinds)
    if span.rows <= 64:
        return _whole_bytes(span)
    _, batch = next(span.batches(names, 8))
    return max(
        _whole_bytes(span), sum(plain(array).nbytes for array in batch.columns) // len(batch)
    )


def _batch_rows(span: Span, names: Sequence[str]) -> int:
    return max(1, min(1 << 15, BATCH_BYTES // max(1, _row_bytes(span, names))))
