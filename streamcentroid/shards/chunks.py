"""The unit that passes visit: some usable rows, with their numbers."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamcentroid.shards.blocks import Array, gather

_NO_ROWS = np.empty(0, np.int64)


class Tally(NamedTuple):
    """What became of the rows that were read."""

    rows: int = 0
    skipped: int = 0
    filtered: int = 0
    misshapen: int = 0  # skipped for their length
    peak: float = 0.0  # the largest magnitude, or any value that is safe to square

    @property
    def read(self) -> int:
        return self.rows + self.skipped + self.filtered

    def plus(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows,
            self.skipped + other.skipped,
            self.filtered + other.filtered,
            self.misshapen + other.misshapen,
            max(self.peak, other.peak),
        )


@dataclass(eq=False)
class Chunk:
    """Usable rows. `x` may be a view of the caller's data: never write to it."""

    rows: Array  # row numbers
    x: Array  # (rows, width), in the layout's dtype and any memory order
    groups: Array | None = None  # each row's group number
    tally: Tally = field(default_factory=Tally)
    skipped: Array = field(default_factory=lambda: _NO_ROWS)
    carried: pa.Table | None = None  # other columns, for the usable and the skipped rows
    columnar: bool = False  # read from scalar columns

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: slice | Array) -> "Chunk":
        return Chunk(self.rows[index], gather(self.x, index))

    def in_order(self) -> "Chunk":
        if (self.rows[1:] > self.rows[:-1]).all():
            return self
        return self[self.rows.argsort(kind="stable")]  # which is fast on sorted runs

    @cached_property
    def members(self) -> dict[int, Array]:
        """The positions of each group's rows."""
        assert self.groups is not None
        return positions_by_value(self.groups)


def positions_by_value(values: Array) -> dict[int, Array]:
    if not len(values):
        return {}
    least = values.min()
    # Stable sorts of one or two bytes take linear time.
    order = (values - least).astype(np.min_scalar_type(values.max() - least)).argsort(kind="stable")
    ordered = values[order]
    starts = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()]
    bounds = zip(starts, [*starts[1:], len(values)])
    return {value: order[a:b] for value, (a, b) in zip(ordered[starts].tolist(), bounds)}


def join(chunks: list[Chunk]) -> Chunk:
    """One chunk from several consecutive ones."""
    first, *others = chunks
    if not others:
        return first
    rows, x = np.concatenate([c.rows for c in chunks]), np.concatenate([c.x for c in chunks])
    whole = Chunk(rows, x, tally=first.tally, columnar=first.columnar)
    whole.skipped = np.concatenate([c.skipped for c in chunks])
    if first.groups is not None:
        whole.groups = np.concatenate([c.groups for c in chunks if c.groups is not None])
    if first.carried is not None:
        whole.carried = pa.concat_tables([c.carried for c in chunks])
    for chunk in others:
        whole.tally = whole.tally.plus(chunk.tally)
    return whole
