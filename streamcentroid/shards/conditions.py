"""Row filters: `--where`."""

import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamcentroid.errors import UsageError
from streamcentroid.shards.arrays import (
    nulls,
    plain,
    repeated,
    text_array,
    to_numpy,
)
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.columns import comparable_type
from streamcentroid.shards.folder_keys import as_number, as_time, meaning
from streamcentroid.shards.formulas import FAILURES, Formula

_OPERATORS = {
    "=": "equal",
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(
    r"""\s*("[^"]+"|[^=!<>\s][^=!<>]*?)\s*(==|!=|<=|>=|=|<|>)\s*([^=<>\s].*?)\s*""", re.DOTALL
)
_QUOTED = r"""'[^']*'|"[^"]*\""""
_MEMBERSHIP = re.compile(r"""\s*("[^"]+"|.+?)\s+(not\s+)?in\b\s*(.*?)\s*""", re.I | re.DOTALL)
_ITEM = re.compile(rf"""\s*({_QUOTED}|[^,\s'"][^,]*?)\s*,""")
_COMPOUND = re.compile(r"\s(and|or|&&?|\|\|?)\s.*[=<>]", re.IGNORECASE)


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def _quoted(value: str) -> str:
    quote = "'" if '"' in value else '"'
    return value if quote in value else quote + value + quote


def _spellings(value: str, keys: set[str]) -> set[str]:
    """The key that is spelled so, or else those that mean the same."""
    meant = meaning(value)
    return {value} if value in keys else {key for key in keys if meaning(key) == meant}


def _among(values: pa.Array, texts: Sequence[str]) -> Array:
    return to_numpy(pc.is_in(values, text_array(texts)))


@dataclass(frozen=True)
class Comparison:
    """'COLUMN OP VALUE', where the value is read in the column's type."""

    column: str
    operator: str
    value: str

    @staticmethod
    def parse(text: str) -> "Comparison":
        match = _CONDITION.fullmatch(text)
        if not match:
            raise UsageError(
                f"Cannot read --where '{text}'. Write 'COLUMN OP VALUE', in quotes, with one of "
                "= != < <= > >=, or 'COLUMN in A,B,C'."
            )
        if _unquoted(match[3]) == match[3] and _COMPOUND.search(match[3]):
            raise UsageError(
                f"Cannot read --where '{text}'. For AND, repeat --where. For OR, write "
                "'COLUMN in A,B,C', or pass a pyarrow expression from Python."
            )
        return Comparison(_unquoted(match[1]), match[2], _unquoted(match[3]))

    def saved(self) -> str:
        return f'"{self.column}" {self.operator} {_quoted(self.value)}'

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column,)

    def columns(self, schema: pa.Schema) -> list[str]:
        return [self.column]

    def over_keys(self, texts: dict[str, set[str]]) -> "Condition":
        """The condition to use where the column is a folder key with one of these texts."""
        keys, number = texts.get(self.column), as_number(self.value)
        if keys is None:
            return self
        words = sorted(key for key in keys if as_number(key) is None)
        if self.operator not in _ORDERS:
            equal = _spellings(self.value, keys)
            return KeyChoice(
                self, tuple(equal if self.operator != "!=" else keys - equal), (*keys,)
            )
        are_times = keys and all(map(as_time, [self.value, *keys]))
        if number is None and words and not are_times:
            return self
        if (number is None or words) and not are_times:
            found = f"{self.column}={words[0]}" if words else _quoted(self.value)
            raise UsageError(
                f'--where cannot order "{self.column}" and {_quoted(self.value)}, as {found} is '
                "not a number. Choose the folders with =, != or a pattern, or rename them."
            )
        met = (key for key in keys if _ORDERS[self.operator](meaning(key), meaning(self.value)))
        return KeyChoice(self, tuple(met), tuple(keys))

    def holds(self, batch: pa.RecordBatch) -> Array:
        values = plain(batch.column(self.column))
        kind = comparable_type(values.type)
        if values.null_count == len(values) > 0:
            return np.zeros(len(values), bool)
        readings = [kind]
        if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
            readings += [pa.int64(), pa.float64()]
        elif pa.types.is_timestamp(kind) and kind.tz:
            readings.append(pa.timestamp(kind.unit))
        for reading in readings:
            try:
                value = repeated(self.value, 1).cast(reading)
                if pa.types.is_timestamp(reading) and reading != kind:
                    value = pc.assume_timezone(value, kind.tz)
                left = (
                    values.cast(reading, safe=False)
                    if reading == pa.float64()
                    else values.cast(kind)
                )
                met = pc.call_function(_OPERATORS[self.operator], [left, value[0]])
                return to_numpy(met) & ~nulls(met)
            except FAILURES:
                continue
        raise UsageError(
            f'--where cannot compare "{self.column}", which has type {values.type}, with '
            f"{_quoted(self.value)}. Give a value of that type."
        )


@dataclass(frozen=True)
class Membership:
    """'COLUMN in A,B,C', which holds where one of the equalities does, or 'COLUMN not in ...'."""

    column: str
    values: tuple[str, ...]
    negated: bool

    @staticmethod
    def parse(text: str) -> "Membership | None":
        match = _MEMBERSHIP.fullmatch(text)
        if not match or re.search("[=<>]", re.sub(_QUOTED, "", text)):
            return None
        listed = match[3][1:-1] if match[3][:1] + match[3][-1:] in ("()", "[]") else match[3]
        items = list(_ITEM.finditer(listed + ","))
        is_compound = re.search(r"\s(and|or)\s.*\sin\b", re.sub(_QUOTED, "", listed), re.I)
        if "".join(item[0] for item in items) != listed + "," or is_compound:
            raise UsageError(
                f"Cannot read --where '{text}'. Write 'COLUMN in A,B,C', with quotes round a value "
                "that is empty or has a comma. For AND, repeat --where."
            )
        values = tuple(_unquoted(item[1]) for item in items)
        return Membership(_unquoted(match[1]), values, bool(match[2]))

    def saved(self) -> str:
        return f'"{self.column}" {"not " * self.negated}in ({",".join(map(_quoted, self.values))})'

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column,)

    def columns(self, schema: pa.Schema) -> list[str]:
        return [self.column]

    def over_keys(self, texts: dict[str, set[str]]) -> "Condition":
        if (keys := texts.get(self.column)) is None:
            return self
        equal = {key for value in self.values for key in _spellings(value, keys)}
        return KeyChoice(self, tuple(keys - equal if self.negated else equal), tuple(keys))

    def holds(self, batch: pa.RecordBatch) -> Array:
        values, met = plain(batch.column(self.column)), None
        kind = comparable_type(values.type)
        if kind == pa.string() or pa.types.is_integer(kind):  # one look, however long the list
            with suppress(*FAILURES):
                met = to_numpy(pc.is_in(values.cast(kind), text_array(self.values).cast(kind)))
        if met is None:
            each = (Comparison(self.column, "=", value).holds(batch) for value in self.values)
            met = reduce(np.logical_or, each)
        return ~met & ~nulls(values) if self.negated else met


@dataclass(frozen=True)
class KeyChoice:
    """A condition on a folder key that is kept as text, such as `month=01`, decided in advance."""

    written: Comparison | Membership
    chosen: tuple[str, ...]
    keys: tuple[str, ...]

    def saved(self) -> str:
        return self.written.saved()

    @property
    def names(self) -> tuple[str, ...]:
        return self.written.names

    def columns(self, schema: pa.Schema) -> list[str]:
        return [self.written.column]

    def over_keys(self, texts: dict[str, set[str]]) -> "Condition":
        return self

    def holds(self, batch: pa.RecordBatch) -> Array:
        values = batch.column(self.written.column)
        if values.type != pa.string():  # this shard stores a column of that name
            return self.written.holds(batch)
        is_key = _among(values, self.keys)
        return np.where(is_key, _among(values, self.chosen), self.written.holds(batch))


Condition = Comparison | Membership | KeyChoice | Formula


def parse(where: Any) -> tuple[Condition, ...]:
    """Conditions from text, expressions, their saved forms, or a list of those."""
    if isinstance(where, str):
        return (Membership.parse(where) or Comparison.parse(where),)
    if isinstance(where, pc.Expression):
        return (Formula(where),)
    if isinstance(where, dict) and "arrow" in where:
        return (Formula.restore(where),)
    if isinstance(where, Sequence):
        return tuple(condition for item in where for condition in parse(item))
    raise UsageError(
        f"where takes 'COLUMN OP VALUE' or a pyarrow expression, not a {type(where).__name__}."
    )
