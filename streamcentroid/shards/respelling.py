"""Matches a key that is a number, date or boolean to folders that spell it out, as `month=01`.

A key's type follows from all of its folders, so it can change from one run to the next.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from streamcentroid.shards.arrays import plain
from streamcentroid.shards.folder_keys import meaning
from streamcentroid.shards.source import Source
from streamcentroid.shards.spans import Span, bundle


class _Spellings:
    def __init__(self, texts: set[str]) -> None:
        self._texts = texts
        self._by_meaning = {meaning(text): text for text in sorted(texts)}
        widths = set(map(len, texts))
        self._width = widths.pop() if len(widths) == 1 and all(map(str.isdigit, texts)) else 0

    def of(self, value: object) -> str | None:
        """As its folder spells it or, if it has none, as the other folders would."""
        if value is None:
            return None
        if (text := str(value)) in self._texts:
            return text
        return self._by_meaning.get(meaning(text), text.zfill(self._width))

    def __call__(self, keys: pa.Array) -> pa.Array:
        return pa.array(map(self.of, keys.to_pylist()), pa.string())


@dataclass(slots=True, eq=False)
class _RespelledSpan(Span):
    stored: Span
    key: pa.Field
    change: Callable[[pa.Array], pa.Array]

    @property
    def name(self) -> str | None:
        return self.stored.name

    @property
    def schema(self) -> pa.Schema:
        return _with_key(self.stored.schema, self.key)

    def batches(
        self, columns: Sequence[str], size: int, end: int | None = None
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        for row, batch in self.stored.batches(columns, size, end):
            if (name := self.key.name) in columns:
                at = batch.schema.get_field_index(name)
                batch = batch.set_column(at, name, self.change(batch[name]))
            yield row, batch


def _with_key(schema: pa.Schema, key: pa.Field) -> pa.Schema:
    return schema.set(schema.get_field_index(key.name), pa.field(key.name, key.type))


def _is_text_in_folders(kind: pa.DataType) -> bool:
    return bool(pa.types.is_boolean(kind) or pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def _parsed(kind: pa.DataType, keys: pa.Array) -> pa.Array:
    texts = plain(keys).cast(pa.string())
    return (texts.cast(pa.timestamp("ns")) if pa.types.is_date(kind) else texts).cast(kind)


def _change_keys(centers: Source, key: pa.Field, change: Callable[[pa.Array], pa.Array]) -> None:
    listing = centers.listing
    listing.spans = [_RespelledSpan(s.first, s.parts, s, key, change) for s in listing.spans]
    listing.schemas = {name: _with_key(schema, key) for name, schema in listing.schemas.items()}
    centers.reader, centers.pieces = centers.reader._replace(key=key), bundle(listing.spans)


def respell(centers: Source, data: Source) -> None:
    """Where only one side has the key as text, as a folder's name gives it, make both alike."""
    key, own = data.reader.key, centers.reader.key
    if key is None or own is None:
        return
    texts = {text for shard in data.listing.shards if (text := shard.keys.get(key.name))}
    is_number = pa.types.is_integer(own.type) or pa.types.is_floating(own.type)
    if texts and pa.types.is_integer(key.type) and own.type == pa.string():
        data.reader = data.reader._replace(key=own)
    elif texts and key.type == pa.string() and (is_number or _is_text_in_folders(own.type)):
        _change_keys(centers, key, _Spellings(texts))
    elif own.type == pa.string() and _is_text_in_folders(key.type):
        with suppress(pa.ArrowInvalid):  # other text stays, and is refused for its type
            for span in centers.listing.spans:
                for _, batch in span.batches([key.name], centers.reader.batch_rows(span)):
                    _parsed(key.type, batch[key.name])
            _change_keys(centers, key, partial(_parsed, key.type))
