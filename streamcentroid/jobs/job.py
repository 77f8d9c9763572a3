"""A job that is planned: what a verb runs its algorithm with, and reports through."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from streamcentroid.errors import ChangedError, InputError
from streamcentroid.jobs import centers
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.output import Output
from streamcentroid.jobs.planner import Plan
from streamcentroid.metrics.centers import Centers, Vectors
from streamcentroid.passes.groups import Factory, Found, Group, Grouping, per_group
from streamcentroid.passes.protocol import Algorithm, Outcome, State
from streamcentroid.passes.scheduler import Scheduler
from streamcentroid.results import files
from streamcentroid.results.types import Origin, key_values
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunks import Tally

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Job:
    """An input with its plan, and the means to run passes over it."""

    input: Input
    plan: Plan
    record: dict[str, Any]  # what decides the result
    scheduler: Scheduler
    folder: Path | None  # for scratch files
    output: Output | None
    state: State | None  # from a checkpoint

    @cached_property
    def centers(self) -> centers.LoadedCenters:
        """The given centers, if there are any."""
        source, count = self.input.centers, self.input.center_count
        if source is None:
            return centers.LoadedCenters({}, np.empty(0, np.int64))
        return centers.load(source, count, self.plan.centers_in_memory, self.folder)

    def given(self, group: int) -> Vectors:
        """A group's given centers."""
        layout = self.input.layout
        return self.centers.vectors.get(group, np.empty((0, layout.width), layout.dtype))

    def is_boxed(self, added: float = 0) -> bool:
        """Whether centers are searched in trees, where each group adds about so many."""
        return self.plan.compiled and self.plan.centers_in_memory and self.input.suits_boxes(added)

    def searchable(self, x: Vectors, sample: Array | None = None, added: float = 0) -> Centers:
        """Centers that are ready to be searched. The filter is set up for rows like `sample`."""
        sample = x[:1024] if sample is None or not len(sample) else sample
        return Centers(
            self.input.metric.filter(sample, self.plan.compiled), x, self.is_boxed(added)
        )

    def expect_output(self, schema: pa.Schema, size: int) -> None:
        """Fail now if a result with these columns, of at least this size, cannot be written."""
        if self.output:
            files.require_writable(self.output.file, schema)
            self.output.probe(size)

    def run(self, algorithm: Algorithm[T]) -> T:
        """Run an algorithm over all the rows, whatever their groups."""
        listing = self.input.source.listing
        try:
            outcome = self.scheduler.run(algorithm)
        except ChangedError as error:
            if self.input.options.cluster is None:
                raise
            listing.check()
            raise InputError(
                f"The workers cannot see {error.shard} as this machine does. Put the shards on a "
                "shared disk under one path, or in an object store."
            ) from None
        listing.check()
        return outcome

    def each_group(
        self, factory: Factory[Found], kind: type[Found], allow: Callable[[int], None] | None = None
    ) -> dict[int, Found]:
        """Run an algorithm for every group that has usable rows, or for all the rows as group 0.

        `allow` is told the groups' total picks as it grows, and may refuse it.
        """
        opened, plan = self.input, self.plan
        if opened.keys is None:
            outcome = self.run(factory(Group(0, opened.rows, plan.room, self.state)))
            return {0: outcome} if outcome else {}
        rooms = plan.room, plan.group_room, plan.gathered_room
        grouping = Grouping(opened.sizes, opened.layout, *rooms, plan.gathered_at_once, allow)
        outcomes = self.run(per_group(factory, kind, grouping, self.state))
        if not opened.largest:  # no row met the conditions, so there was no pass to say so
            opened.source.judge(Tally(filtered=opened.rows))
        return outcomes

    def totals(self) -> dict[str, Any]:
        """The fields that every report has. The runner sets `seconds`."""
        tally, sources = self.scheduler.tally, self.input.sources
        return {
            "rows": tally.rows,
            "skipped": tally.skipped,
            "filtered": tally.filtered,
            "dimensions": self.input.layout.dimensions,
            "passed_over": [name for source in sources for name in source.listing.passed_over],
            "passes": self.scheduler.passes,
            "seconds": 0.0,
        }

    def report(
        self,
        outcomes: Mapping[int, Outcome],
        overall: Mapping[str, Any],
        more: Callable[[int], Mapping[str, Any]] = lambda group: {},
    ) -> dict[str, Any]:
        """A report's fields. `overall` stands for all groups together, and each may have `more`."""
        if self.input.keys is None:
            return {**self.totals(), **overall, **outcomes[0].figures(), **more(0)}
        keys = key_values(self.input.keys)
        groups = [{"key": keys[g], **found.figures(), **more(g)} for g, found in outcomes.items()]
        return {**self.totals(), **overall, "groups": groups}

    def origin(
        self, columns: dict[str, str], tables: Callable[[], Iterator[pa.Table]], length: int
    ) -> Origin:
        """For a result of `length` rows, in which our own columns got these names."""
        return Origin(self.record | {"columns": columns}, tables, length, metric=self.input.metric)
