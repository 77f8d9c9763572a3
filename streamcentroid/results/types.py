"""What the verbs return. Each has the fields of its JSON report as attributes."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from streamcentroid.errors import UsageError
from streamcentroid.shards.blocks import slices

JSON_STEP = 4096  # entries of a long field that are turned into text at a time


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


class Figures(dict[str, Any]):
    """Some figures that belong together: `cluster.size`, or `cluster["size"]`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


@dataclass(eq=False)
class Origin:
    """What a result was made from, and where its rows are."""

    record: dict[str, Any]  # the stored metadata, less the report
    tables: Callable[..., Iterator[pa.Table]] = lambda: iter(())  # a file's takes column names
    length: int = 0  # of the tables together
    path: str | None = None
    data: Any = None  # the source, if it was in memory
    metric: Any = None  # which may be the user's function
    centers: Any = None  # the given ones, if they were in memory
    show: str = ""  # the column that --show names
    shown: dict[int, str] = field(default_factory=dict)  # its values, by row number


def _is_long(value: Any) -> bool:
    """Whether a field grows with picks or groups, and so waits to be turned into objects."""
    return isinstance(value, list | dict) or (isinstance(value, np.ndarray) and value.dtype == int)


def _json(fields: Mapping[str, Any]) -> Iterator[str]:
    """Fields as one JSON object, a part at a time."""
    for place, (name, value) in enumerate(fields.items()):
        yield f'{", " if place else "{"}"{name}": '
        if isinstance(value, list | np.ndarray) and len(value) > JSON_STEP:
            for part in slices(len(value), JSON_STEP):
                yield (", " if part.start else "[") + _dumps(value[part])[1:-1]
            yield "]"
        else:
            yield _dumps(plain_key(value) if name == "key" else value)
    yield "}"


def _dumps(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict) and "key" in value[0]:
        value = [group | {"key": plain_key(group["key"])} for group in value]
    return json.dumps(value, default=lambda array: array.tolist())


class Result:
    """With `group_by`, `groups` holds a result for each `key`, and the figures are there."""

    rows: int
    skipped: int
    filtered: int
    dimensions: int
    passed_over: list[str]
    passes: int
    seconds: float
    key: Any
    groups: list[Any]  # of the same class

    def __init__(self, fields: dict[str, Any], origin: Origin | None = None) -> None:
        vars(self).update({name: v for name, v in fields.items() if not _is_long(v)})
        self._fields, self._origin = fields, origin

    def _as_objects(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"This {type(self).__name__} has no {name}.")
        value = self._fields[name]
        if isinstance(value, np.ndarray):
            value = value.tolist()
        elif isinstance(value, dict):
            value = Figures(value)
        elif value and isinstance(value[0], dict):
            value = list(map(type(self) if name == "groups" else Figures, value))
        vars(self)[name] = value
        return value

    if not TYPE_CHECKING:
        __getattr__ = _as_objects

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields.keys() - vars(self).keys()]

    def __repr__(self) -> str:
        shown = (f"{name}={_brief(value)}" for name, value in self.fields().items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def _repr_html_(self) -> str:
        import html

        lines = ((name, html.escape(_brief(value))) for name, value in self.fields().items())
        cells = "".join(f"<tr><th>{name}</th><td>{value}</td></tr>" for name, value in lines)
        return f"<table><caption>{type(self).__name__}</caption>{cells}</table>"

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
        return type(self)(deepcopy(self.fields(), memo), self._origin)

    @property
    def origin(self) -> Origin:
        if self._origin is None:
            raise UsageError("A group or a pickle has no rows. Use the whole result, or its file.")
        return self._origin

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that decided the result."""
        return self.origin.record["arguments"]

    def fields(self) -> dict[str, Any]:
        """The report's fields, with row numbers as lists or arrays, and each group as a dict."""
        found = {name: vars(self).get(name, value) for name, value in self._fields.items()}
        if isinstance(vars(self).get("groups"), list):
            found["groups"] = [group.fields() for group in self.groups]
        return found

    def report(self) -> dict[str, Any]:
        """What `--json` prints."""
        return json.loads("".join(self.json_parts()))

    def json_parts(self) -> Iterator[str]:
        return _json(self.fields())


def _brief(value: Any) -> str:
    if not isinstance(value, list | np.ndarray):
        return repr(value)
    if len(value) and isinstance(value[0], dict):
        return f"[{len(value):,} in all]"
    more = f", ... {len(value):,} in all" if len(value) > 8 else ""
    return f"[{', '.join(map(str, value[: 3 if more else 8]))}{more}]"


class TableResult(Result):
    """A result that has rows, and can be stored."""

    inherited = 0  # given centers, whose rows come first in the table

    @cached_property
    def table(self) -> pa.Table:
        """The rows of the result file. Unless they were stored, they are fetched on first use."""
        return pa.concat_tables(self.origin.tables())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets pandas, Polars and DuckDB take the rows."""
        return self.table.__arrow_c_stream__(requested_schema)
