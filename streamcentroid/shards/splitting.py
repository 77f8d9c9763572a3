"""Divides an input's usable rows in two, with all their columns, in one read of the shards."""

import numpy as np
import pyarrow as pa

from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunk_reader import ChunkReader, selected
from streamcentroid.shards.formats.base import Part
from streamcentroid.shards.read_ahead import Stream, read_ahead
from streamcentroid.shards.rows import Rows
from streamcentroid.shards.source import Source
from streamcentroid.shards.spans import Span, TableSpan
from streamcentroid.shards.taking import batch_rows, taken


def _usable(reader: ChunkReader, batch: pa.RecordBatch) -> Array:
    """A mask of the rows that passes visit."""
    if not reader.skip_invalid:
        wanted = selected(reader.conditions, batch)
        return np.ones(len(batch), bool) if wanted is None else wanted
    span = TableSpan(0, [Part(0, len(batch), None, 0, 0, 0, 0, True)], pa.table(batch))
    usable = np.zeros(len(batch), bool)
    for chunk in reader.chunks((span,)):
        usable[chunk.rows] = True
    return usable


def split(
    source: Source, rows: Rows, schema: pa.Schema, listed: Array, with_listed: bool, threads: int
) -> Stream:
    """In input order, tables of the usable rows that are not `listed`, and of those that are."""
    reader = source.reader._replace(key=None, carry=None)

    def halves(span: Span) -> Stream:
        if not (span := reader.narrowed(span)).parts:
            return
        for first, batch in span.batches(span.schema.names, batch_rows(span, ())):
            here = listed[slice(*listed.searchsorted([first, first + len(batch)]))] - first
            others = _usable(reader, batch)
            others[here] = False
            yield tuple(
                rows.conform(pa.record_batch(taken(batch, index)), schema)
                if len(index)
                else pa.Table.from_batches([], schema)
                for index in (np.flatnonzero(others), here if with_listed else here[:0])
            )

    return read_ahead(map(halves, source.listing.spans), threads)
