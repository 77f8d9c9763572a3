"""Columns that are spelled in the names of `key=value` folders."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from urllib.parse import unquote

import pyarrow as pa

from streamcentroid.shards.stores import Location

_NULLS = {"__HIVE_DEFAULT_PARTITION__", "__DEFAULT_PARTITION__", "NULL"}
_NULLS_AMONG_NUMBERS = {"", "null", "none", "nan", "na", "<na>", "\\n"}
_NUMBER = r"(?i)[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,4})?|inf(inity)?)"
_PADDED = r"-?0[0-9]|\+"
_INTEGER = r"-?[0-9]+"
_TIME = r"(\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6}0*)?)?)?)(?:Z|\+00(?::?00)?)?"


def keys_in(file: Location) -> dict[str, str]:
    return _keys_of(file.path.rpartition("/")[0])


@lru_cache(64)
def _keys_of(path: str) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in path.split("/"))
    return {unquote(name): unquote(value) for name, equals, value in pairs if name and equals}


def as_number(text: str) -> Decimal | None:
    return Decimal(text) if re.fullmatch(_NUMBER, text) else None


def as_time(text: str) -> datetime | None:
    """A date, or a time that has no zone or is in UTC."""
    with suppress(ValueError):
        if match := re.fullmatch(_TIME, text):
            return datetime.fromisoformat(match[1])
    return None


def meaning(text: str) -> Decimal | datetime | str:
    """What the spellings of one value share, such as `1` and `01`, or `true` and `True`."""
    if (number := as_number(text)) is not None:
        return number
    return as_time(text) or (text.lower() if text.lower() in ("true", "false") else text)


def _type(texts: Collection[str]) -> pa.DataType:
    """Numbers, if all are numbers, and none would lose a digit or become the same as another."""
    numbers = {number for number in map(as_number, texts) if number is not None}
    if len(numbers) < len(texts) or any(re.match(_PADDED, text) for text in texts):
        return pa.string()
    if all(re.fullmatch(_INTEGER, text) for text in texts):
        if all(-(2**63) <= number < 2**63 for number in numbers):
            return pa.int64()
        return pa.uint64() if all(0 <= number < 2**64 for number in numbers) else pa.string()
    return pa.float64() if all(Decimal(repr(float(n))) == n for n in numbers) else pa.string()


class FolderKeys:
    """The keys of some files, each with one type for all of them."""

    def __init__(self, files: Iterable[Location]) -> None:
        spelled: dict[str, set[str]] = {}
        for file in {file.parent: file for file in files}.values():
            for name, text in keys_in(file).items():
                spelled.setdefault(name, set()).update({text} - _NULLS)
        self.texts: dict[str, set[str]] = {}  # each key's values, but for null
        for name, texts in spelled.items():
            others = {text for text in texts if text.lower() not in _NULLS_AMONG_NUMBERS}
            self.texts[name] = others if others and None not in map(as_number, others) else texts
        self.types = {name: _type(texts) for name, texts in self.texts.items()}

    def of(self, file: Location) -> dict[str, str | None]:
        keys = keys_in(file).items()
        return {name: text if text in self.texts[name] else None for name, text in keys}
