"""Streams of tables, one after another, with the next few begun on other threads."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa

from streamcentroid.shards.sizes import held_bytes
from streamcentroid.threads import map_on_threads

Stream = Iterator[tuple[pa.Table, ...]]  # one table for each destination, at every step
AHEAD = 4 << 20  # bytes that a thread may read before they are wanted


def _begun(stream: Stream) -> Stream:
    steps, size = [], 0
    for tables in stream:
        steps.append(tables)
        size += sum(map(held_bytes, tables))
        if size >= AHEAD:
            break
    return chain(steps, stream)


def read_ahead(streams: Iterable[Stream], threads: int) -> Stream:
    """Every step of every stream, in order, with at most `threads` streams open."""
    return chain.from_iterable(map_on_threads(_begun, streams, threads, ahead=1))
