"""How large the search's structures are, how long it goes on, and what it holds in memory.

These decide the picks, so none of them may depend on the memory budget or on the clock. A *step* is
about the work of looking at one 64-bit word.
"""

from typing import NamedTuple

from streamcentroid.metrics.base import FEW_DIMENSIONS
from streamcentroid.shards.vectors import Layout

MOST_CENTERS = 1000
MOST_BOUNDED = 10_000  # outliers for which the traversal goes on far enough to prove a bound
ROUNDS = 3
REPAIRS = 4  # further rounds, which only add centers until a radius is met
REGIONS, FIRST_ELEMENTS = 16, 8  # for each center
STAGE_STEPS = 250_000_000  # for 80 to 125 centers
IDLE_STAGES = 8  # in a row that gain nothing, after which a round ends
ATTEMPTS = 8  # that may fail in a stage
PART = 80  # centers that are searched at a time, when the search goes by parts
LEAST_STRIDE = 0.004
LAYER = 64  # a pass adds the worst-served of so many rows, and so a layer of some depth


class Stage(NamedTuple):
    steps: int
    stride: float  # of the first attempt
    is_local: bool  # whether its candidates are only those around the centers
    focus: float = 0  # the greater, the more they are just the nearest


def stages(k: int, rows: int, number: int) -> list[Stage]:
    """Of a round. Later ones move centers little, as the coreset is dense only where they were."""
    if number >= ROUNDS:
        return []
    steps = int(STAGE_STEPS * max(0.5, min(1, k / 80), k / 125))
    if rows <= candidates(k):
        return [Stage(min(8 * steps, 100 * max(4, k) * min(rows, 20 * k) * rows), 0.16, False)]
    if number:
        return [Stage(steps // 2, 0.06 / (1 + number), True, min(2, number) / 16)] * 16
    local = [Stage(steps, 0.04, True)] * 4
    return [Stage(2 * steps, 0.16, False), *local, Stage(2 * steps, 0.04, False), *local]


def goes_by_parts(k: int, rows: int, width: int) -> bool:
    """In few dimensions each center needs dozens of elements, and only its neighbors affect it."""
    return width <= FEW_DIMENSIONS and k > 2 * PART and rows > candidates(k)


def margin(number: int) -> float:
    """Of the key to reach, the share that a round aims for. The last repair spares no center."""
    return 0.0 if number + 1 == ROUNDS + REPAIRS else 0.998 if number else 0.96


def spread_rows(k: int, rows: int = 1 << 62) -> int:
    """Farthest-first picks, which mark out regions and, among many rows, are candidates."""
    return min(max(REGIONS * k, 1024 * (rows > candidates(k))), 4096, rows)


def traversed_rows(k: int, width: int) -> int:
    """Those of them that are picked from all the rows. In few dimensions more would cost passes."""
    return k + 1 if width <= FEW_DIMENSIONS else spread_rows(k)


def elements(k: int) -> int:
    return max(4096, 8 * k)


def candidates(k: int, is_local: bool = False) -> int:
    most = max(4096, 6 * k)
    return min(max(1024, 12 * k), most) if is_local else most


def sample_rows(k: int, width: int) -> int:
    if width <= FEW_DIMENSIONS:
        return max(1 << 16, 256 * k)
    return min(max(4096, (1 << 23) // width), 1 << 16)


def added_rows(k: int, width: int, number: int | None = 0) -> int:
    """The worst-served rows that the coreset gains after a round, or before the first."""
    count = max(2048, min(1 << 16, sample_rows(k, width) // (2 if width <= FEW_DIMENSIONS else 4)))
    return count if number is not None and number + 1 < ROUNDS else count // 8


def thinning(outliers: int) -> int:
    """One row in so many stands for the others, so that the outliers leave room for elements."""
    return max(1, -(-4 * outliers // elements(1)))


def heaviest(outliers: int) -> int:
    """The most weight for each row of an element. A true outlier must not come to draw a center."""
    return max(4, 64 // outliers) if outliers else 1 << 30


def table_steps(elements: int, candidates: int, width: int) -> int:
    return (elements + 8) * candidates * (10 + width // 16)


def measuring_steps(rows: int, searched: int, k: int, width: int) -> int:
    return 10 * rows + searched * (60 + width + k * (16 + width) // 128)


def _coreset_rows(width: int, k: int, rows: int) -> int:
    added = added_rows(k, width) * (5 if rows >= 2 * LAYER * added_rows(k, width) else 3) // 2
    return min(rows, sample_rows(k, width) + spread_rows(k) + (ROUNDS - 1) * added + added)


def group_bytes(layout: Layout, k: int, rows: int, outliers: int) -> int:
    """A group's coreset, its witnesses, and the pools of a pass with their spare slots."""
    witnesses = min(rows, max(spread_rows(k), k + min(outliers, MOST_BOUNDED) + 1))
    pools = min(
        3 * rows, max(3 * added_rows(k, layout.width), sample_rows(k, layout.width)) + outliers
    )
    held = _coreset_rows(layout.width, k, rows) + witnesses + pools * 3 // 2
    return held * (layout.row_bytes + 48)


def search_bytes(layout: Layout, k: int, rows: int) -> int:
    """The table of ranks and all that goes with it; or a second coreset, while rows are added."""
    coreset = _coreset_rows(layout.width, k, rows)
    table = min(rows, candidates(k)) * (min(rows, elements(k)) * 33 // 8 + layout.row_bytes + 100)
    blocks = min(rows, 512) * (48 * layout.width + 16384)
    return max(table + blocks, coreset * layout.row_bytes) + 150 * coreset
