"""Comparing stored tables with recomputed ones."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from streamcentroid.errors import InputError
from streamcentroid.results.format_1 import same_keys
from streamcentroid.shards.arrays import nulls, plain, to_numpy
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.cells import TEXT


def in_step(
    stored: Iterable[pa.Table], fresh: Iterable[pa.Table], skip: int = 0
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Tables of equal length from both, while both last, after `skip` rows of the stored."""
    others = filter(len, fresh)
    other = pa.Table.from_arrays([], [])
    for table in stored:
        table, skip = table[skip:], max(0, skip - len(table))
        while len(table):
            if not len(other) and (other := next(others, None)) is None:
                return
            size = min(len(table), len(other))
            yield table[:size], other[:size]
            table, other = table[size:], other[size:]


def column_of(table: pa.Table, name: str) -> pa.Array:
    if name not in table.column_names:
        raise InputError(f'The result has lost its "{name}" column. Run the job again.')
    return pa.concat_arrays([pa.nulls(0, table[name].type), *table[name].chunks])


def numbers_in(table: pa.Table, name: str) -> Array:
    """One of our own columns as floats, with NaN for whatever is not a number."""
    values = plain(column_of(table, name))
    if not pa.types.is_integer(values.type) and not pa.types.is_floating(values.type):
        return np.full(len(values), np.nan)
    return np.where(nulls(values), np.nan, to_numpy(values))


def same_values(stored: pa.Array, found: pa.Array) -> bool:
    """Equality in which NaN equals NaN, and types may differ as writing or joining makes them."""
    if stored.equals(found):
        return True
    stored, found = plain(stored), plain(found)
    if stored.type in TEXT and not pa.types.is_nested(found.type):
        with suppress(pa.ArrowException):
            found = found.cast(stored.type)
    return all(a == b or repr(a) == repr(b) for a, b in zip(stored.to_pylist(), found.to_pylist()))


def same_column(
    name: str, stored: pa.Table, found: pa.Table, old_keys: Container[str] = ()
) -> bool:
    same = same_keys if name in old_keys else same_values
    return same(column_of(stored, name), column_of(found, name))


def wrong_column(name: str) -> str:
    return f'the stored "{name}" column is wrong'
