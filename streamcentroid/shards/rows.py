"""Whole rows, fetched by number and brought to one schema."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from streamcentroid.errors import InputError
from streamcentroid.shards import columns as naming
from streamcentroid.shards.arrays import convert, repeated, takeable_type, to_arrow
from streamcentroid.shards.blocks import Array, slices
from streamcentroid.shards.chunks import Chunk
from streamcentroid.shards.formats.npy import as_batch
from streamcentroid.shards.listing import Listing
from streamcentroid.shards.points import is_tagged
from streamcentroid.shards.read_ahead import read_ahead
from streamcentroid.shards.spans import ArraySpan, FileSpan, Span
from streamcentroid.shards.taking import (
    MOST_ROWS,
    batch_rows,
    joined,
    narrowed,
    taken,
    whole_costs,
)
from streamcentroid.shards.vectors import Layout

IN_HAND = 12 << 20  # a thread's batch, the rows taken from it, and those that it has read ahead
WRITING = 24 << 20  # a row group of the output, and its encoder
ORDERING = 12 << 20  # rows that wait for their turn
FREED_LATE = 32 << 20  # what the allocator keeps in a long run
PER_ROW = 32  # the sorted row numbers, and where each belongs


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
        self._rebuilt = any(  # by equality, which ignores what a writer calls a list's items
            kind != self._kinds[name][0] for name in layout.columns for kind in self._kinds[name]
        )
        if inherited:
            self._rebuilt |= inherited.layout != layout
            stored = np.result_type(layout.stored, inherited.layout.stored)
            self._layout = layout if layout.bits else replace(layout, stored=stored)
        self.names = list(self._kinds)

    @cached_property
    def schema(self) -> pa.Schema:
        for shard, schema in self._listing.schemas.items():
            naming.require(schema.names, schema.names, shard)
        kinds = self._kinds
        if self._rebuilt:
            empty = self._layout.write(np.empty((0, sum(self._layout.lengths))))
            kinds = kinds | {name: [array.type] for name, array in empty.items()}
        first = next(iter(self._listing.schemas.values()))
        tags = {field.name: field.metadata for field in first if is_tagged(field)}
        return pa.schema(
            pa.field(name, self._common(name, kinds[name]), metadata=tags.get(name))
            for name in kinds
        )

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

    def is_converted(self, name: str) -> bool:
        """Whether this is a vector column that is made anew, as the shards' vectors differ."""
        return self._rebuilt and name in self._layout.columns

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

    def conform(
        self, batch: pa.RecordBatch, schema: pa.Schema, layout: Layout | None = None
    ) -> pa.Table:
        """Stored rows in `schema`, with nulls for the columns that their shard lacks."""
        layout = layout or self._listing.layout
        arrays = dict(zip(batch.schema.names, batch.columns))
        if self._rebuilt and any(map(self.is_converted, schema.names)):
            values = layout.read(batch)[0]
            if layout.bits and layout != self._layout:
                values = self._layout.unpack(layout.pack(values))
            arrays |= self._layout.write(values)
        columns = [
            convert(arrays[f.name], f) if f.name in arrays else pa.nulls(len(batch), f.type)
            for f in schema
        ]
        return pa.Table.from_arrays(columns, schema=schema)

    @cached_property
    def _costs(self) -> tuple[int, int]:
        inherited = self._inherited.spans if self._inherited else []
        return whole_costs(self._listing.spans + inherited)

    @property
    def whole_bytes(self) -> int:
        """The size of a row where they are heaviest, on average."""
        return self._costs[1]

    @property
    def reader_bytes(self) -> int:
        """What one thread holds while it reads whole rows."""
        return self._costs[0] + min(IN_HAND, 4 * self._listing.rows * self.whole_bytes)

    def writer_bytes(self, count: int) -> int:
        size = count * self.whole_bytes
        return min(WRITING, 8 * size) + min(FREED_LATE, size // 16)

    def least_bytes(self, count: int) -> int:
        """The least memory in which `count` whole rows can be put in order and written."""
        ordering = min(ORDERING, 4 * count * self.whole_bytes) + PER_ROW * count
        return self.reader_bytes + self.writer_bytes(count) + ordering

    def inherited(self) -> Iterator[tuple[pa.Table, pa.RecordBatch, str | None, int]]:
        """Every row of the second listing: conformed, as stored, and from which file and row."""
        if self._inherited is None:
            return
        layout = self._inherited.layout
        for span in self._inherited.spans:
            names, stored = self._carried(span.schema), span.schema.names
            names += [name for name in layout.columns if name not in names]
            for row, batch in span.batches(stored, batch_rows(span, stored)):
                table = self.conform(batch.select(names), self.schema, layout)
                yield table, batch, span.name, row - span.first

    def places(self, rows: Array) -> tuple[pa.Array, Array]:
        """Each row's file, and its number there."""
        starts, firsts, files = self._places
        owners = starts.searchsorted(rows, "right") - 1
        return files.take(to_arrow(owners)), rows - firsts[owners]

    @cached_property
    def _places(self) -> tuple[Array, Array, pa.Array]:
        spans = self._listing.spans
        files = pa.concat_arrays([repeated(span.name, 1) for span in spans])
        return np.array([s.start for s in spans]), np.array([s.first for s in spans]), files

    def read(self, rows: Array, schema: pa.Schema, threads: int) -> Iterator[pa.Table]:
        """The rows with these ascending, distinct numbers, in tables of a few megabytes."""
        spans = self._listing.spans
        shares = np.split(rows, rows.searchsorted([span.start for span in spans[1:]]))
        streams = (
            ((table,) for table in joined(self._read(span, share, schema)))
            for span, share in zip(spans, shares)
            if len(share)
        )
        return (table for (table,) in read_ahead(streams, threads))

    def _read(self, span: Span, rows: Array, schema: pa.Schema) -> Iterator[pa.Table]:
        layout, wanted = self._listing.layout, set(schema.names)
        has_vectors = bool(wanted & set(layout.columns))
        if isinstance(span, ArraySpan):
            for some in slices(len(rows), batch_rows(span, ())):
                x = self._kept_vectors(rows[some])
                x = span.array[rows[some] - span.start] if x is None else x
                yield self.conform(as_batch(x), schema)
            return
        if has_vectors:
            wanted |= set(layout.columns)
        remade = layout.columns if has_vectors and self._kept else ()
        names = [name for name in span.schema.names if name in wanted and name not in remade]
        names = names if names or remade else span.schema.names[:1]  # to count the rows by
        size = batch_rows(span, names) if names else MOST_ROWS
        if isinstance(span, FileSpan):
            span = replace(span, parts=narrowed(span, rows - span.first, size))
        for first, batch in span.batches(names, size, end=int(rows[-1]) + 1):
            start, end = rows.searchsorted([first, first + len(batch)])
            for some in slices(end - start, batch_rows(span, ()) if remade else size):
                here = rows[start:end][some]
                arrays = taken(batch, here - first)
                if remade and (x := self._kept_vectors(here)) is not None:
                    arrays |= {n: a.cast(self._kinds[n][0]) for n, a in layout.write(x).items()}
                yield self.conform(pa.record_batch(arrays), schema)

    def _kept_vectors(self, rows: Array) -> Array | None:
        return self._kept.x[self._kept.rows.searchsorted(rows)] if self._kept else None
