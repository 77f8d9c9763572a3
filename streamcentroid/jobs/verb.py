"""What a verb must say for the runner to run it, and for `verify` and `plot` to take its result."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from streamcentroid.jobs.centers import InputCenters
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.planner import Needs
from streamcentroid.metrics.base import Metric
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.results.pictures import Picture
from streamcentroid.results.types import Result, TableResult
from streamcentroid.shards.blocks import Array

R = TypeVar("R", bound=Result)
S = TypeVar("S", bound=TableResult)


@dataclass(frozen=True, kw_only=True)
class Verb(ABC, Generic[R]):
    """A request. A subclass's own fields are its arguments, as JSON values."""

    name: ClassVar[str]
    figure: ClassVar[str] = ""  # what its progress shows
    resumes: ClassVar[bool] = True  # whether its arguments and input decide its every step
    writes_folder: ClassVar[bool] = False
    has_metric: ClassVar[bool] = True  # among the arguments that are recorded

    metric: Metric = METRICS["euclidean"]
    centers: InputCenters | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())
        self.validate()

    def validate(self) -> None:
        """Refuse arguments that are wrong whatever the data, given or read from a record."""

    @classmethod
    def own_fields(cls) -> list[str]:
        return [field.name for field in fields(cls)[len(fields(Verb)) :]]

    def arguments(self) -> dict[str, Any]:
        """What decides the result, besides the input and how it is read."""
        own = {name: getattr(self, name) for name in self.own_fields()}
        return own | ({"metric": self.metric.name} if self.has_metric else {})

    def admit(self, opened: Input, record: dict[str, Any]) -> None:
        """Refuse an input for what its listing shows, before anything more is read."""

    def carried(self) -> Sequence[str]:
        """The columns that chunks must carry along."""
        return ()

    @abstractmethod
    def needs(self, opened: Input, spare: int) -> Needs:
        """Or refuse the input. A verb that could use any amount may ask for some of `spare`."""

    @abstractmethod
    def run(self, job: Job) -> R: ...

    @staticmethod
    @abstractmethod
    def summary(result: R) -> Iterator[str]:
        """What a person reads when the command ends, after the line on what was read."""

    def shown_rows(self, result: R) -> Sequence[int]:
        """The rows whose --show column the summary needs."""
        return ()

    def chosen_rows(self, result: R) -> tuple[Array, bool]:
        """For --dataset: rising row numbers, and whether they are the chosen or the others."""
        raise NotImplementedError


class StoredVerb(Verb[S]):
    """A verb whose result has rows. It can be made again from that result's record."""

    result: ClassVar[type[TableResult]]  # whose annotations say what a stored report may hold
    gives_centers: ClassVar[bool] = True  # whether those rows hold vectors

    @abstractmethod
    def reported(self) -> tuple[list[str], list[str]]:
        """The fields that stand for all groups together, and those that each group has."""

    def centers_used(self, result: S) -> InputCenters | None:
        """The centers that a result was made with. By default they are its first rows."""
        if not result.inherited:
            return None
        return InputCenters(result.origin.path or result.table, result, result.inherited)

    def needs_to_check(self, result: S, opened: Input, spare: int) -> Needs:
        """By default, those of making the result again."""
        return self.needs(opened, spare)

    @abstractmethod
    def check(self, result: S, job: Job, is_same_listing: bool) -> Iterable[str]:
        """The result's claims that fail. The shared counts of rows are checked by the caller."""

    @abstractmethod
    def picture(self, result: S) -> Picture: ...
