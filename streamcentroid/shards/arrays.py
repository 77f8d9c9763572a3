"""Crossings between Arrow and NumPy.

They go by buffer because `pa.array` and `to_numpy` import pandas wherever it is installed, which
takes longer than a small job does.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from streamcentroid.errors import InputError
from streamcentroid.shards.blocks import Array, DType

_ENCODED = pa.DictionaryType, pa.RunEndEncodedType
# Arrow cannot take from or filter the view types, which Polars writes.
UNVIEWED = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type under any extension or dictionary encoding."""
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    return plain_type(kind.value_type) if isinstance(kind, _ENCODED) else kind


def plain(array: pa.Array) -> pa.Array:
    """The values under any extension or dictionary encoding."""
    if isinstance(array, pa.ExtensionArray):
        return plain(array.storage)
    if isinstance(array, pa.RunEndEncodedArray):
        import pyarrow.compute as pc

        return plain(pc.run_end_decode(array))
    if isinstance(array, pa.DictionaryArray):
        values = array.dictionary
        return plain(values.cast(UNVIEWED.get(values.type, values.type)).take(array.indices))
    return array


def _within(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with `change` made to those that it holds."""
    if isinstance(kind, pa.BaseExtensionType):
        storage = change(kind.storage_type)
        return kind if storage == kind.storage_type else storage
    if pa.types.is_map(kind):
        key, item = (f.with_type(change(f.type)) for f in (kind.key_field, kind.item_field))
        is_same = (key.type, item.type) == (kind.key_type, kind.item_type)
        return kind if is_same else pa.map_(key, item, kind.keys_sorted)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(change(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        item = kind.value_field.with_type(change(kind.value_type))
        if pa.types.is_fixed_size_list(kind):
            return pa.list_(item, kind.list_size)
        return pa.list_(item) if pa.types.is_list(kind) else pa.large_list(item)
    return kind


def takeable_type(kind: pa.DataType) -> pa.DataType:
    """The type without the encodings that Arrow cannot take from, join or write to Parquet."""
    if isinstance(kind, _ENCODED):
        return takeable_type(kind.value_type)
    return _within(UNVIEWED.get(kind, kind), takeable_type)


def category_type(kind: pa.DataType) -> pa.DataType:
    """The type with no views in its dictionaries, which Arrow can neither decode nor write."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, takeable_type(kind.value_type), kind.ordered)
    return _within(kind, category_type)


def convert(array: pa.Array, field: pa.Field) -> pa.Array:
    """An array in the type that was chosen for its column, without losing a digit."""
    if array.type == field.type:
        return array
    try:
        array = array if pa.types.is_dictionary(field.type) else plain(array)
        return array.cast(category_type(array.type)).cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f'"{field.name}" has type {array.type} in one file, and does not fit {field.type}, '
            f"which the others need: {error}. Rewrite the files with one type."
        ) from error


def takeable(array: pa.Array) -> pa.Array:
    return convert(array, pa.field("", takeable_type(array.type)))


def number_type(kind: pa.DataType) -> DType | None:
    """The dtype that holds an Arrow type's values, or None if they are not numbers."""
    if pa.types.is_boolean(kind) or pa.types.is_null(kind):
        return np.dtype(bool)
    if pa.types.is_decimal(kind):
        return np.dtype(np.float64)
    if pa.types.is_floating(kind):
        return np.dtype(f"f{kind.byte_width}")
    if pa.types.is_integer(kind):
        return np.dtype(f"{'i' if pa.types.is_signed_integer(kind) else 'u'}{kind.byte_width}")
    return None


def _bits(buffer: pa.Buffer, array: pa.Array) -> Array:
    whole, part = divmod(array.offset, 8)
    packed = np.frombuffer(buffer, np.uint8)[whole:]
    return np.unpackbits(packed, count=part + len(array), bitorder="little")[part:].view(bool)


def nulls(array: pa.Array) -> Array:
    """A mask of the null entries."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count > 0)
    return ~_bits(array.buffers()[0], array)


def to_numpy(array: pa.Array) -> Array:
    """A view of an array of numbers. Null entries hold anything."""
    if pa.types.is_decimal(array.type):  # Arrow's direct cast is not correctly rounded
        array = array.cast(pa.string()).cast(pa.float64())
    dtype = number_type(array.type)
    assert dtype is not None
    if array.null_count == len(array):
        return np.zeros(len(array), dtype)
    if dtype.kind == "b":
        return _bits(array.buffers()[1], array)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _bitmap(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_arrow(values: Array, valid: Array | None = None) -> pa.Array:
    """A column of numbers from one dimension, or of fixed-size lists from two."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    validity = None if valid is None else _bitmap(valid)
    if values.ndim == 2:
        flat = to_arrow(values.reshape(-1))
        kind = pa.list_(flat.type, values.shape[1])
        return pa.Array.from_buffers(kind, len(values), [validity], children=[flat])
    data = _bitmap(values) if values.dtype.kind == "b" else pa.py_buffer(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def text_array(texts: Sequence[str]) -> pa.Array:
    data = [text.encode(errors="backslashreplace") for text in texts]
    offsets = np.cumsum([0, *map(len, data)], dtype=np.int32)
    buffers = pa.py_buffer(offsets), pa.py_buffer(b"".join(data))
    return pa.StringArray.from_buffers(len(data), *buffers)


def repeated(value: str | None, count: int) -> pa.Array:
    """A column that holds one string throughout."""
    if value is None:
        return pa.nulls(count, pa.string())
    data = value.encode(errors="backslashreplace")
    offsets = np.arange(count + 1, dtype=np.int32) * len(data)
    return pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(data * count))


def to_bytes(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def from_bytes(data: pa.Buffer | Array) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(data)).read_all()
