"""What the verbs return. Each has the fields of its JSON report as attributes."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from streamcentroid.errors import UsageError
from streamcentroid.shards.blocks import Array


def key_values(keys: pa.Array) -> list[Any]:
    """Groups' keys as Python values, or as text where those would lose something."""
    with suppress(OverflowError, ValueError):
        if getattr(keys.type, "unit", None) != "ns":
            return keys.to_pylist()
    return keys.cast(pa.string()).to_pylist()


def plain_key(key: Any) -> Any:
    """A group's key as a JSON value."""
    if key is None or isinstance(key, str | int) or (isinstance(key, float) and math.isfinite(key)):
        return key
    if isinstance(key, bytes):
        return key.hex()
    return key.isoformat() if hasattr(key, "isoformat") else str(key)


def _plain(name: str, value: Any) -> Any:
    if name == "key":
        return plain_key(value)
    if name == "clusters":
        return [dict(cluster) for cluster in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


class Cluster(dict[str, Any]):
    """The rows nearest to one center: `cluster.size`, or `cluster["size"]`."""

    @property
    def size(self) -> int:
        return self["size"]

    @property
    def radius(self) -> float:
        return self["radius"]


@dataclass
class Origin:
    """What a result was made from, and where its rows are."""

    record: dict[str, Any]  # the stored metadata, less the report
    tables: Callable[[], Iterator[pa.Table]]
    path: str | None = None
    data: Any = None  # the source, if it was in memory
    metric: Any = None  # which may be the user's function
    centers: Any = None  # of an assignment, if they were in memory


class Result:
    """With `group_by`, `groups` holds a result for each `key`, and the figures are there."""

    rows: int
    skipped: int
    filtered: int
    dimensions: int
    passes: int
    seconds: float
    key: Any
    groups: list[Any]  # of the same class

    def __init__(self, fields: dict[str, Any], origin: Origin | None = None) -> None:
        vars(self).update(fields)
        self._fields, self._origin = tuple(fields), origin
        if "groups" in fields:
            self.groups = [type(self)(group) for group in fields["groups"]]
        if "clusters" in fields:
            vars(self)["clusters"] = [Cluster(cluster) for cluster in fields["clusters"]]

    def __repr__(self) -> str:
        shown = (f"{name}={_brief(getattr(self, name))}" for name in self._fields)
        return f"{type(self).__name__}({', '.join(shown)})"

    def __getitem__(self, name: str) -> Any:
        if name not in self._fields:
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the report, and the rows if they have been fetched."""
        return vars(self) | {"_origin": None}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = self.__copy__()
        vars(twin).update({name: deepcopy(self[name], memo) for name in self})
        return twin

    def report(self) -> dict[str, Any]:
        """What `--json` prints."""
        return json.loads("".join(self.json_parts()))

    def json_parts(self) -> Iterator[str]:
        """The report as JSON, one group at a time."""
        own = {name: _plain(name, self[name]) for name in self._fields if name != "groups"}
        if "groups" not in self._fields:
            yield json.dumps(own)
            return
        yield json.dumps(own)[:-1] + ', "groups": ['
        for number, group in enumerate(self.groups):
            yield (", " if number else "") + "".join(group.json_parts())
        yield "]}"


def _brief(value: Any) -> str:
    if isinstance(value, list | np.ndarray) and len(value) > 8:
        return f"[{', '.join(str(item) for item in value[:3])}, ... {len(value):,} in all]"
    return repr(value)


class TableResult(Result):
    """A result that has rows, and can be stored."""

    inherited = 0  # given centers, whose rows come first in the table

    @property
    def origin(self) -> Origin:
        if self._origin is None:
            raise AttributeError("A group or a pickle has no rows. Use the whole result's .table.")
        return self._origin

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that decided the result."""
        return self.origin.record["arguments"]

    @cached_property
    def table(self) -> pa.Table:
        """The rows of the result file. Unless they were stored, they are fetched on first use."""
        return pa.concat_tables(self.origin.tables())


class StatsResult(Result):
    centroid: Array
    variance: float
    mean_square: float


class CentroidResult(TableResult):
    picks: list[int]
    variance: float
    error: float
    bound: float
    met_bound: bool  # for method="random"


class KCenterResult(TableResult):
    picks: list[int]
    radius: float
    lower_bound: float
    witness: int | None
    metric: str


class AssignResult(TableResult):
    radius: float
    clusters: list[Cluster]
    unassigned: int
    metric: str


class VerifyResult(Result):
    valid: bool
    failures: list[str]

    def __bool__(self) -> bool:
        return self.valid


def require_rows(result: TableResult) -> TableResult:
    if not hasattr(result, "origin"):
        raise UsageError("A group or a pickle has no rows. Give the whole result, or its file.")
    return result


FIGURES = {"centroid": "error", "kcenter": "radius"}  # what is known after each pick
STORED: dict[str, type[TableResult]] = {
    "centroid": CentroidResult,
    "kcenter": KCenterResult,
    "assign": AssignResult,
}
