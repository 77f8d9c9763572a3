"""Where a job writes: its output, its datasets and its work folder, all locked until it ends."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from streamcentroid.errors import writing
from streamcentroid.jobs.arguments import Options
from streamcentroid.jobs.lock import LockedFolder, digest
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.output import Output
from streamcentroid.jobs.verb import StoredVerb, Verb
from streamcentroid.results import files
from streamcentroid.results.records import Record, is_same_job
from streamcentroid.results.types import TableResult
from streamcentroid.shards.stores import Location


class Places:
    def __init__(self, verb: Verb[Any], options: Options, stack: ExitStack) -> None:
        self._verb, self._options, self._stack = verb, options, stack
        self._grows = False  # whether the job adds to its own earlier result
        self.output: Output | None = None
        self.folder: Path | None = None  # for the checkpoint and scratch files
        self.datasets = None
        if options.dataset is not None or options.rest is not None:
            from streamcentroid.jobs.datasets import Datasets

            self.datasets = Datasets(options.dataset, options.rest, stack)
            self.datasets.keep_out(options.output, "-o")
            self.datasets.keep_out(options.work_dir, "--work-dir")
        if options.output is not None:
            place = Location.parse(options.output)
            if isinstance(verb, StoredVerb) and not verb.writes_folder:
                files.require_suffix(place)
            self.output = Output(place, verb.writes_folder, options.overwrite)
            self._work_in(self.output.folder)

    def _work_in(self, folder: LockedFolder) -> None:
        self._stack.push(lambda error, *_: folder.release(finished=error is None))
        self.folder = folder.path

    def spare(self, opened: Input) -> None:
        """Refuse to replace what the job reads, unless that is the result which it adds to."""
        verb, output = self._verb, self.output
        keeps_centers = isinstance(verb, StoredVerb) and verb.gives_centers
        adds = keeps_centers and verb.centers is not None and verb.centers.result is not None
        for source in opened.sources:
            if self.datasets:
                self.datasets.spare(source.listing)
            if output and adds and source is opened.centers:
                self._grows = output.is_one_of(source.listing)
            elif output:
                output.spare(source.listing)

    def use_work_dir(self, record: Record) -> None:
        """With --work-dir, move to this job's folder there."""
        if self._options.work_dir is None:
            return
        parent = Location.parse(self._options.work_dir)
        known_by = [record["command"], record["arguments"], record["inputs"] or os.getpid()]
        name = digest(str(self.output.location) if self.output else json.dumps(known_by))
        with writing(parent):
            os.makedirs(parent.path, exist_ok=True)
            path = Path(parent.path, f".streamcentroid-{name}")
            self._work_in(LockedFolder(path, f"This job's folder in {parent}"))

    def up_to_date(self, record: Record) -> TableResult | None:
        """The output, if it and the datasets are what the job with this record would write."""
        if not self.output or (stored := self.output.stored()) is None:
            return None
        then = stored.origin.record
        if self.datasets and not self.datasets.are_from(then):
            return None
        return stored if is_same_job(then, record, self._grows) else None
