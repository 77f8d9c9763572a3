"""The job behind `verify`."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from streamcentroid.algorithms import verify
from streamcentroid.errors import UsageError
from streamcentroid.jobs import costs, reopening, sharing
from streamcentroid.jobs.assigning import assign_in
from streamcentroid.jobs.centers import Given
from streamcentroid.jobs.job import Job, running
from streamcentroid.jobs.options import RunOptions
from streamcentroid.metrics import Distance
from streamcentroid.metrics.base import Metric
from streamcentroid.metrics.centers import Centers, Vectors
from streamcentroid.passes.budget import MIB
from streamcentroid.passes.protocol import Algorithm, State
from streamcentroid.passes.threads import map_on_threads
from streamcentroid.results.compare import column_of, recut, same_values
from streamcentroid.results.types import (
    AssignResult,
    Result,
    TableResult,
    VerifyResult,
    key_values,
    plain_key,
)
from streamcentroid.shards.arrays import Array, nulls, to_numpy
from streamcentroid.shards.chunks import Chunk
from streamcentroid.shards.rows import Rows
from streamcentroid.shards.vectors import Fault, Layout

MOST_FAILURES = 100
MISMATCH = "the stored rows are not the reported picks"


def run_verify(
    result: TableResult, data: Any, function: Distance | None, run: RunOptions
) -> VerifyResult:
    record, metric = result.origin.record, reopening.metric_of(result, function)
    by_content = data is not None
    data = data if by_content else reopening.data_of(record, result.origin.data)
    if data is None:
        raise UsageError("This result was made from data in memory. Give that data as well.")
    with running("verify", reopening.options_of(result, run)) as job:
        if isinstance(result, AssignResult):
            failures = list(_check_assignments(job, result, data, metric, by_content))
        else:
            job.open(data, metric, {})
            if not by_content:
                reopening.require_same_listing(record, job.record)
            failures = _check_picks(job, result, metric)
        report = job.report({0: {}}, {}, by_group=False)
        if report["passes"]:
            failures += [
                f"{name} is reported as {result[name]}, but is {report[name]}"
                for name in ("rows", "skipped", "filtered", "dimensions")
                if result[name] != report[name]
            ]
        failures = list(dict.fromkeys(failures))[:MOST_FAILURES]
        return VerifyResult(report | {"valid": not failures, "failures": failures})


def _named(key: Any) -> str:
    return json.dumps(plain_key(key), ensure_ascii=False)


def _groups(result: Result) -> dict[str, Any]:
    if not hasattr(result, "groups"):
        return {"": result}
    return {_named(group.key): group for group in result.groups}


def _about(key: str, failure: str) -> str:
    return f"group {key}: {failure}" if key else failure


def _check_assignments(
    job: Job, result: AssignResult, data: Any, metric: Metric, by_content: bool
) -> Iterator[str]:
    record = result.origin.record
    centers = reopening.data_of(record["centers"], result.origin.centers)
    if centers is None:
        raise UsageError("These assignments used centers in memory, which were not stored.")
    again = assign_in(job, data, metric, Given.find(centers), result.arguments["keep"])
    if not by_content:
        reopening.require_same_listing(record, job.record)
    claimed, found = _groups(result), _groups(again)
    if claimed.keys() != found.keys() or verify.differs(result.radius, again.radius, again.radius):
        yield "the groups or the radius are not as reported"
    for key in claimed.keys() & found.keys():
        then, now = ([[c.size, c.radius] for c in each[key].clusters] for each in (claimed, found))
        if len(then) != len(now) or verify.differs(then, now, now).any():
            yield _about(key, "the clusters' sizes or radii are not as reported")
    size = job.source.reading.chunk_rows
    for stored, fresh in zip_longest(*(recut(r.origin.tables(), size) for r in (result, again))):
        if stored is None or fresh is None or stored.shape != fresh.shape:
            yield "the stored assignments have too few or too many rows"
            return
        for name in fresh.column_names:
            then, now = column_of(stored, name), column_of(fresh, name)
            if name == record["columns"]["distance"] and (nulls(then) == nulls(now)).all():
                wrong = verify.differs(to_numpy(then), to_numpy(now), again.radius) & ~nulls(now)
                if wrong.any():
                    yield f'the stored "{name}" column is wrong'
            elif not same_values(then, now):
                yield f'the stored "{name}" column is wrong'


def _differences(stored: pa.Table, fetched: pa.Table, layout: Layout) -> tuple[Array, list[str]]:
    """The fetched rows' vectors, and the ways in which the stored rows differ from them."""

    def values(table: pa.Table, layout: Layout) -> tuple[Array, list[Fault]]:
        arrays = [column_of(table, name) for name in layout.columns]
        return layout.read(pa.record_batch(arrays, list(layout.columns)))

    x, faults = values(fetched, layout)
    unrounded = layout if layout.bits else replace(layout, stored=np.dtype(np.float64))
    failures = []
    if faults or (values(stored, unrounded)[0] != x).any():
        failures.append("a stored vector differs from its row in the input")
    for name in set(fetched.column_names) & set(stored.column_names) - set(layout.columns):
        if not same_values(column_of(stored, name), column_of(fetched, name)):
            failures.append(f'the stored "{name}" column differs from the input')
    return layout.pack(x), failures


def _stored_picks(job: Job, result: TableResult) -> tuple[Chunk, Array, list[str]]:
    """The picks as the shards have them, the figure stored with each, and what is amiss."""
    names, layout = result.origin.record["columns"], job.source.layout
    figure = names.get("radius") or names["error"]
    claimed = np.array([row for group in _groups(result).values() for row in group.picks], np.int64)
    x, trace = np.zeros((len(claimed), layout.width), layout.dtype), np.zeros(len(claimed))
    whole, mapper = Rows(job.source.listing), partial(map_on_threads, threads=job.threads)
    size = max(1, job.room // 2 // (8 * whole.row_bytes() + 1000))
    failures, done = [], 0
    for stored in recut(result.origin.tables(), size, getattr(result, "inherited", 0)):
        rows = to_numpy(column_of(stored, names["row"]))
        place = slice(done, done + len(rows))
        done += len(rows)
        if not np.array_equal(rows, claimed[place]):
            failures.append(MISMATCH)
        elif rows.min() < 0 or rows.max() >= job.source.listing.rows:
            failures.append(f"row {rows.max()} is picked, but the input has no such row")
        else:
            x[place], found = _differences(stored, whole.fetch(rows, mapper)[0], layout)
            trace[place] = to_numpy(column_of(stored, figure))
            failures += found
    if done != len(claimed) or claimed.tolist() != list(result["picks"]):
        failures.append(MISMATCH)
    return Chunk(claimed, x), trace, failures


def _check_picks(job: Job, result: TableResult, metric: Metric) -> list[str]:
    arguments, groups = result.arguments, _groups(result)
    count, old = len(result["picks"]), getattr(result, "inherited", 0)
    given = Given.find(result) if old else None
    if given:
        given.open(job, metric)
    job.count_groups(given.source if given else None)
    is_kcenter = result.origin.record["command"] == "kcenter"
    job.budget.reserve(count * (costs.PER_PICK + costs.center(job.source)), f"{count:,} picks")
    compiled, boxed = sharing.kernels(
        job.budget, job.source, metric, is_kcenter * (old + count) / len(groups)
    )
    inherited: dict[int, Vectors] = given.load(job, old)[0] if given else {}
    boxed &= not (given and given.is_on_disk)
    least = 2 * job.gathered_bytes(0) + min(4 * MIB, costs.chunk(job.source))
    job.prepare(least + costs.decoder(job.source, whole_rows=True), "reading whole rows")
    picks, trace, failures = _stored_picks(job, result)
    if failures:
        return failures
    ends = np.cumsum([len(group.picks) for group in groups.values()])
    places = {key: slice(end - len(groups[key].picks), end) for key, end in zip(groups, ends)}
    keys = [""] if job.keys is None else [_named(k) for k in key_values(job.keys)]

    def factory(group: int, *_: Any) -> Algorithm[State | None]:
        if (key := keys[group]) not in groups:
            return verify.verify_absent()
        claims, own, figures = vars(groups[key]), picks[places[key]], trace[places[key]]
        if not is_kcenter:
            delta = arguments["delta"] if arguments["method"] == "random" else None
            distinct = delta is None and not arguments["repeats"]
            return verify.verify_centroid(claims, own, figures, distinct, delta, arguments["size"])
        x = inherited.get(group, own.x[:0])
        if not len(x) and not len(own):
            return verify.verify_absent()
        centers = Centers(metric.gauge(own.x if len(own) else x[:64], compiled), x, boxed)
        reached = arguments["radius"] is not None and claims["radius"] <= arguments["radius"]
        return verify.verify_kcenter(
            claims, own, figures, centers, reached or len(own) == arguments["k"]
        )

    outcomes = job.each_group(factory, 64 * 8 * job.source.layout.width)
    for group, outcome in outcomes.items():
        failures += [_about(keys[group], failure) for failure in outcome["failures"]]
    failures += [
        _about(key, "it has no usable rows") for key in groups.keys() - {keys[g] for g in outcomes}
    ]
    if is_kcenter and result["radius"] != max(group.radius for group in groups.values()):
        failures.append("the radius is not the greatest of the groups' radii")
    return failures
