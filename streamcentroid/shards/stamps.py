"""A stamp is short text that changes when a file does, so that a change is seen without a pass.

On a disk it is `size:modified:checksum:touched`. Tools can pin the time of modification, so the
checksum covers the footer and samples of the values. Nothing can pin `touched`, the inode's own
time, but a `chmod` or a copy moves it too: it only says when the checksum need not be read again.
Result format 1 has `size:modified` alone. In a store, a stamp is `size:version`.
"""

import os
import re
import zlib

TAIL = 16 << 10  # all of a tiny shard, and the last values of a .npy file
SAMPLE = 4 << 10
SAMPLES = 32  # at most, and no more than one for each STRIDE bytes
STRIDE = 64 << 10

_ON_DISK = r"(\d+:-?\d+):([0-9a-f]{8}):(-?\d+)"


def disk_stamp(descriptor: int) -> str:
    status = os.fstat(descriptor)
    checksum = _checksum(descriptor, status.st_size)
    return f"{status.st_size}:{status.st_mtime_ns}:{checksum:08x}:{status.st_ctime_ns}"


def _checksum(descriptor: int, size: int) -> int:
    body = max(0, size - TAIL)
    tail = os.pread(descriptor, TAIL, body)
    checksum = zlib.crc32(tail)
    if tail.endswith(b"PAR1"):  # the footer's length comes just before
        footer = max(0, size - 8 - int.from_bytes(tail[-8:-4], "little"))
        for start in range(footer, body, STRIDE):
            checksum = zlib.crc32(os.pread(descriptor, STRIDE, start), checksum)
    count = min(SAMPLES, -(-body // STRIDE))
    for index in range(count):
        middle = body * (2 * index + 1) // (2 * count)
        checksum = zlib.crc32(os.pread(descriptor, SAMPLE, max(0, middle - SAMPLE // 2)), checksum)
    return checksum


def is_untouched(stamp: str, file: int | str) -> bool:
    """Whether a file's status alone shows that it still has this stamp."""
    try:
        status = os.stat(file)
    except OSError:
        return False
    return stamp.startswith(f"{status.st_size}:{status.st_mtime_ns}:") and stamp.endswith(
        f":{status.st_ctime_ns}"
    )


def lasting(stamp: str) -> str:
    """A stamp less the part that may move while the file stays the same."""
    return re.sub(f"^{_ON_DISK}$", r"\1:\2", stamp)


def same_stamp(stored: str, fresh: str) -> bool:
    """Whether a file that had the stamp `stored`, and now has `fresh`, is the same file."""
    if not (now := re.fullmatch(_ON_DISK, fresh)):
        return stored == fresh
    return stored == now[1] or lasting(stored) == lasting(fresh)
