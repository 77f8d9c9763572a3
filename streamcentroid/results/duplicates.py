"""The table of dropped rows, each with its kept row."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamcentroid.results.files import free_names
from streamcentroid.results.picks import fetch
from streamcentroid.shards.arrays import convert, to_arrow
from streamcentroid.shards.blocks import Array, slices
from streamcentroid.shards.columns import common_type
from streamcentroid.shards.rows import Rows

Means = tuple[int, int, Path | None]  # memory, threads and the scratch folder, for each read
TABLE_ROWS = 1 << 16


def column_names(keep: Sequence[str], has_from: bool) -> dict[str, str]:
    ours = ["row", "kept_row", "distance", *["inherited"] * has_from]
    names = free_names(ours, keep)
    theirs = free_names((f"kept_{name}" for name in keep), [*keep, *names.values()])
    return names | {f"kept {name}": free for name, free in zip(keep, theirs.values())}


class _Stream:
    """Columns of rows that are fetched in one read, handed out as many at a time as are asked."""

    def __init__(self, rows: Rows | None, numbers: Array, schema: pa.Schema, means: Means) -> None:
        self._schema, self._left = schema, schema.empty_table()
        self._names = [name for name in schema.names if rows and name in rows.names]
        self._fetched = fetch(rows, numbers, *means, self._names) if rows else iter(())

    def peek(self) -> int:
        """How many rows are at hand."""
        if self._names and not len(self._left) and (found := next(self._fetched, None)):
            arrays = [
                convert(found.table[f.name].combine_chunks(), f)
                if f.name in self._names
                else pa.nulls(len(found.table), f.type)
                for f in self._schema
            ]
            self._left = pa.Table.from_arrays(arrays, schema=self._schema)
        return len(self._left) or TABLE_ROWS

    def take(self, count: int) -> pa.Table:
        if not self._names:
            nulls = [pa.nulls(count, kind) for kind in self._schema.types]
            return pa.Table.from_arrays(nulls, schema=self._schema)
        taken, self._left = self._left[:count], self._left[count:]
        return taken


class DroppedRows(NamedTuple):
    rows: Array
    kept_rows: Array
    distances: Array
    inherited: Array
    names: dict[str, str]
    keep: Sequence[str]
    own: Rows
    given: Rows | None
    means: Means

    def _schemas(self) -> tuple[pa.Schema, pa.Schema]:
        """The columns to keep, of the dropped rows and of the kept ones."""
        own, kept = [self.own.schema.field(name) for name in self.keep], []
        for field in own:
            kinds = [field.type]
            if self.given and field.name in self.given.names:
                given = self.given.schema.field(field.name).type
                kinds = [given, field.type] if "inherited" in self.names else [given]
            kept.append(field.with_type(common_type(kinds) or pa.large_string()))
        return pa.schema(own), pa.schema(kept)

    def _table(self, part: slice, own: Sequence[Any] = (), kept: Sequence[Any] = ()) -> pa.Table:
        ours = [self.rows[part].astype(np.int64), self.kept_rows[part].astype(np.int64)]
        ours += [self.distances[part], *[self.inherited[part]] * ("inherited" in self.names)]
        columns = dict(zip(self.names.values(), map(to_arrow, ours)))
        for name, first, second in zip(self.keep, own, kept):
            columns |= {name: first, self.names[f"kept {name}"]: second}
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def tables(self, names: Sequence[str] = ()) -> Iterator[pa.Table]:
        """With `names`, only our own columns are wanted."""
        if names or not self.keep:
            yield from map(self._table, slices(len(self.rows), TABLE_ROWS) or [slice(0)])
            return
        schemas, done = self._schemas(), 0
        yield self._table(slice(0), *(schema.empty_table().columns for schema in schemas))
        own = _Stream(self.own, self.rows, schemas[0], self.means)
        kept = _Stream(self.own, self.kept_rows[~self.inherited], schemas[1], self.means)
        given = _Stream(self.given, self.kept_rows[self.inherited], schemas[1], self.means)
        while done < len(self.rows):
            is_given = self.inherited[done : done + own.peek()]
            fits = np.cumsum(~is_given) <= (kept.peek() if not is_given.all() else 0)
            fits &= np.cumsum(is_given) <= (given.peek() if is_given.any() else 0)
            is_given = is_given[fits]
            both = pa.concat_tables([kept.take((~is_given).sum()), given.take(is_given.sum())])
            if is_given.any() and not is_given.all():
                both = both.take(to_arrow(is_given.argsort(kind="stable").argsort()))
            part = slice(done, done := done + len(is_given))
            yield self._table(part, own.take(len(is_given)).columns, both.columns)
