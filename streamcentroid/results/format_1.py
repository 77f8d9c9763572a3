"""What differs in the results that versions 0.1.0 and 0.1.1 wrote.

A record is brought up to date as it is read. Folder keys cannot be: format 1 made the number 1 of
`month=01`, and only the data shows which of its columns came from folders.
"""

import re
from collections.abc import Container
from typing import Any

import pyarrow as pa

from streamcentroid.results.types import Result
from streamcentroid.shards.folder_keys import as_number
from streamcentroid.shards.listing import Listing


def is_format_1(result: Result) -> bool:
    return result.origin.record.get("format") == 1


def upgrade(record: dict[str, Any]) -> None:
    if record["format"] == 1 and record["arguments"].get("metric") in ("hamming", "tanimoto"):
        record["arguments"]["bits"] = "words"  # the only way that it read integers


def group_key(result: Result, key: str, claimed: Container[str]) -> str:
    """The JSON text of a group's key in the data, as this result would have it."""
    return key if key in claimed or not is_format_1(result) else re.sub(r'^"0*(\d+)"$', r"\1", key)


def folder_keys(result: Result, listing: Listing) -> set[str]:
    """The columns of this result that must be compared with `same_keys`."""
    return {key for shard in listing.shards for key in shard.keys} if is_format_1(result) else set()


def same_keys(stored: pa.Array, found: pa.Array) -> bool:
    """Equality for a folder key as format 1 typed it: `01` was a number, and `1e-05` was text."""

    def meaning(value: object) -> object:
        number = as_number(str(value))
        return (None if value == "NULL" else value) if number is None else number

    return list(map(meaning, stored.to_pylist())) == list(map(meaning, found.to_pylist()))
