"""Finds a result's data again, and reports which of its claims fail."""

from typing import Any

from streamcentroid.errors import UsageError
from streamcentroid.jobs import reopening
from streamcentroid.jobs.job import running
from streamcentroid.jobs.options import RunOptions
from streamcentroid.jobs.verifying.assignments import check_assignments
from streamcentroid.jobs.verifying.picks import check_picks
from streamcentroid.metrics import Distance
from streamcentroid.results.types import (
    AssignResult,
    TableResult,
    VerifyResult,
)

MOST_FAILURES = 100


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
            failures = list(check_assignments(job, result, data, metric, by_content))
        else:
            job.open(data, metric, {})
            if not by_content:
                reopening.require_same_listing(record, job.record)
            failures = check_picks(job, result, metric)
        report = job.totals()
        if report["passes"]:
            failures += [
                f"{name} is reported as {result[name]}, but is {report[name]}"
                for name in ("rows", "skipped", "filtered", "dimensions")
                if result[name] != report[name]
            ]
        failures = list(dict.fromkeys(failures))[:MOST_FAILURES]
        return VerifyResult(report | {"valid": not failures, "failures": failures})
