"""The result of `dedup`, and its summary."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from streamcentroid.errors import UsageError
from streamcentroid.jobs.opening import open_input
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.results import pairs
from streamcentroid.results.compare import column_of
from streamcentroid.results.summaries import columns, count, group_table
from streamcentroid.results.types import TableResult
from streamcentroid.shards.arrays import to_numpy
from streamcentroid.shards.blocks import Array
from streamcentroid.verbs import stored


class DedupResult(TableResult):
    kept: int
    dropped: int
    radius: float
    metric: str
    spread: list[int]

    @cached_property
    def given_shown(self) -> dict[int, str]:
        """The --show column of the other input's rows that the summary names."""
        return {}

    @cached_property
    def kept_rows(self) -> Array:
        """Their numbers, rising. If rows were skipped or filtered, the input is read to tell."""
        usable = self._usable_rows() if self.skipped or self.filtered else np.arange(self.rows)
        return np.delete(usable, usable.searchsorted(dropped_rows(self)))

    def _usable_rows(self) -> Array:
        if (data := stored.data_of(self.origin.record, self.origin.data)) is None:
            raise UsageError("This result was made from data in memory, which was not stored.")
        options = stored.options_of(self, data, {"metadata": None})
        opened = open_input(data, options, stored.named_metric(self), None, ())
        stored.require_same_listing(self.origin.record, opened.describe())
        return np.concatenate([chunk.rows for chunk in opened.source.chunks()])


def dropped_rows(result: DedupResult) -> Array:
    name = result.origin.record["columns"]["row"]
    rows, done = np.empty(result.origin.length, int), 0
    for table in result.origin.tables([name]):
        rows[done : (done := done + len(table))] = to_numpy(column_of(table, name))
    return rows


def summary(result: DedupResult) -> Iterator[str]:
    is_similarity = result.metric in ("cosine", "tanimoto")
    unit = METRICS[result.metric].unit if result.metric in METRICS else ""
    near = f"within {result.radius:.6g}{unit} ({result.metric}"
    near += f", similarity {1 - result.radius:.6g} or more)" if is_similarity else ")"
    if "groups" in result:
        yield from group_table(result, {"kept": lambda g: g.kept, "dropped": lambda g: g.dropped})
    share = f"{100 * result.dropped / result.rows:.3g}%"
    yield f"Kept {count(result.kept, 'row')}, and dropped {result.dropped:,} ({share})."
    where = " of one group" if "groups" in result else ""
    if result.arguments["against"]:
        yield f"No kept row is {near} of the other input's rows{where and ' in its group'}."
    else:
        yield f"No two kept rows{where} are {near}."
    if result.dropped and result.radius:
        yield "Dropped rows, by the distance to their kept row:"
        yield from pairs.spread_lines(result.spread, result.radius, is_similarity)
    if result.origin.shown:
        yield "Some pairs, from the nearest to the farthest:"
        lines: list[tuple[str, str, int, str]] = []
        for pair in pairs.examples(result, result.radius):
            kept = result.given_shown if pair.is_given else result.origin.shown
            role = "other input" if pair.is_given else "kept"
            lines.append(
                (f"{pair.distance:.4g}", "dropped", pair.row, result.origin.shown[pair.row])
            )
            lines.append(("", role, pair.kept_row, kept.get(pair.kept_row, "")))
        yield from columns(["distance", "", "row", result.origin.show], lines)
