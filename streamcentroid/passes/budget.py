"""The memory budget: what a job must have is set aside first, and pools get the rest."""

import math
import re

from streamcentroid.errors import InputError, UsageError

MIB = 1 << 20
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?(b?)\s*", re.IGNORECASE)
HEADROOM = 0.92  # allocators keep more than they are asked for


def parse_size(size: int | str) -> int:
    """Bytes from a number, or text like 512MiB, 2GB or 2G (which is binary, as in ulimit)."""
    match = _SIZE.fullmatch(str(size))
    if not match or not float(match[1]):
        raise UsageError(f"Cannot read --memory {size}. Write a size such as 512MiB or 4GiB.")
    number, prefix, binary, byte = match.groups("")
    base = 1000 if byte and not binary else 1024
    return int(float(number) * base ** ("kmgt".index(prefix.lower()) + 1 if prefix else 0))


def _shown(size: float) -> str:
    return f"{math.ceil(size / MIB):,} MiB" if size >= MIB else f"{int(size):,} bytes"


class Budget:
    def __init__(self, total: int) -> None:
        self.total = total
        self._needs: dict[str, float] = {}
        self._afterwards: dict[str, float] = {}

    @property
    def free(self) -> int:
        return int(self.total * HEADROOM - sum(self._needs.values()))

    def reserve(self, size: float, purpose: str) -> None:
        self._needs[purpose] = self._needs.get(purpose, 0) + size

    def expect(self, size: float, purpose: str) -> None:
        """After the passes, `size` will be needed on top of what is reserved so far."""
        self._afterwards = self._needs | {purpose: size}

    def check(self, size: float = 0, purpose: str = "") -> None:
        """Refuse the job unless everything reserved fits, and `size` more."""
        needs = max(self._needs | {purpose: size}, self._afterwards, key=lambda n: sum(n.values()))
        needed = sum(needs.values()) / HEADROOM
        if needed <= self.total:
            return
        largest = sorted(needs, key=needs.__getitem__, reverse=True)[:2]
        parts = " and ".join(f"{_shown(needs[name])} for {name}" for name in largest if needs[name])
        raise InputError(
            f"This job does not fit in {_shown(self.total)} of memory: it needs {_shown(needed)}, "
            f"with {parts}. Pass --memory {16 * math.ceil(needed / MIB / 16 + 0.25)}MiB or more."
        )
