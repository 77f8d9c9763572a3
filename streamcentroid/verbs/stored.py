"""Stored results: opening them, taking them as centers, and finding their verb and data again."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_type_hints

from pyarrow.fs import FileType

from streamcentroid.errors import ChangedError, InputError, UsageError
from streamcentroid.jobs.arguments import Options, PathLike
from streamcentroid.jobs.centers import InputCenters
from streamcentroid.jobs.verb import StoredVerb
from streamcentroid.metrics import Distance, metric_for
from streamcentroid.metrics.base import Metric
from streamcentroid.metrics.catalog import METRICS, UserMetric
from streamcentroid.results import files
from streamcentroid.results.records import conforms, is_same_listing
from streamcentroid.results.types import TableResult
from streamcentroid.shards.listing import locations
from streamcentroid.shards.stores import Location
from streamcentroid.verbs import STORED, verb_class

READING = ("column", "where", "group_by", "on_invalid", "bits")  # the options that a result records


def _class_of(result: TableResult) -> type[StoredVerb[Any]]:
    if (name := result.origin.record["command"]) not in STORED:
        raise InputError(
            f'This is a result of "{name}", which only a later version has. Upgrade streamcentroid.'
        )
    return verb_class(name, result.arguments)


def _verb_of(result: TableResult) -> StoredVerb[Any]:
    kind, given = _class_of(result), result.arguments
    return kind(**{name: given[name] for name in kind.own_fields() if name in given})


def _is_sound(result: TableResult) -> bool:
    """Whether the arguments and the report have the types that their verb gives them."""
    kind, arguments, report = _class_of(result), result.arguments, result.fields()
    hints = get_type_hints(kind)
    if not all(conforms(arguments[n], hints[n]) for n in kind.own_fields() if n in arguments):
        return False
    try:
        overall, each = _verb_of(result).reported()
    except (TypeError, UsageError):
        return False
    hints = get_type_hints(kind.result) | {"inherited": int}
    whole, group = ({name: hints[name] for name in names} for names in (overall, ["rows", *each]))
    if arguments.get("metric", "euclidean") not in [*METRICS, UserMetric.name]:
        return False
    if arguments["group_by"] is None:
        return "groups" not in report and conforms(report, whole | group)
    group["key"] = Any
    groups = report.get("groups")
    is_list = isinstance(groups, list) and len(groups) > 0
    return is_list and conforms(report, whole) and all(conforms(g, group) for g in groups or ())


def open_result(path: PathLike) -> TableResult:
    """Open a result that was stored with `output`."""
    location = Location.parse(path)
    if (stored := files.read(location)) is None:
        problem = "does not exist" if location.kind() == FileType.NotFound else "holds no result"
        raise InputError(
            f"{location} {problem}. The first argument must be what a command wrote with -o."
        )
    result = _class_of(stored).result(files.whole_report(stored), stored.origin)
    if not _is_sound(result):
        raise files.damaged(location, "an argument or a figure is missing or of the wrong type")
    return result


def as_result(result: TableResult | PathLike) -> TableResult:
    if isinstance(result, TableResult):
        return result
    if not isinstance(result, str | os.PathLike):
        raise UsageError(
            f"Give first a result, or its path, and then any data. Got a {type(result).__name__}."
        )
    return open_result(result)


def find_centers(centers: Any, output: PathLike | None = None) -> InputCenters | None:
    """Tell a result from other input. A job that adds to its `output` has none on its first run."""
    result = centers if isinstance(centers, TableResult) else None
    if result is None and centers is not None and len(paths := locations(centers) or []) == 1:
        if output is not None and paths == [Location.parse(output)]:
            with paths[0].reaching():
                if paths[0].kind() == FileType.NotFound:
                    return None
        result = files.peek(paths[0])
    if result is None:
        return None if centers is None else InputCenters(centers)
    if not _class_of(result).gives_centers:
        raise InputError(
            f"A result of {_class_of(result).name} holds no vectors, so it cannot serve as "
            "centers. Give the rows themselves."
        )
    if result.origin.path:
        next(result.origin.tables())  # raises if another result has replaced the file
    return InputCenters(result.origin.path or result.table, result)


def _metric_of(result: TableResult) -> Metric:
    if (name := result.arguments.get("metric", "euclidean")) != UserMetric.name:
        return metric_for(name)
    if result.origin.metric is None:
        raise UsageError("This result used a metric of your own. In Python, pass it as metric=.")
    return result.origin.metric


def named_metric(result: TableResult) -> Metric:
    """The result's metric, with the Euclidean one in place of a user's function."""
    return METRICS.get(result.arguments.get("metric", ""), METRICS["euclidean"])


def chosen_metric(metric: str | Distance | None, centers: InputCenters | None) -> Metric:
    """The one that was asked for, or else that of the result which gave the centers."""
    if metric is None and centers and centers.result is not None:
        return _metric_of(centers.result)
    return metric_for(metric or "euclidean")


def restored(result: TableResult, metric: Metric | None = None) -> StoredVerb[Any]:
    """The request that made a result, without its centers."""
    return replace(_verb_of(result), metric=metric or _metric_of(result))


def options_of(result: TableResult, data: Any, given: Mapping[str, Any]) -> Options:
    """The options that read `data` as the result's input was read."""
    reading: dict[str, Any] = {name: result.arguments.get(name) for name in READING}
    if given["metadata"] is None and locations(data):
        given = {**given, "metadata": result.origin.record.get("metadata")}
    return Options(**reading, **given)


def data_of(record: dict[str, Any], in_memory: Any) -> Any:
    """What was read, or None if it was in memory and is gone. The listed shards must be intact."""
    if not record["inputs"]:
        return in_memory
    addresses = filter(None, [*record["inputs"], record.get("metadata")])
    inputs = [Location.parse(address) for address in addresses]
    for name, stamp, _ in record["listing"]:
        shard = Location.parse(name)
        store = next((i for i in inputs if i.path.split("/")[0] == shard.path.split("/")[0]), shard)
        try:
            store.at(shard.path).check(stamp)
        except ChangedError:
            raise _changed(f"{shard} has changed or is gone") from None
    return record["inputs"]


def listed_centers(result: TableResult) -> InputCenters | None:
    """The second input that a result was made with, if it had one."""
    if (record := result.origin.record.get("centers")) is None:
        return None
    if (centers := data_of(record, result.origin.centers)) is None:
        raise UsageError(
            "This result was made with centers or a second input in memory, which were not "
            "stored. Make it from files, if it is to be verified later."
        )
    return find_centers(centers)


def _changed(how: str) -> ChangedError:
    return ChangedError(
        f"The input is not as the result lists it: {how}. Run the job again, or give INPUT to "
        "use the data as it is now."
    )


def require_same_listing(then: dict[str, Any], now: dict[str, Any]) -> None:
    if not is_same_listing(then, now):
        new = sorted({name for name, *_ in now["listing"]} - {name for name, *_ in then["listing"]})
        raise _changed(f"{new[0]} is new" if new else "its shards differ")
