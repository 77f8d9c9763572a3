"""What reading an input costs in memory. The `memory` benchmark checks this against real peaks."""

from streamcentroid.jobs.planner import MIB
from streamcentroid.shards import footers
from streamcentroid.shards.source import Source

PROCESS = 96 * MIB + footers.ALLOWANCE  # Python, NumPy and pyarrow; and the footers that are kept
DELTA = 80 * MIB
DASK = 96 * MIB
ARROW_KERNELS = 16 * MIB  # pyarrow.compute
PER_GROUP = 2400  # its outcome and its part of the report, as Python objects
PER_CLUSTER = 600  # its part of the report
KEY_COPIES = 6  # as groups are counted, reported and written
ESCAPED_KEY_COPIES = 10  # where JSON spells out each byte
WORKING = 20 * MIB  # a thread's blocks of rows and tables of distances


def groups(count: int, key_bytes: int, is_escaped: bool = False) -> int:
    return count * PER_GROUP + key_bytes * (ESCAPED_KEY_COPIES if is_escaped else KEY_COPIES)


def listing(source: Source) -> int:
    parts = sum(len(span.parts) for span in source.listing.spans)
    return 2000 * len(source.listing.shards) + 500 * parts


def decoder(source: Source, whole_rows: bool = False) -> int:
    """What the hungriest part of a shard makes its reader hold."""
    spans = source.listing.spans
    return max(p.held_whole if whole_rows else p.held for span in spans for p in span.parts)


def chunk(source: Source) -> int:
    """A thread's chunk on its way from the decoder to a partial result."""
    layout = source.layout
    rows = min(source.reader.chunk_rows, source.listing.rows)
    values, size = sum(layout.lengths), layout.stored.itemsize
    per_value = 2 * size if source.is_array else 4 * size + (0 if len(layout.columns) > 1 else 12)
    others = max(p.size for s in source.listing.spans for p in s.parts) - values * max(4, size)
    per_row = values * per_value + 100 + 3 * min(max(0, others), 16 * values + 64)
    return rows * per_row + min(WORKING, 16 * rows * (layout.width + 64))
