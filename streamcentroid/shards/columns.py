"""Matches the names that a user gave to the columns of the shards."""

import fnmatch
import json
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from streamcentroid.errors import InputError, UsageError
from streamcentroid.shards.arrays import plain_type
from streamcentroid.shards.blocks import DType
from streamcentroid.shards.cells import TEXT, is_bytes, is_scalar
from streamcentroid.shards.encodings import is_nested_list, is_xy, mapping, unwrapped_type
from streamcentroid.shards.fields import struct_fields
from streamcentroid.shards.points import is_tagged
from streamcentroid.shards.vectors import element_type

SHOWN = 12
_LABELS = b"streamcentroid.labels"
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
_EAST, _NORTH = {"longitude", "long", "lon", "lng"}, {"latitude", "lat"}
_RUN_TOGETHER = r"(?i)(.*)(?:longitude|long?|lng|x)(.*)\0\1(?:lat(?:itude)?|y)\2"


class MissingColumn(InputError):
    """A shard has no column of a name that was asked for."""


def _some(words: Sequence[str], separator: str = ", ") -> str:
    more = f" (and {len(words) - SHOWN} more)" if len(words) > SHOWN else ""
    return separator.join(words[:SHOWN]) + more


def _flags(names: Sequence[str], separator: str) -> str:
    return _some([f"-c {shlex.quote(name)}" for name in names], separator)


def _labels(schema: pa.Schema) -> list[str]:
    """The columns that tell rows apart and are no coordinates, such as pandas' index."""
    names, notes = schema.names, schema.metadata or {}
    labels = [name for name in names if name.startswith("__index_level_")]
    with suppress(ValueError, LookupError, TypeError):
        labels += json.loads(notes[_LABELS]) if _LABELS in notes else []
        if b"pandas" in notes:
            labels += [name for name in schema.pandas_metadata["index_columns"] if name in names]
    return labels


def with_labels(schema: pa.Schema, more: Sequence[str]) -> pa.Schema:
    """The schema with no metadata but a note of the columns that no pattern may match."""
    labels = [*_labels(schema), *more]
    return (
        schema.with_metadata({_LABELS: json.dumps(labels)}) if labels else schema.remove_metadata()
    )


def _data(schema: pa.Schema) -> list[pa.Field]:
    labels = set(_labels(schema))
    return [field for field in schema if field.name not in labels]


def require(names: Sequence[str], present: Sequence[str], shard: str) -> None:
    """Refuse a name that a shard lacks or has twice."""
    known = set(present)
    for name in names:
        if name not in known:
            import difflib

            near = [p for p in present if p.strip().lower() == name.strip().lower()]
            near = near or difflib.get_close_matches(name, present)
            quoted = _some([f'"{p}"' for p in near or present])
            hint = f"Did you mean {quoted}?" if near else f"Its columns are {quoted}."
            if "," in name and known.issuperset(parts := re.split(r"\s*,\s*", name)):
                hint = f"Name one at a time: {_flags(parts, ' ')}"
            raise MissingColumn(f'{shard} has no column "{name}". {hint}')
        if len(known) < len(present) and present.count(name) > 1:
            raise InputError(f'{shard} has two columns named "{name}". Rename one.')


def _fitness(field: pa.Field, bits: bool, geographic: bool) -> int:
    """How likely a column is to be the vectors, or 0 if it is never chosen unless named."""
    kind, dtype = unwrapped_type(field.type), element_type(field.type)
    if is_tagged(field) or is_xy(field.type):
        return 0 if bits else 4 if geographic else 1
    if dtype is None or is_scalar(kind) or kind in TEXT or (is_bytes(kind) and not bits):
        return 0
    if is_nested_list(kind):
        return int(getattr(kind, "list_size", 0) == 1)
    if kind != plain_type(field.type):
        return 1
    return 2 if bits and dtype.kind == "f" else 3


def choose(
    schema: pa.Schema, asked: Sequence[str], bits: bool, geographic: bool, shard: str
) -> tuple[str, ...]:
    """The columns that make up a vector: those asked for, or else the only vector column."""
    if not asked:
        return (_only_vector(schema, bits, geographic, shard),)
    names: list[str] = []
    present, data = schema.names, [field.name for field in _data(schema)]
    for pattern in asked:
        matches = [] if pattern in present else fnmatch.filter(data, pattern)
        names += matches or [pattern]
    require(names, present, shard)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise UsageError(f'The column "{twice}" is named twice. Give each -c once.')
    return tuple(names)


def _vector_fields(fields: Iterable[pa.Field], bits: bool, geographic: bool) -> list[str]:
    ranked = [(field.name, _fitness(field, bits, geographic)) for field in fields]
    best = max([1, *(fitness for _, fitness in ranked)])
    return [name for name, fitness in ranked if fitness == best]


def _only_vector(schema: pa.Schema, bits: bool, geographic: bool, shard: str) -> str:
    vectors = _vector_fields(_data(schema), bits, geographic)
    if len(vectors) == 1:
        return vectors[0]
    if vectors:
        raise InputError(
            f"{shard} has several vector columns. Choose one: {_flags(vectors, ' or ')}"
        )
    numbers, advice = [field.name for field in _data(schema) if is_scalar(field.type)], ""
    if numbers:
        listed = _some([f'"{name}"' for name in numbers])
        advice = f" Name each coordinate, and no id, with the option -c. Its numbers are {listed}."
    if len(numbers) > SHOWN:
        pattern = numbers[len(numbers) // 2].rstrip("0123456789") + "*"
        if len(fnmatch.filter(numbers, pattern)) > 1:
            advice += f" A pattern names many: {_flags([pattern], '')}."
    if inner := _vector_fields((f for _, f in struct_fields(_data(schema))), bits, geographic):
        advice += f" A field of a struct can be named: {_flags(inner, ' or ')}."
    others = [
        f'"{field.name}" ({field.type})' for field in _data(schema) if not is_scalar(field.type)
    ]
    if others:
        advice += f" If the vectors are in {_some(others)}, name that column with -c, for a remedy."
    raise InputError(f"{shard} has no column of {'packed bits' if bits else 'vectors'}.{advice}")


def require_latitude_first(columns: Sequence[str]) -> None:
    """Refuse two columns whose names say that longitude, or x, comes first."""
    if len(columns) != 2:
        return

    def eastward(name: str) -> int:
        words = {word.lower() for word in re.findall(_WORD, name)}
        return 2 * (bool(words & _EAST) - bool(words & _NORTH)) or ("x" in words) - ("y" in words)

    first, second = map(eastward, columns)
    if first > second or (first == second and re.fullmatch(_RUN_TOGETHER, "\0".join(columns))):
        raise UsageError(f"Haversine takes latitude first. Pass {_flags(columns[::-1], ' ')}.")


def stored_type(field: pa.Field, bits: bool, geographic: bool, shard: str) -> DType:
    """The dtype of a vector column's values. Refuses a column that holds no vectors."""
    dtype = element_type(field.type)
    if plain_type(field.type) in TEXT and not bits:
        numbers = 'lambda s: np.array(s.strip("[]{}()").replace(",", " ").split(), float)'
        remedy = (
            "For bits, pass --metric hamming or tanimoto. Embed other text or, if it spells "
            f"numbers, convert it: {mapping(field.name, numbers)}"
        )
    elif dtype is None:
        inner = [
            f.name
            for _, f in struct_fields([field])
            if is_scalar(f.type) or _fitness(f, bits, geographic)
        ]
        remedy = "Convert it to a flat list of numbers, or choose another column with -c."
        remedy = f"Name its fields that make a vector: {_flags(inner, ', ')}" if inner else remedy
    elif is_bytes(field.type) and not bits:
        if geographic or is_tagged(field):
            return np.dtype(np.float64)
        floats = mapping(field.name, 'lambda b: np.frombuffer(b, "float32")')
        remedy = (
            "For packed bits, pass --metric hamming or tanimoto, and for WKB points, --metric "
            f"haversine. For raw floats, convert it: {floats}"
        )
    else:
        return dtype
    raise InputError(f'{shard}: "{field.name}" has type {field.type}. {remedy}')


def common_type(kinds: Sequence[pa.DataType]) -> pa.DataType | None:
    """A type that holds the values of all these, if there is one."""
    if len(set(kinds)) > 1:
        kinds = [comparable_type(kind) for kind in kinds]
    try:
        schemas = [pa.schema([("column", kind)]) for kind in dict.fromkeys(kinds)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


def comparable_type(kind: pa.DataType) -> pa.DataType:
    """The nearest type that Arrow's kernels can compare, hash and sort."""
    kind = plain_type(kind)
    if kind in TEXT:
        return pa.string()
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return pa.decimal128(kind.precision, kind.scale)
    return {pa.binary_view(): pa.binary(), pa.float16(): pa.float32()}.get(kind, kind)
