"""Centers that the user brings: a result, or any readable input."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamcentroid.errors import InputError
from streamcentroid.metrics.base import Metric
from streamcentroid.metrics.catalog import Haversine
from streamcentroid.metrics.centers import Vectors
from streamcentroid.passes.scratch import DiskVectors
from streamcentroid.results.format_1 import is_format_1
from streamcentroid.results.types import TableResult
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunks import positions_by_value
from streamcentroid.shards.source import Source, open_source
from streamcentroid.shards.vectors import Layout


class InputCenters(NamedTuple):
    data: Any
    result: TableResult | None = None  # if that is what `data` holds
    rows: int | None = None  # if only the first rows are centers

    def default(self, name: str) -> Any:
        """An argument of the run that made these centers."""
        return None if self.result is None else self.result.arguments.get(name)

    @property
    def bit_form(self) -> str | None:
        """Format 1 read every integer as a word, whatever it held, so it has no form to hand on."""
        return None if self.result is None or is_format_1(self.result) else self.default("bits")

    @property
    def own_columns(self) -> dict[str, str]:
        """The columns that we added to them."""
        record = {} if self.result is None else self.result.origin.record
        return record.get("report_columns", {}) | record.get("columns", {})

    def open(self, like: Layout, metric: Metric, bit_form: str | None, key: str | None) -> Source:
        """List them as vectors of the data's kind."""
        is_one = isinstance(self.data, np.ndarray) and self.data.shape == (sum(like.lengths),)
        source = open_source(
            self.data[None] if is_one else self.data,
            like.columns,
            bits=metric.bits,
            bit_form=bit_form,
            reads_results=True,
            geographic=isinstance(metric, Haversine),
            domain=metric.domain,
            group_by=key,
            otherwise=self.default("column") or (),
        )
        source.reader = source.reader._replace(remedy="Remove or mend that center.")
        if source.layout.dimensions != like.dimensions:
            remedy = "Check that both come from the same kind of vector."
            if source.layout.dimensions == 1 and source.layout.stored.kind in "iu":
                remedy = "If these are row numbers, give the result or the rows themselves."
            raise InputError(
                f"The centers are {source.layout.dimensions:,}-dimensional, and the data is "
                f"{like.dimensions:,}-dimensional. {remedy}"
            )
        return source


class LoadedCenters(NamedTuple):
    vectors: dict[int, Vectors]  # by group
    numbers: Array  # each center's within its group
    positions: Array | None = None  # with groups: where each center stood, group by group


def center_bytes(layout: Layout) -> int:
    """A loaded center: as it is, prepared for the filter, and in a tree."""
    return layout.row_bytes + 8 * layout.width + 128


def load(source: Source, count: int, in_memory: bool, folder: Path | None) -> LoadedCenters:
    """The first `count` rows. Grouped ones must be held in memory."""
    layout = source.layout
    disk = None if in_memory else DiskVectors(layout.width, layout.dtype, folder)
    x = np.empty((count * in_memory, layout.width), layout.dtype)
    groups = np.zeros(count, np.int64)
    for chunk in source.chunks():
        if (first := int(chunk.rows[0])) >= count:
            break
        place = slice(first, min(count, first + len(chunk)))
        if disk is None:
            x[place] = chunk.x[: count - first]
        else:
            disk.append(chunk.x[: count - first])
        if chunk.groups is not None:
            groups[place] = chunk.groups[: count - first]
    if source.reader.key is None:
        return LoadedCenters({0: x if disk is None else disk}, np.arange(count))
    numbers, members = np.empty(count, np.int64), positions_by_value(groups)
    for at in members.values():
        numbers[at] = np.arange(len(at))
    vectors: dict[int, Vectors] = {group: x[at] for group, at in members.items()}
    return LoadedCenters(vectors, numbers, np.argsort(groups, kind="stable"))
