"""The groups of an input: every value of its key column, with its number of rows.

Only the columns of the key and of the conditions are read, and no vector.
"""

import threading
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamcentroid.errors import InputError
from streamcentroid.shards.arrays import to_arrow, to_numpy
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunk_reader import group_keys, selected
from streamcentroid.shards.chunks import Tally
from streamcentroid.shards.columns import common_type
from streamcentroid.shards.respelling import respell
from streamcentroid.shards.source import Source
from streamcentroid.shards.spans import Piece
from streamcentroid.threads import map_on_threads

Counts = tuple[pa.Array, Array]
Check = Callable[[int, int], None]  # is told the groups so far and their keys' bytes, and may raise
BATCH_ROWS = 1 << 14
LENGTHS = 1 << 24  # a digest's low bits hold its key's length


def _wanted(source: Source, piece: Piece) -> Iterator[pa.Array]:
    """The keys of the rows that meet the conditions. Without a key column, they are all null."""
    reader, key = source.reader, source.reader.key
    for span in piece:
        for _, batch in span.batches(
            reader.other_columns, min(BATCH_ROWS, reader.batch_rows(span))
        ):
            try:
                keys = group_keys(batch[key.name], key.type) if key else pa.nulls(len(batch))
            except pa.ArrowInvalid as error:
                assert key
                raise InputError(
                    f'{span.name}: "{key.name}" does not fit {key.type}, the type that the '
                    f"other files need: {error}. Rewrite them with one type."
                ) from error
            wanted = selected(reader.conditions, batch)
            yield keys if wanted is None else keys.filter(to_arrow(wanted))


def matching_rows(source: Source, threads: int) -> int:
    """How many rows meet the conditions."""
    counts = map_on_threads(lambda p: sum(map(len, _wanted(source, p))), source.pieces, threads)
    return sum(counts)


class _Census:
    """Counts by key, from any thread. New ones wait until they are worth a merge."""

    def __init__(self, kind: pa.DataType, check: Check) -> None:
        self._keys, self._sizes = [pa.nulls(0, kind)], [np.zeros(0, int)]
        self._waiting, self._check, self._lock = 0, check, threading.Lock()

    def add(self, keys: pa.Array, weight: int) -> None:
        found = pc.value_counts(keys)
        with self._lock:
            self._check(len(self._keys[0]), self._keys[0].nbytes)
            self._keys.append(found.field("values"))
            self._sizes.append(weight * to_numpy(found.field("counts")))
            self._waiting += self._keys[-1].nbytes
            if self._waiting > max(8 * BATCH_ROWS, self._keys[0].nbytes // 2):
                self.merged()

    def merged(self) -> Counts:
        """The keys come out sorted, with null last."""
        every, self._keys, self._waiting = pa.concat_arrays(self._keys), [], 0
        ranks = to_numpy(pc.rank(every, tiebreaker="dense")).astype(int) - 1
        self._sizes = [np.bincount(ranks, np.concatenate(self._sizes)).astype(int)]
        examples = np.empty(len(self._sizes[0]), int)
        examples[ranks] = np.arange(len(ranks))
        self._keys = [every.take(to_arrow(examples))]
        del every
        pa.default_memory_pool().release_unused()
        return self._keys[0], self._sizes[0]


def _count(
    sources: list[Source],
    threads: int,
    check: Check,
    kind: pa.DataType,
    change: Callable[..., pa.Array],
) -> Counts:
    """The keys of all the sources, each with its rows in the first."""
    census = _Census(kind, check)

    def count(work: tuple[Source, Piece]) -> None:
        for keys in _wanted(*work):
            census.add(change(keys), weight=work[0] is sources[0])

    list(map_on_threads(count, [(s, piece) for s in sources for piece in s.pieces], threads))
    return census.merged()


def key_together(source: Source, also: Source | None, check: Check, threads: int = 1) -> Counts:
    """Give both sources the same group numbers, and count the first's rows."""
    if also:
        respell(also, source)
    sources = [source, also] if also else [source]
    fields = [each.reader.key for each in sources if each.reader.key]
    kind = common_type([found.type for found in fields])
    if kind is None:
        raise InputError(
            f'"{fields[0].name}" has type {fields[0].type} in the data and {fields[1].type} in '
            "the centers. Rewrite one of them, so that their groups can be matched."
        )
    for each in sources:
        each.reader = each.reader._replace(key=fields[0].with_type(kind))
    keys, sizes = _count(sources, threads, check, kind, lambda keys: keys)
    if not len(keys):  # no job can be planned for no groups
        source.judge(Tally(filtered=source.listing.rows))
    for each in sources:
        each.reader = each.reader._replace(keys=keys)
    return keys, sizes


def is_ascii(keys: pa.Array) -> bool:
    """Whether the keys are written in JSON at about their own length."""
    if keys.type in (pa.string(), pa.large_string()):
        return bool(pc.all(pc.string_is_ascii(keys), min_count=0).as_py())
    return "binary" not in str(keys.type)


def _digests(keys: pa.Array) -> pa.Array:
    values = keys.cast(pa.large_binary()).fill_null(b"").to_pylist()
    digests = [hash(v) // LENGTHS * LENGTHS + min(len(v), LENGTHS - 1) for v in values]
    return to_arrow(np.array(digests, np.int64))


def measure(sources: list[Source], check: Check) -> tuple[pa.Array, Array, int]:
    """For keys of text that are too long to hold: their digests, their rows, and their bytes."""
    digests, sizes = _count(sources, 1, check, pa.int64(), _digests)
    return digests, sizes, int((to_numpy(digests) % LENGTHS + 9).sum())
