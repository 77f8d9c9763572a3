"""Comparing and vetting the records that results carry."""

import json
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from streamcentroid.shards.stamps import lasting, same_stamp

Record = dict[str, Any]
NO_FILES: Record = {"inputs": [], "listing": []}


def is_same_listing(then: Record, now: Record) -> bool:
    pairs = zip(then["listing"], now["listing"])
    return len(then["listing"]) == len(now["listing"]) and all(
        (old[0], old[2]) == (new[0], new[2]) and same_stamp(old[1], new[1]) for old, new in pairs
    )


def job_text(record: Record) -> str:
    """Text that stays the same for as long as a job's version, arguments and shards do."""

    def steady(part: Record) -> Record:
        return part | {"listing": [(name, lasting(stamp), n) for name, stamp, n in part["listing"]]}

    return json.dumps([steady(record | {"centers": None}), steady(record.get("centers", NO_FILES))])


def is_same_job(then: Record, now: Record, grows: bool) -> bool:
    """A job that `grows` its own result has nothing to add while the data stays as it was."""

    def given(record: Record) -> Record:
        arguments = record["arguments"] | ({"from": None} if grows else {})
        return {name: v for name, v in arguments.items() if v is not None and v is not False}

    if then["command"] != now["command"] or given(then) != given(now):
        return False
    centers = (record.get("centers", NO_FILES) for record in (then, now))
    return is_same_listing(then, now) and (grows or is_same_listing(*centers))


def conforms(value: Any, kind: Any) -> bool:
    """Whether a value read from a file has this type. A dict of types stands for an object."""
    generic, parts = get_origin(kind), get_args(kind)
    if isinstance(kind, dict):
        is_object = isinstance(value, dict) and value.keys() >= kind.keys()
        return is_object and all(conforms(value[name], each) for name, each in kind.items())
    if generic in (UnionType, Union):
        return any(conforms(value, each) for each in parts)
    if generic is Literal:
        return value in parts
    if generic is list and isinstance(value, np.ndarray):
        return parts == (int,)
    if generic is list:
        return isinstance(value, list) and all(conforms(item, parts[0]) for item in value)
    if generic is tuple:
        is_row = isinstance(value, list) and len(value) == len(parts)
        return is_row and all(map(conforms, value, parts))
    if generic is dict:
        return isinstance(value, dict) and all(conforms(item, parts[1]) for item in value.values())
    if kind in (int, float):
        return type(value) is kind if isinstance(value, float) else _is_count(value)
    if kind in (str, bool, NoneType):
        return type(value) is kind
    return kind is Any or conforms(value, kind.__annotations__)


def _is_count(value: Any) -> bool:
    return type(value) is int and abs(value) < 1 << 63


LISTING = {"inputs": list[str], "listing": list[tuple[str, str, int]]}
RECORD = LISTING | {
    "command": str,
    "arguments": {
        "column": list[str],
        "where": list[str | dict[str, str]],
        "group_by": str | None,
        "on_invalid": Literal["error", "skip"],
    },
    "columns": dict[str, str],
    "report_columns": dict[str, str],
    "report": dict.fromkeys(("rows", "skipped", "filtered", "dimensions"), int),
}
