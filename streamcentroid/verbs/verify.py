"""`verify`: recomputes a result's claims from the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

from streamcentroid.errors import UsageError, printable
from streamcentroid.jobs import arguments as check
from streamcentroid.jobs import runner
from streamcentroid.jobs.arguments import Data, PathLike, RunOptions
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.planner import Needs
from streamcentroid.jobs.verb import StoredVerb, Verb
from streamcentroid.metrics import Distance, metric_for
from streamcentroid.metrics.catalog import UserMetric
from streamcentroid.results.files import EditedError
from streamcentroid.results.types import Origin, Result, TableResult
from streamcentroid.verbs import stored

MOST_FAILURES = 100
COUNTS = ("rows", "skipped", "filtered", "dimensions")


class VerifyResult(Result):
    valid: bool
    failures: list[str]

    def __bool__(self) -> bool:
        return self.valid


def verify(
    result: TableResult | PathLike,
    source: Data | None = None,
    *,
    metric: Distance | None = None,
    metadata: PathLike | None = None,
    **options: Unpack[RunOptions],
) -> VerifyResult:
    """Recompute a result's claims from the data, and list those that fail.

    Without `source`, the shards must be as the result lists them. `metric` is needed only for a
    stored result that used a function of your own.
    """
    check.options(verify, options, RunOptions)
    try:
        result = stored.as_result(result)
    except EditedError as error:
        report: dict[str, Any] = dict.fromkeys([*COUNTS, "passes", "seconds"], 0)
        report |= {"passed_over": [], "valid": False, "failures": [str(error).rstrip(".")]}
        return VerifyResult(report, Origin({"arguments": {}}))
    if metric is not None and result.arguments.get("metric") != UserMetric.name:
        raise UsageError("This result names its metric. Leave metric= out.")
    made_by = stored.restored(result, metric and metric_for(metric))
    data = stored.data_of(result.origin.record, result.origin.data) if source is None else source
    if data is None:
        raise UsageError("This result was made from data in memory. Give that data as well.")
    made_by = replace(made_by, centers=made_by.centers_used(result))
    verb = Verify(
        metric=made_by.metric,
        centers=made_by.centers,
        made_by=made_by,
        claimed=result,
        is_same_listing=source is None,
    )
    return runner.run(
        verb, data, stored.options_of(result, data, {**options, "metadata": metadata})
    )


@dataclass(frozen=True, kw_only=True)
class Verify(Verb[VerifyResult]):
    name, resumes = "verify", False

    made_by: StoredVerb[Any]
    claimed: TableResult
    is_same_listing: bool  # or else the data is judged by its content

    def arguments(self) -> dict[str, Any]:
        return {"metric": self.metric.name}

    def admit(self, opened: Input, record: dict[str, Any]) -> None:
        if self.is_same_listing:
            stored.require_same_listing(self.claimed.origin.record, record)
        self.made_by.admit(opened, record)

    def carried(self) -> Sequence[str]:
        return self.made_by.carried()

    def needs(self, opened: Input, spare: int) -> Needs:
        return self.made_by.needs_to_check(self.claimed, opened, spare)

    def run(self, job: Job) -> VerifyResult:
        result = self.claimed
        failures = dict.fromkeys(self.made_by.check(result, job, self.is_same_listing))
        report = job.totals()
        found = {name: report[name] for name in COUNTS if report["passes"]}
        found |= {"metric": self.metric.name} if "metric" in result else {}
        for name, value in found.items():
            if result[name] != value:
                failures[f"{name} is reported as {result[name]}, but is {value}"] = None
        listed = list(failures)[:MOST_FAILURES]
        return VerifyResult(report | {"valid": not listed, "failures": listed}, Origin(job.record))

    @staticmethod
    def summary(result: VerifyResult) -> Iterator[str]:
        yield "Valid: every claim of the result holds." if result.valid else "Not valid:"
        yield from (f"  {printable(failure)}" for failure in result.failures)


VERB = Verify
