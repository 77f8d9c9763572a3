"""A job's lock, work folder and output, which is the old one or the new one at every moment."""

import errno
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyarrow.fs as pafs

from streamcentroid.errors import InputError, OutputError, TryAgainError, UsageError, writing
from streamcentroid.results.files import ASSIGNMENTS, peek
from streamcentroid.results.types import TableResult
from streamcentroid.shards.discovery import identity
from streamcentroid.shards.listing import Listing
from streamcentroid.shards.stores import Location

CHECKPOINT = "checkpoint"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


class LockedFolder:
    """A folder of ours that one process holds. The kernel drops the lock when that process dies."""

    def __init__(self, path: Path, guarded: object) -> None:
        self.path = path
        while not self._acquire(guarded):
            pass
        self._clear(keep={"lock", CHECKPOINT})

    def _acquire(self, guarded: object) -> bool:
        self.path.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # a run that was ending removed it meanwhile
            self._lock = (self.path / "lock").open("w")
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self._lock.close()
                raise TryAgainError(
                    f"{guarded} is locked by another run. Try again once that one has ended."
                ) from None
            return os.path.samestat(os.fstat(self._lock.fileno()), (self.path / "lock").stat())
        return False

    def _clear(self, keep: set[str]) -> None:
        for entry in self.path.iterdir():
            if entry.name not in keep:
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def release(self, finished: bool) -> None:
        """Remove everything, except the checkpoint of a job that is not finished."""
        with suppress(OSError):
            self._clear(keep={"lock"} if finished else {"lock", CHECKPOINT})
            (self.path / "lock").unlink()
            self.path.rmdir()
        self._lock.close()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Output:
    """A file, or with `is_folder` a folder of assignments. Locked until `folder` is released."""

    def __init__(self, location: Location, is_folder: bool) -> None:
        if not location.is_remote:
            location = Location(os.path.realpath(location.path))
        self.location = location
        self._is_folder = is_folder
        self.file = location / ASSIGNMENTS if is_folder else location
        with writing(location):
            if location.is_remote:  # a store has no locks, so this one holds for one machine
                cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
                (home := cache / "streamcentroid").mkdir(parents=True, exist_ok=True)
                folder = home / digest(str(location))
            elif not os.path.isdir(location.parent.path):
                raise OutputError(
                    f"Cannot write {location}: its folder is missing. Create that first."
                )
            else:
                folder = Path(location.parent.path, f".{location.name[:200]}.streamcentroid")
            self._refuse_strangers()
            self.folder = LockedFolder(folder, location)

    def _refuse_strangers(self) -> None:
        with self.location.reaching():
            kind = self.location.kind()
            if kind == pafs.FileType.Directory and self._is_folder:
                entries = self.location.filesystem.get_file_info(
                    pafs.FileSelector(self.location.path)
                )
                found = {entry.base_name for entry in entries if entry.base_name[0] != "."}
                if not found or (found == {ASSIGNMENTS} and self.stored() is not None):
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
        with writing(self.location):
            if shutil.disk_usage(self.folder.path).free < size:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            if self.location.is_remote:
                self.location.filesystem.open_output_stream(self._upload.path).close()
                self.location.filesystem.delete_file(self._upload.path)

    @property
    def _upload(self) -> Location:
        return self.file.parent / f".{self.file.name}.{digest(os.uname().nodename)[:8]}.tmp"

    def publish(self, write: Callable[[Path], None]) -> None:
        staging = self.folder.path / "staged"
        staged = staging / self.file.name
        with writing(self.location):
            staging.mkdir()
            write(staged)
            if self.location.is_remote:
                # pyarrow completes an upload that fails halfway, so it goes to another name first.
                store = self.location.filesystem
                pafs.copy_files(str(staged), self._upload.path, destination_filesystem=store)
                store.move(self._upload.path, self.file.path)
                return
            _sync(staged)
            with suppress(FileNotFoundError):
                shutil.copymode(self.file.path, staged)
            if self._is_folder and not os.path.exists(self.location.path):
                staging.rename(self.location.path)
            else:
                staged.replace(self.file.path)
            _sync(Path(self.file.parent.path))
