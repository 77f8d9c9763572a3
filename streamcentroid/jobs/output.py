"""A job's output, which is the old one or the new one at every moment."""

import errno
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyarrow.fs as pafs

from streamcentroid.errors import InputError, TryAgainError, UsageError, writing
from streamcentroid.jobs.lock import digest, lock_output
from streamcentroid.results import pictures
from streamcentroid.results.files import ASSIGNMENTS, peek
from streamcentroid.results.types import TableResult
from streamcentroid.shards import records
from streamcentroid.shards.discovery import identity
from streamcentroid.shards.formats import sniff
from streamcentroid.shards.listing import Listing
from streamcentroid.shards.shard import opened
from streamcentroid.shards.stores import Location

LARGEST_MOVE = 5 * 10**9  # S3 copies no larger object in one request


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def destination(location: Location) -> Location:
    if location.scheme == "hf":
        raise UsageError(f"{location} can only be read. Write to a disk, s3:// or gs:// instead.")
    return resolved(location)


def resolved(location: Location) -> Location:
    return location if location.is_remote else Location(os.path.realpath(location.path))


def hidden_beside(location: Location) -> Location:
    """Where this machine uploads what is to become `location`."""
    return location.parent / f".{location.name}.{digest(os.uname().nodename)[:8]}.tmp"


def upload(file: Path, location: Location) -> None:
    pafs.copy_files(str(file), location.path, destination_filesystem=location.filesystem)


def probe(location: Location, folder: Path, size: int) -> None:
    """Fail now if `size` bytes could not be put in `folder`, or nothing at `location`."""
    with writing(location):
        if shutil.disk_usage(folder).free < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if location.is_remote:
            location.filesystem.open_output_stream(hidden_beside(location).path).close()
            location.filesystem.delete_file(hidden_beside(location).path)


def _is_replaceable(location: Location) -> bool:
    """Whether a file is empty, an unedited result, or a picture where a picture is to go."""
    with suppress(InputError), opened(location) as file:
        if (kind := sniff(file)) is None:
            return not file.size() or location.name.lower().endswith(pictures.SUFFIXES)
        reader = kind(file, location.is_remote)
        if record := records.read_record(reader.schema):
            rows = sum(part.rows for part in reader.parts(()))
            return records.matches(record, rows, reader.schema.names)
    return False


class Output:
    """A file, or with `is_folder` a folder of assignments. Locked until `folder` is released."""

    def __init__(self, location: Location, is_folder: bool, overwrite: bool = False) -> None:
        self.location = location = destination(location)
        self._is_folder = is_folder
        self.file = location / ASSIGNMENTS if is_folder else location
        with writing(location), location.reaching():
            self._refuse_other_kinds()
            is_there = self.file.kind() == pafs.FileType.File
        if is_there and not overwrite and not _is_replaceable(self.file):
            raise UsageError(
                f"{self.file} is not a result as streamcentroid wrote it, and is left as it is. "
                "Give -o another path, or pass --overwrite to replace it."
            )
        self._found = self._stamp()
        self.folder = lock_output(location)

    def _stamp(self) -> str | None:
        """Of what is on a store now. The lock keeps out only this machine's runs."""
        with writing(self.location), self.location.reaching():
            is_there = self.file.is_remote and self.file.kind() == pafs.FileType.File
            return self.file.stamp() if is_there else None

    def _refuse_other_kinds(self) -> None:
        kind = self.location.kind()
        if kind == pafs.FileType.Directory and self._is_folder:
            entries = self.location.filesystem.get_file_info(pafs.FileSelector(self.location.path))
            if all(
                e.base_name[0] == "." or (e.base_name == ASSIGNMENTS and e.is_file) for e in entries
            ):
                return
        if kind == pafs.FileType.Directory:
            whose = " that streamcentroid did not write" if self._is_folder else ""
            raise UsageError(
                f"{self.location} is a folder{whose}, and is left as it is. Give -o another path."
            )
        if kind != pafs.FileType.NotFound and (self._is_folder or kind != pafs.FileType.File):
            wanted = "assign writes a folder" if self._is_folder else "is not a regular file"
            raise UsageError(f"{self.location} exists, and {wanted}. Give -o another path.")

    def stored(self) -> TableResult | None:
        with suppress(InputError):
            return peek(self.location)
        return None

    def is_one_of(self, listing: Listing) -> bool:
        if self.file.kind() != pafs.FileType.File:
            return False
        return identity(self.file) in (identity(shard.location) for shard in listing.shards)

    def spare(self, listing: Listing) -> None:
        """Refuse to replace one of these shards."""
        if self.is_one_of(listing):
            raise UsageError(f"{self.file} is one of the inputs. Give -o another path.")

    def probe(self, size: int) -> None:
        """Fail now if an output of at least this size could not be written later."""
        probe(self.file, self.folder.path, size)

    def publish(self, write: Callable[[Path], None]) -> None:
        staging = self.folder.path / "staged"
        staged = staging / self.file.name
        with writing(self.location):
            staging.mkdir()
            write(staged)
            if self._stamp() != self._found:
                raise TryAgainError(
                    f"Another run wrote {self.location} meanwhile, and it is left as it is. Run "
                    "again to build on it, or to replace it."
                )
            if self.location.is_remote:
                self._upload(staged)
                return
            sync(staged)
            with suppress(FileNotFoundError):
                shutil.copymode(self.file.path, staged)
            if self._is_folder and not os.path.exists(self.location.path):
                staging.rename(self.location.path)
            else:
                staged.replace(self.file.path)
            sync(Path(self.file.parent.path))

    def _upload(self, staged: Path) -> None:
        if staged.stat().st_size > LARGEST_MOVE:
            upload(staged, self.file)
        else:  # pyarrow completes an upload whose source fails halfway, so it takes another name
            upload(staged, hidden_beside(self.file))
            self.file.filesystem.move(hidden_beside(self.file).path, self.file.path)
