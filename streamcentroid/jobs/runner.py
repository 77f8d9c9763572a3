"""What every verb goes through: lock, list, plan, resume, run and write."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, cast

from streamcentroid.jobs import display, planner
from streamcentroid.jobs.arguments import Options, parse_size
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.lock import CHECKPOINT, digest
from streamcentroid.jobs.opening import Input, open_input
from streamcentroid.jobs.places import Places
from streamcentroid.jobs.verb import R, StoredVerb, Verb
from streamcentroid.metrics.catalog import UserMetric
from streamcentroid.passes import checkpoint
from streamcentroid.passes.allocator import release_memory
from streamcentroid.passes.scheduler import TRAVELLING_ROWS, Observer, Resources, Scheduler
from streamcentroid.results import files, picks, summaries
from streamcentroid.results.records import Record, job_text
from streamcentroid.results.types import Result, TableResult
from streamcentroid.shards.rows import Rows
from streamcentroid.threads import cores
from streamcentroid.version import __version__

STORE_READERS = 8  # threads that mostly wait
# What kernels must save. A command pays for loading them each time, and a program only once.
COMMAND_LOADING_SECONDS, LIBRARY_LOADING_SECONDS = 0.5, 0.02


def run(verb: Verb[R], data: Any, options: Options) -> R:
    began = time.perf_counter()
    with ExitStack() as stack:
        places = Places(verb, options, stack)
        observer = display.observer(options.quiet, verb.figure)
        stack.callback(observer.close)
        opened = open_input(data, options, verb.metric, verb.centers, verb.carried())
        record: Record = {"version": __version__, "command": verb.name, **opened.describe()}
        record["arguments"] = verb.arguments() | record["arguments"]
        opened.source.require_columns(options.show)
        verb.admit(opened, record)
        places.spare(opened)
        places.use_work_dir(record)

        result: Result
        may_skip = options.skip_unchanged and _is_repeatable(verb, opened)
        if may_skip and isinstance(verb, StoredVerb) and (stored := places.up_to_date(record)):
            observer.say("The output is up to date.")
            result = verb.result(files.whole_report(stored) | {"passes": 0}, stored.origin)
            _show(verb, result, opened, parse_size(options.memory) // 4, places.folder)
        else:
            job = _planned(verb, opened.grouped(), record, places, observer, stack)
            result = verb.run(job)
            job.scheduler.close()
            if isinstance(result, TableResult):
                _note_origin(verb, result, data, job)
                _write(verb, result, job, places, began)
    result.seconds = round(time.perf_counter() - began, 4)
    return cast(R, result)


def _is_repeatable(verb: Verb[Any], opened: Input) -> bool:
    """Whether the record says all that decides the result."""
    is_stored = all(source.listing.inputs for source in opened.sources)
    return is_stored and verb.resumes and not isinstance(verb.metric, UserMetric)


def _planned(
    verb: Verb[Any],
    opened: Input,
    record: Record,
    places: Places,
    observer: Observer,
    stack: ExitStack,
) -> Job:
    """Share out the memory, and take up the checkpoint if there is one."""
    (submit, means), load, folder = _connect(opened, stack), opened.load(), places.folder
    needs = verb.needs(opened, planner.spare(load, means))
    if places.datasets:
        needs = needs.then("writing the dataset", places.datasets.least_bytes(opened.source))
    plan, save, saved = planner.plan(needs, load, means), None, None
    if folder and _is_repeatable(verb, opened):
        file = folder / CHECKPOINT, digest(job_text(record))
        save, saved = partial(checkpoint.save, *file), checkpoint.load(*file)
    resources = Resources(plan.threads, plan.memo_in_memory, folder, submit, plan.in_flight)
    scheduler = Scheduler(opened.source, resources, observer, save)
    stack.callback(scheduler.close)
    return Job(opened, plan, record, scheduler, folder, places.output, scheduler.resume(saved))


def _note_origin(verb: Verb[Any], result: TableResult, data: Any, job: Job) -> None:
    """Keep what `verify`, `plot` and the summary will want, and the record cannot tell them."""
    result.origin.data = None if job.record["inputs"] else data
    if verb.centers and not _is_repeatable(verb, job.input):
        result.origin.centers = verb.centers.data
    _show(verb, result, job.input, job.plan.writing, job.folder)


def _write(verb: Verb[Any], result: TableResult, job: Job, places: Places, began: float) -> None:
    """The result comes last, so that one which is up to date vouches for the datasets."""
    if places.datasets:
        release_memory()
        (rows, are_chosen), means = verb.chosen_rows(result), (job.plan.writing, job.plan.threads)
        places.datasets.write(job.input.source, rows, are_chosen, *means, job.record)
    if output := places.output:
        release_memory()
        result.seconds = round(time.perf_counter() - began, 4)
        output.publish(partial(files.write, result))
        result.origin.path, result.origin.tables = files.rows_at(output.file)


def _connect(opened: Input, stack: ExitStack) -> tuple[Callable[..., Any] | None, planner.Means]:
    """The way to hand a task to the cluster, if there is one, and all that the job may use."""
    options, in_flight, arriving = opened.options, 0, 0
    submit: Callable[..., Any] | None = None
    if isinstance(options.cluster, str):
        from streamcentroid.passes.cluster import Dask

        dask = Dask(options.cluster)
        stack.callback(dask.close)
        submit, in_flight, arriving = dask.submit, 2 * dask.threads(), 2
    elif options.cluster:
        in_flight = (options.threads or cores()) + 1
        submit, arriving = options.cluster.submit, in_flight + 1
    return submit, planner.Means(
        parse_size(options.memory),
        options.threads or max(cores(), STORE_READERS * opened.source.listing.is_remote),
        COMMAND_LOADING_SECONDS if options.is_command else LIBRARY_LOADING_SECONDS,
        in_flight,
        arriving,
        TRAVELLING_ROWS,
    )


def _show(
    verb: Verb[Any], result: TableResult, opened: Input, memory: int, folder: Path | None
) -> None:
    """Fetch the --show column for the rows that the summary names."""
    if (column := opened.options.show) is not None:
        rows = list(map(int, verb.shown_rows(result)))
        values = picks.values_at(Rows(opened.source.listing), rows, column, memory, 1, folder)
        if shown := dict(zip(rows, map(summaries.text, values))):
            result.origin.show, result.origin.shown = column, shown
