"""A job's input once it is listed, and what it takes to read it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from streamcentroid.errors import UsageError
from streamcentroid.jobs import costs, planner
from streamcentroid.jobs.arguments import Options, names, parse_size
from streamcentroid.jobs.centers import InputCenters, center_bytes
from streamcentroid.metrics.base import FEW_DIMENSIONS, Metric
from streamcentroid.metrics.catalog import Haversine
from streamcentroid.passes.groups import gathered_row, is_small
from streamcentroid.results.types import Result
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.input_files import REQUESTS
from streamcentroid.shards.source import Source, open_source
from streamcentroid.shards.spans import piece_rows
from streamcentroid.shards.vectors import Layout

BOXES_PAY_FROM = 24  # centers
SAVED_PER_BOXED_PAIR, SAVED_PER_BOXED_PICK = 3e-10, 1.5e-5  # seconds
COUNTED_GROUP = 200  # bytes for a key while the groups are counted
LEAST_FOR_COUNTING = 16 << 20  # so that even a hopeless budget is told the right size
LONG_KEY = 40  # bytes, which only text exceeds


class _TooLongError(Exception):
    """The groups' keys do not fit in memory."""


@dataclass(frozen=True, eq=False)
class Input:
    """The listings of the data and of any given centers, and the groups."""

    options: Options
    metric: Metric
    source: Source
    sizes: Array  # each group's rows, at most; without groups, all the rows as one
    keys: pa.Array | None = None  # of the groups
    centers: Source | None = None
    center_count: int = 0
    groups_bytes: int = 0  # the memory that they take

    @property
    def layout(self) -> Layout:
        return self.source.layout

    @property
    def rows(self) -> int:
        return self.source.listing.rows

    @property
    def largest(self) -> int:
        """The most rows in a group."""
        return int(self.sizes.max(initial=0))

    @property
    def sources(self) -> list[Source]:
        return [self.source, self.centers] if self.centers else [self.source]

    def describe(self) -> dict[str, Any]:
        """The reading options and the listings, as a result records them."""
        arguments = {
            "column": list(self.layout.columns),
            "where": [condition.saved() for condition in self.source.reader.conditions],
            "group_by": self.options.group_by,
            "on_invalid": self.options.on_invalid,
            "bits": self.layout.bit_form,
        }
        centers = {"centers": self.centers.listing.describe()} if self.centers else {}
        return {"arguments": arguments, **self.source.listing.describe(), **centers}

    def _held(self) -> dict[str, float]:
        options, libraries = self.options, 0
        if options.is_command:
            libraries = costs.PROCESS + costs.ARROW_KERNELS * bool(self.source.reader.other_columns)
        return {
            "Python and its libraries": libraries + costs.DASK * isinstance(options.cluster, str),
            "the Delta library": costs.DELTA * any(s.listing.versions for s in self.sources),
            "the list of shards": sum(map(costs.listing, self.sources)),
        }

    def _readers(self) -> int:
        """Threads for reading a few columns, which are worth it only if they wait for a store."""
        fit = parse_size(self.options.memory) // 8 // max(1, *map(costs.decoder, self.sources))
        return max(1, min(REQUESTS * self.source.listing.is_remote, fit))

    @cached_property
    def matching_rows(self) -> int:
        """How many rows meet --where."""
        from streamcentroid.shards.keys import matching_rows

        return matching_rows(self.source, self._readers())

    def grouped(self) -> "Input":
        """With --group-by, the same with its groups counted, those that only centers have too.

        Keys that outgrow the memory give way to their digests. The plan is then sure to refuse
        the job, and can name the size that the whole of it needs.
        """
        if self.options.group_by is None:
            return self
        from streamcentroid.shards.keys import is_ascii, key_together, measure

        memory, held = parse_size(self.options.memory), self._held()
        room = max(LEAST_FOR_COUNTING, memory - sum(held.values()))
        free = memory * planner.HEADROOM - sum(held.values()) - costs.decoder(self.source)

        def check(count: int, key_bytes: int) -> None:
            if key_bytes > LONG_KEY * count and costs.groups(count, key_bytes) > free:
                raise _TooLongError
            if count * COUNTED_GROUP + key_bytes * costs.KEY_COPIES > room:
                size = costs.groups(count, key_bytes)
                planner.require(memory, held | {f"{count:,} groups or more": size})

        with suppress(_TooLongError):
            keys, sizes = key_together(self.source, self.centers, check, self._readers())
            size = costs.groups(len(keys), keys.nbytes, not is_ascii(keys))
            return replace(self, keys=keys, sizes=sizes, groups_bytes=size)
        keys, sizes, key_bytes = measure(self.sources, check)
        size = costs.groups(len(keys), key_bytes, is_escaped=True)
        return replace(self, keys=keys, sizes=sizes, groups_bytes=size)

    def load(self) -> planner.Load:
        held, gathered, layout = self._held(), 0, self.layout
        if self.keys is not None:
            held[f"{len(self.keys):,} groups"] = self.groups_bytes
            small = self.sizes[is_small(self.sizes, layout)]
            gathered = int(small.max(initial=0)) * gathered_row(layout)
        return planner.Load(
            held | {"the centers": 8 * self.center_count},
            self.rows,
            layout.dimensions,
            layout.row_bytes,
            max(map(costs.decoder, self.sources)),
            max(map(costs.chunk, self.sources)),
            len(self.source.pieces),
            max(map(piece_rows, self.source.pieces)),
            gathered,
        )

    def suits_boxes(self, added: float = 0) -> bool:
        """Whether a group's given centers, and so many more, are best searched in a tree."""
        is_flat = self.metric.norm is not None and self.layout.width <= FEW_DIMENSIONS
        return is_flat and self.center_count / len(self.sizes) + added >= BOXES_PAY_FROM

    def searching(self, needs: planner.Needs, added: float = 0) -> planner.Needs:
        """The needs of a verb that also searches centers: the given ones, and `added` more."""
        layout, met = self.layout, self.center_count / len(self.sizes) + added
        per_pair = self.metric.kernel_seconds(layout.width, layout.row_bytes)
        seconds = self.rows * met * per_pair
        if self.suits_boxes(added):
            seconds = self.rows * met * max(per_pair, SAVED_PER_BOXED_PAIR)
            seconds += added * len(self.sizes) * SAVED_PER_BOXED_PICK
        return needs._replace(
            centers=self.center_count * center_bytes(self.centers.layout) if self.centers else 0,
            centers_may_spill=self.keys is None and self.options.cluster is None,
            kernel_seconds=seconds,
        )


def open_input(
    data: Any, options: Options, metric: Metric, centers: InputCenters | None, keep: Sequence[str]
) -> Input:
    """List the data and the centers. A result as centers brings its column, if the data has it."""
    if isinstance(data, Result):
        raise UsageError("The data comes first. For a result's rows, pass its .table.")
    columns = names("column", options.column)
    form = options.bits or (centers.bit_form if centers else None)
    source = open_source(
        data,
        columns or (centers and centers.default("column")) or (),
        otherwise=None if columns else (),
        bits=metric.bits,
        bit_form=form,
        geographic=isinstance(metric, Haversine),
        domain=metric.domain,
        skip_invalid=options.on_invalid == "skip",
        metadata=options.metadata,
        where=options.where,
        group_by=options.group_by,
        keep=keep,
    )
    metric.check(source.layout)
    opened = Input(options, metric, source, np.array([source.listing.rows]))
    if centers is None:
        return opened
    given = centers.open(source.layout, metric, source.layout.bit_form or form, options.group_by)
    count = given.listing.rows if centers.rows is None else centers.rows
    return replace(opened, centers=given, center_count=count)
