"""What a person reads of the dropped rows: how near they are to their kept rows, and examples."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamcentroid.results.compare import numbers_in
from streamcentroid.results.summaries import columns
from streamcentroid.results.types import TableResult
from streamcentroid.shards.blocks import Array, tiles

BINS = 20  # of equal width, from 0 to the radius
BAR = 30  # characters
EXAMPLES = 0, 0.25, 0.5, 0.75, 1  # the shares of the radius that example pairs are nearest to


def spread(distances: Array, radius: float) -> list[int]:
    counts = np.zeros(BINS, int)
    for part in tiles(len(distances), 1):
        bins = np.minimum(distances[part] / (radius or 1) * BINS, BINS - 1).astype(int)
        counts += np.bincount(bins, minlength=BINS)
    return counts.tolist()


def spread_lines(counts: list[int], radius: float, is_similarity: bool) -> Iterator[str]:
    """In tenths of the radius."""
    tenths = np.reshape(counts, (10, -1)).sum(axis=1).tolist()
    lines = []
    for tenth, count in enumerate(tenths, 1):
        edge, bar = radius * tenth / 10, "#" * -(-count * BAR // max(tenths))
        lines.append([edge, *[1 - edge] * is_similarity, count, bar])
    yield from columns(
        ["distance up to", *["similarity at least"] * is_similarity, "rows", ""], lines
    )


class Pair(NamedTuple):
    row: int
    kept_row: int
    distance: float
    is_given: bool  # the kept row


def examples(result: TableResult, radius: float) -> list[Pair]:
    """A few pairs, from the nearest to the farthest, and the first of equals."""
    names, best = result.origin.record["columns"], dict[float, tuple[float, Pair]]()
    wanted = [names[name] for name in ("row", "kept_row", "distance", "inherited") if name in names]
    for table in filter(len, result.origin.tables(wanted)):
        distances = numbers_in(table, names["distance"])
        for share in EXAMPLES:
            at = int((gaps := np.abs(distances - share * radius)).argmin())
            if share not in best or gaps[at] < best[share][0]:
                values = [table[name][at].as_py() for name in wanted]
                best[share] = gaps[at], Pair(*[*values, result.arguments["against"]][:4])
    return list(dict.fromkeys(pair for _, pair in best.values()))
