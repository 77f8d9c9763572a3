"""An input that is ready for passes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from streamcentroid.errors import InputError
from streamcentroid.shards import columns as naming
from streamcentroid.shards.arrays import takeable_type
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.chunk_reader import SMALLEST, ChunkReader, selected
from streamcentroid.shards.chunks import Chunk, Tally
from streamcentroid.shards.listing import Listing, freeze
from streamcentroid.shards.spans import ArraySpan, Piece, bundle
from streamcentroid.shards.vectors import Fault, Layout

if TYPE_CHECKING:
    from streamcentroid.shards.conditions import Condition

CHUNK_VALUES = 1 << 20
CHUNK_ROWS = 1 << 16
GROUPED_VALUES = 1 << 21  # more rows of each group in a chunk
ARRAY_BYTES = 16 << 20  # a chunk of an array is a view, so it can be large


def any_vector(x: Array) -> list[Fault]:
    return []


@dataclass(eq=False)
class Source:
    listing: Listing
    reader: ChunkReader
    pieces: list[Piece]
    _required: tuple[str, int] = ("", 0)

    @property
    def layout(self) -> Layout:
        return self.listing.layout

    @property
    def is_array(self) -> bool:
        return isinstance(self.listing.spans[0], ArraySpan)

    def chunks(self) -> Iterator[Chunk]:
        """Every chunk in order, on this thread: for small inputs, such as centers."""
        for piece in self.pieces:
            yield from self.reader.chunks(piece)

    def find(self, row: int | None) -> Chunk | None:
        """The chunk in which a row would be, or with None the first that has rows. Not a pass."""
        tally = Tally()
        for span in self.listing.spans:
            if row is None or span.start <= row < span.start + span.rows:
                for chunk in self.reader.chunks((span,)):
                    if len(chunk) and chunk.rows[-1] >= (row or 0):
                        return chunk
                    tally = tally.plus(chunk.tally)
        if row is None:
            self.judge(tally)
        return None

    def require(self, flag: str, count: int | None) -> None:
        """Refuse too few rows: now, and again once the usable ones are counted. Not for groups."""
        if count is not None and self.reader.key is None:
            self._required = flag, count
            self._refuse_fewer(self.listing.rows, "rows")

    def require_columns(self, *names: str | None) -> None:
        for shard, schema in self.listing.schemas.items():
            naming.require([name for name in names if name is not None], schema.names, shard)

    def _refuse_fewer(self, found: int, kind: str) -> None:
        flag, count = self._required
        if count > found:
            raise InputError(
                f"{flag} {count} asks for more than the {found} {kind} in the input. "
                f"Pass {flag} {found} or less."
            )

    def judge(self, tally: Tally) -> None:
        """Refuse an input for what only a whole pass can show."""
        if not tally.rows:
            remedy = "Leave out --on-invalid skip to see why" if tally.skipped else "Check --where"
            raise InputError(
                f"No usable rows: {tally.filtered:,} fail --where and {tally.skipped:,} are "
                f"invalid. {remedy}."
            )
        if tally.misshapen > tally.rows:
            raise InputError(
                f"The first rows have {sum(self.layout.lengths)} values, but most rows "
                f"({tally.misshapen:,}) do not, so it is unclear which to skip. Separate the "
                "shards by length; without --on-invalid skip, the error names the first such row."
            )
        self._refuse_fewer(tally.rows, "usable rows")
        if 0 < tally.peak < SMALLEST:
            raise InputError(
                f"Every value is under {SMALLEST:g} in size, where squares underflow float64. "
                "Multiply the vectors by a constant."
            )


def _chunk_rows(listing: Listing, grouped: bool) -> int:
    layout = listing.layout
    values = sum(layout.lengths)
    if isinstance(listing.spans[0], ArraySpan):
        rows = ARRAY_BYTES // (values * layout.stored.itemsize)
    else:
        # Every column of a batch has a fixed cost, so many columns call for long batches.
        wide = min(8192 * len(layout.columns), 4 * CHUNK_VALUES)
        rows = max(GROUPED_VALUES if grouped else CHUNK_VALUES, wide) // values
    return max(1, min(CHUNK_ROWS, rows))


def shared_field(listing: Listing, name: str, comparable: bool = False) -> pa.Field:
    """A column in a type that holds every shard's values."""
    kinds = {
        shard: takeable_type(schema.field(name).type) for shard, schema in listing.schemas.items()
    }
    kind = naming.common_type(list(kinds.values()))
    if kind is None:
        found = " and ".join({t: f"{t} in {shard}" for shard, t in kinds.items()}.values())
        raise InputError(f'"{name}" has type {found}. Rewrite the shards with one type.')
    if comparable:
        kind = naming.comparable_type(kind)
        if pa.types.is_nested(kind) or pa.types.is_interval(kind):
            raise InputError(f'Cannot group by "{name}" of type {kind}. Choose a plain column.')
    return pa.field(name, pa.string() if kind == pa.null() else kind)


@dataclass(eq=False)
class _Selection:
    asked: Sequence[str]
    otherwise: Sequence[str] | None
    bits: bool
    bit_form: str | None
    geographic: bool
    conditions: tuple["Condition", ...]
    extra: tuple[str, ...]

    def _vector(self, schema: pa.Schema, shard: str) -> tuple[str, ...]:
        absent = not set(self.asked) & set(schema.names)
        asked = self.otherwise if absent and self.otherwise is not None else self.asked
        return naming.choose(schema, asked, self.bits, self.geographic, shard)

    def names(self) -> list[str]:
        tested = (name for each in self.conditions for name in each.names)
        return [*self.asked, *(self.otherwise or ()), *tested, *self.extra]

    def listed(self, schema: pa.Schema) -> list[str]:
        found: list[str] = []
        with suppress(InputError):  # raised again later, unless the shard turns out to have no rows
            found += self._vector(schema, "")
        for each in self.conditions:
            with suppress(InputError):
                found += each.columns(schema)
        present = set(schema.names)
        return [name for name in (*found, *self.extra) if name in present]

    def columns(self, schema: pa.Schema, shard: str) -> tuple[tuple[str, ...], list[str]]:
        chosen = self._vector(schema, shard)
        others = [*(name for each in self.conditions for name in each.columns(schema)), *self.extra]
        naming.require(others, schema.names, shard)
        return chosen, list(dict.fromkeys(others))

    def rows(self, batch: pa.RecordBatch) -> Array | None:
        return selected(self.conditions, batch)

    def learn_keys(self, texts: dict[str, set[str]]) -> None:
        self.conditions = tuple(each.over_keys(texts) for each in self.conditions)


def open_source(
    data: Any,
    columns: Sequence[str] = (),
    *,
    bits: bool = False,
    bit_form: str | None = None,
    geographic: bool = False,
    reads_results: bool = False,
    metadata: Any = None,
    domain: Callable[[Array], list[Fault]] = any_vector,
    skip_invalid: bool = False,
    where: Any = None,
    group_by: str | None = None,
    keep: Sequence[str] = (),
    otherwise: Sequence[str] | None = None,
) -> Source:
    """List `data` and settle how it is read.

    A shard that has none of `columns` is read by `otherwise`, if that is given. `geographic`
    asks for latitude and then longitude, and `reads_results` says that `data` is centers.
    `metadata` is the path of tables that hold further columns for the shards' rows.
    """
    conditions: tuple[Condition, ...] = ()
    if where is not None and not (isinstance(where, list | tuple) and not where):
        from streamcentroid.shards.conditions import parse  # pyarrow.compute is slow to import

        conditions = parse(where)

    extra = (*([] if group_by is None else [group_by]), *keep)
    select = _Selection(columns, otherwise, bits, bit_form, geographic, conditions, extra)
    listing = freeze(data, select, reads_results, metadata)
    first, schema = next(iter(listing.schemas.items()))
    reader = ChunkReader(
        listing.layout,
        _chunk_rows(listing, group_by is not None),
        domain,
        skip_invalid,
        select.conditions,
        tuple(select.columns(schema, first)[1]),
        key=None if group_by is None else shared_field(listing, group_by, comparable=True),
        carry=pa.schema([shared_field(listing, name) for name in keep]) if keep else None,
    )
    return Source(listing, reader, bundle(listing.spans))
