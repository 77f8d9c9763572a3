"""--dataset and --rest: the chosen rows, and the other usable ones, as folders of Parquet."""

import json
from collections.abc import Mapping
from contextlib import ExitStack, closing
from fnmatch import fnmatchcase
from typing import Any

from streamcentroid.errors import UsageError, writing
from streamcentroid.jobs.arguments import PathLike
from streamcentroid.jobs.dataset_folders import DatasetFolder, LocalFolder, StoreFolder
from streamcentroid.jobs.lock import digest
from streamcentroid.jobs.output import destination, probe, resolved
from streamcentroid.results.dataset_shards import ShardWriter, dataset_schema, shard_names
from streamcentroid.shards.blocks import Array
from streamcentroid.shards.listing import Listing
from streamcentroid.shards.read_ahead import Stream
from streamcentroid.shards.rows import Rows
from streamcentroid.shards.source import Source
from streamcentroid.shards.splitting import split
from streamcentroid.shards.stores import Location

UPLOADING = 48 << 20  # the parts of a shard on their way to a store


def _is_within(inner: Location, outer: Location) -> bool:
    return inner.scheme == outer.scheme and f"{inner.path}/".startswith(
        outer.path.rstrip("/") + "/"
    )


def _overlap(one: Location, other: Location) -> bool:
    return _is_within(one, other) or _is_within(other, one)


class Datasets:
    """Made before any work: it locks the folders, and refuses any that we did not write."""

    def __init__(self, dataset: PathLike | None, rest: PathLike | None, stack: ExitStack) -> None:
        given = {"--dataset": dataset, "--rest": rest}
        places = {
            f: destination(Location.parse(path)) for f, path in given.items() if path is not None
        }
        if len(places) == 2 and _overlap(*places.values()):
            raise UsageError("--dataset and --rest overlap. Give each a folder of its own.")
        self._folders: list[DatasetFolder] = []
        self._found: dict[str, dict[str, str | None]] = {}
        self.exist = True
        for flag, place in places.items():
            if place.is_remote and "/" not in place.path:
                raise UsageError(f"{place} is a whole bucket. Give {flag} a folder in it.")
            folder = (StoreFolder if place.is_remote else LocalFolder)(place, flag)
            stack.callback(folder.lock.release, True)
            found = self._found[flag] = folder.inspect()
            self.exist &= bool(found) and list(found) == shard_names(len(found))
            self._folders.append(folder)

    def are_from(self, record: Mapping[str, Any]) -> bool:
        """Whether the folders were found complete, and written by the job with this record."""
        return self.exist and all(
            set(found.values()) == {_origin(flag, record)} for flag, found in self._found.items()
        )

    def spare(self, listing: Listing) -> None:
        """Refuse a place that holds a shard of this input, or that it would take for shards."""
        shards = [resolved(shard.location) for shard in listing.shards]
        for folder in self._folders:
            for given in filter(None, [*listing.inputs, listing.metadata]):
                if _overlap(folder.location, resolved(given)) or _matches(given, folder.location):
                    raise _refusal(folder, f"overlaps the input {given}")
            if shard := next((s for s in shards if _is_within(s, folder.location)), None):
                raise _refusal(folder, f"holds {shard}, which is one of the inputs")

    def keep_out(self, path: PathLike | None, flag: str) -> None:
        """Refuse another of the job's places, such as its output, inside one of the folders."""
        for folder in self._folders:
            if path is not None and _is_within(resolved(Location.parse(path)), folder.location):
                raise UsageError(
                    f"{flag} is inside {folder.location}, which is to hold nothing but the rows of "
                    f"{folder.flag}. Give {flag} a path outside it."
                )

    def least_bytes(self, source: Source) -> int:
        """The least memory for `write`. Refuses now whatever would keep it from writing."""
        rows = Rows(source.listing)
        dataset_schema(source.listing, rows)
        for folder in self._folders:
            probe(folder.location, folder.lock.path, 0)
        return _reader_bytes(source, rows) + self._writer_bytes(source, rows)

    def _writer_bytes(self, source: Source, rows: Rows) -> int:
        count = source.listing.rows
        uploads = any(folder.location.is_remote for folder in self._folders)
        uploading = min(UPLOADING, count * rows.whole_bytes) if uploads else 0
        return len(self._folders) * rows.writer_bytes(count) + uploading

    def write(
        self,
        source: Source,
        listed: Array,
        listed_are_chosen: bool,
        memory: int,
        threads: int,
        record: Mapping[str, Any] | None = None,
    ) -> None:
        """`listed` are ascending, distinct row numbers: the chosen rows, or else the rest."""
        rows = Rows(source.listing)
        schema = dataset_schema(source.listing, rows)
        memory -= self._writer_bytes(source, rows)
        threads = max(1, min(threads, memory // max(1, _reader_bytes(source, rows))))
        takes_listed = [(f.flag == "--dataset") == listed_are_chosen for f in self._folders]
        steps: Stream
        if all(takes_listed):
            steps = ((table, table) for table in rows.read(listed, schema, threads))
        else:
            steps = split(source, rows, schema, listed, any(takes_listed), threads)
        with ExitStack() as stack:
            writers = []
            for folder in self._folders:
                with writing(folder.location):
                    folder.begin()
                    origin = _origin(folder.flag, record or {})
                    writer = ShardWriter(folder.staging, schema, origin, folder.stage)
                    writers.append(stack.enter_context(closing(writer)))
            for others, own in steps:
                for folder, writer, is_listed in zip(self._folders, writers, takes_listed):
                    with writing(folder.location):
                        writer.write(own if is_listed else others)
            for folder, writer in zip(self._folders, writers):
                with writing(folder.location):
                    writer.finish()
        self._publish([writer.count for writer in writers])

    def _publish(self, counts: list[int]) -> None:
        """The old rest goes first, as beside the new dataset it could repeat that one's rows."""
        olds = [list(folder.inspect()) for folder in self._folders]
        for folder, old in zip(self._folders[1:], olds[1:]):
            with writing(folder.location):
                folder.withdraw(old)
        for folder, old, count in zip(self._folders, olds, counts):
            with writing(folder.location):
                folder.publish(old, count)


def _origin(flag: str, record: Mapping[str, Any]) -> str:
    deciding = [record.get(name) for name in ("command", "arguments", "listing", "centers")]
    return digest(json.dumps([flag, *deciding], sort_keys=True))


def _matches(pattern: Location, folder: Location) -> bool:
    """Whether an input with wildcards would take the shards in a folder."""
    pattern, path = resolved(pattern), (folder / shard_names(1)[0]).path.split("/")
    for place, part in enumerate(pattern.path.split("/")):
        if part == "**":
            break
        if place == len(path) or not fnmatchcase(path[place], part):
            return False
    return pattern.scheme == folder.scheme


def _refusal(folder: DatasetFolder, cause: str) -> UsageError:
    return UsageError(f"{folder.location} {cause}. Give {folder.flag} a folder elsewhere.")


def _reader_bytes(source: Source, rows: Rows) -> int:
    """With --on-invalid skip, a batch's vectors are also checked."""
    checking = min(16 << 20, 8 * source.listing.rows * rows.whole_bytes)
    return rows.reader_bytes + (checking if source.reader.skip_invalid else 0)
