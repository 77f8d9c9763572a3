"""Matches centers that hold a key as a number, 1, to folders that spell it out, `month=01`.

A key's type follows from all of its folders, so it can change from one run to the next.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from streamcentroid.shards.folder_keys import as_number
from streamcentroid.shards.source import Source
from streamcentroid.shards.spans import Span, bundle


class _Spellings:
    def __init__(self, texts: set[str]) -> None:
        self._texts = texts
        self._by_number: dict[object, str] = {
            n: text for text in sorted(texts) if (n := as_number(text)) is not None
        }
        widths = set(map(len, texts))
        self._width = widths.pop() if len(widths) == 1 and all(map(str.isdigit, texts)) else 0

    def of(self, number: float | None) -> str | None:
        """As its folder spells it or, if it has none, as the other folders would."""
        if number is None:
            return None
        if (text := str(number)) in self._texts:
            return text
        return self._by_number.get(as_number(text), text.zfill(self._width))


@dataclass(slots=True, eq=False)
class _RespelledSpan(Span):
    stored: Span
    key: str
    spellings: _Spellings

    @property
    def name(self) -> str | None:
        return self.stored.name

    @property
    def schema(self) -> pa.Schema:
        return _with_text(self.stored.schema, self.key)

    def batches(
        self, columns: Sequence[str], size: int, end: int | None = None
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        for row, batch in self.stored.batches(columns, size, end):
            if self.key in columns:
                texts = pa.array(map(self.spellings.of, batch[self.key].to_pylist()), pa.string())
                batch = batch.set_column(batch.schema.get_field_index(self.key), self.key, texts)
            yield row, batch


def _with_text(schema: pa.Schema, name: str) -> pa.Schema:
    return schema.set(schema.get_field_index(name), pa.field(name, pa.string()))


def respell(centers: Source, data: Source) -> None:
    """Where the data is grouped by a folder key that only one side has as text, make both text."""
    key, own, listing = data.reader.key, centers.reader.key, centers.listing
    if key is None or own is None:
        return
    if not (texts := {text for shard in data.listing.shards if (text := shard.keys.get(key.name))}):
        return
    if pa.types.is_integer(key.type) and own.type == pa.string():
        data.reader = data.reader._replace(key=own)
    elif key.type == pa.string() and (
        pa.types.is_integer(own.type) or pa.types.is_floating(own.type)
    ):
        spellings = _Spellings(texts)
        listing.spans = [
            _RespelledSpan(span.first, span.parts, span, key.name, spellings)
            for span in listing.spans
        ]
        listing.schemas = {name: _with_text(s, key.name) for name, s in listing.schemas.items()}
        centers.reader, centers.pieces = centers.reader._replace(key=key), bundle(listing.spans)
