"""What a person reads when a command ends."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from streamcentroid.errors import printable
from streamcentroid.metrics.catalog import METRICS
from streamcentroid.results.types import (
    AssignResult,
    CentroidResult,
    KCenterResult,
    Result,
    StatsResult,
    VerifyResult,
    plain_key,
)

SHOWN = 10


def _count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def _some(items: Sequence[Any], form: str = "") -> str:
    more = f", ... ({len(items):,} in all; see --json)" if len(items) > SHOWN else ""
    return ", ".join(format(item, form) for item in items[:SHOWN]) + more or "none"


def _table(result: Result, key: str, columns: dict[str, Callable[[Any], Any]]) -> Iterator[str]:
    def cell(value: Any) -> str:
        return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"

    lines = [[printable(key), "rows", *columns]]
    for group in result.groups[: 2 * SHOWN]:
        name = "(null)" if group.key is None else printable(plain_key(group.key))[:40]
        lines.append([name, cell(group.rows), *(cell(get(group)) for get in columns.values())])
    widths = [max(map(len, column)) for column in zip(*lines)]
    for name, *cells in lines:
        yield "  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
    if len(result.groups) > 2 * SHOWN:
        yield f"  ... ({len(result.groups):,} groups in all; see --json)"


def _stats(result: StatsResult, key: str | None) -> Iterator[str]:
    if key is not None:
        yield from _table(result, key, {"variance": lambda g: g.variance})
        return
    yield f"Centroid: {_some(result.centroid.tolist(), '.6g')}"
    yield f"Variance: {result.variance:.6g} (the mean squared distance to the centroid)"
    yield f"Mean square: {result.mean_square:.6g}"


def _centroid(result: CentroidResult, key: str | None) -> Iterator[str]:
    delta = result.arguments["delta"]
    promise = "Guaranteed" if delta is None else f"With probability {1 - delta:g}"
    if key is not None:
        yield f"Picked {_count(len(result.picks), 'row')} in {_count(len(result.groups), 'group')}."
        figures = {"picks": lambda g: len(g.picks), "error": lambda g: g.error}
        yield from _table(result, key, figures | {"bound": lambda g: g.bound})
        yield f"{promise}: in each group, the error is at most the bound."
        yield "The error is the squared distance from the picks' mean to the group's."
        return
    factor = 1 + 1 / len(result.picks) / (delta or 1)
    yield f"Picked {_count(len(result.picks), 'row')}: {_some(result.picks)}"
    yield f"Their error: {result.error:.6g} (the squared distance from their mean to the centroid)"
    yield f"{promise}: the error is at most {result.bound:.6g}, so the mean squared distance"
    yield f"from the rows to the picks' mean is at most {factor:.6g} times the best possible."
    if delta is not None and not result.met_bound:
        yield "This sample missed the bound. Try another --seed, or the default method."


def _kcenter(result: KCenterResult, key: str | None) -> Iterator[str]:
    unit, count = METRICS[result.metric].unit, len(result.picks)
    added = f" to add to {_count(result.inherited, 'center')}" if result.inherited else ""
    if key is not None:
        yield f"Picked {_count(count, 'row')} in {_count(len(result.groups), 'group')}{added}."
        figures = {"picks": lambda g: len(g.picks), "radius": lambda g: g.radius}
        yield from _table(result, key, figures | {"lower bound": lambda g: g.lower_bound})
        yield f"Guaranteed: every row is within its group's radius of a center ({result.metric}),"
        yield "and no choice of as many rows could bring that radius under the lower bound."
        return
    yield f"Picked {_count(count, 'row')}{added}: {_some(result.picks)}"
    yield f"Radius: every row is within {result.radius:.6g}{unit} of a center ({result.metric})."
    if result.witness is None:
        yield "Every row is a center."
    elif count and result.radius:
        yield (
            f"Guaranteed: no {_count(count, 'addition' if added else 'center')} could reach a "
            f"radius under {result.lower_bound:.6g}{unit}. The witness is row {result.witness}."
        )


def _assign(result: AssignResult, key: str | None) -> Iterator[str]:
    if key is None:
        yield f"Cluster sizes: {_some([cluster.size for cluster in result.clusters])}"
    else:
        figures = {"centers": lambda g: len(g.clusters), "radius": lambda g: g.radius}
        yield from _table(result, key, figures)
    rows = "other row" if result.unassigned else "row"
    if result.unassigned:
        yield f"Unassigned: {_count(result.unassigned, 'row')}, in groups that have no centers."
    radius = f"{result.radius:.6g}{METRICS[result.metric].unit}"
    yield f"Radius: every {rows} is within {radius} of its center ({result.metric})."


def _verify(result: VerifyResult, key: str | None) -> Iterator[str]:
    yield "Valid: every claim of the result holds." if result.valid else "Not valid:"
    yield from (f"  {printable(failure)}" for failure in result.failures)


_BODIES: dict[type, Callable[[Any, str | None], Iterator[str]]] = {
    StatsResult: _stats,
    CentroidResult: _centroid,
    KCenterResult: _kcenter,
    AssignResult: _assign,
    VerifyResult: _verify,
}


def summary(result: Result, arguments: dict[str, Any]) -> str:
    lines = []
    if result.rows:
        left_out = [f"{result[name]:,} {name}" for name in ("skipped", "filtered") if result[name]]
        lines.append(
            f"{_count(result.rows, 'row')} of {_count(result.dimensions, 'dimension')}"
            + (f" ({', '.join(left_out)})" if left_out else "")
            + f", {_count(result.passes, 'pass', 'passes')}, {result.seconds:.2f} s."
        )
    if body := _BODIES.get(type(result)):
        lines += body(result, arguments.get("group_by"))
    if arguments.get("output") and (result.passes or not arguments.get("skip_unchanged")):
        from streamcentroid.shards.stores import Location

        place = Location.parse(arguments["output"])
        lines.append(f"Wrote {printable(place if place.is_remote else arguments['output'])}")
    return "\n".join(lines)
