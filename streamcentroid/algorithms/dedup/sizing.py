"""How large the steps of the search are, and what they cost. None of this changes a result."""

import math

from streamcentroid.metrics.base import FEW_DIMENSIONS, SQUARES, Metric

LEAF_ROWS = 768  # that are decided a row at a time
GROWTH = 4  # from one block to the next, up to...
BLOCK_ROWS, BLOCK_PER_CELL = 1 << 18, 320  # ...the greater of these
ALONE_ROWS = 4096  # in a group that one task decides
VISITORS, RESIDENTS = 1 << 14, 1 << 20  # rows in one task, at most
TRAVELLING_RESIDENTS = 1 << 18
TASK_PAIRS = 1 << 24  # in a task that compares vectors
LEVELS = 90  # of a short code either side of 0, so that 2 × (value + 90) × value fits 16 bits
LANES = 32  # residents that a visitor meets at once
CROWD = 256  # candidates of one row in one task, which are then left to the metric's own filter
SUSPECT = 24  # and that leave a row undecided for now, unchecked
SAMPLE_ROWS, SAMPLE_PER_CELL = 4096, 12
INDEXED_FROM = 0.15  # seconds that the search would take without an index
FEWEST_CELLS, MOST_CELLS = 32, 4096
MOST_PLAIN_CELLS = 256  # without compiled code, where each visited cell has a fixed cost
ROWS_PER_CELL = 4  # on each side of a search, for cells to be used
PAIRS_PER_CELL = 1 << 19  # likewise if vectors are compared, as each cell sets up a filter
USELESS_SHARE = 0.35  # of the cells that a row visits. Without any, it meets half of the rows.

PER_ROW = 32  # bytes: its number, place, nearest row, key and home, and the ranks that are kept
PER_BLOCK_ROW = 48  # the lists of a block's rows
THREAD_BYTES = 20 << 20  # tables, lists and tasks that wait

CANDIDATE_SECONDS = 2e-6  # to read two rows and take the reference


def is_flat(metric: Metric, width: int) -> bool:
    """Whether compiled code searches a tree of boxes, and needs no index."""
    return metric.norm is not None and width <= FEW_DIMENSIONS


def table_seconds(metric: Metric, width: int) -> float:
    """For a pair, by the metric's own filter."""
    return 2e-9 + width * (2e-11 if metric.norm == SQUARES else 4e-11)


def code_seconds(width: int) -> float:
    return 1e-10 + width * 7e-12


def kernel_seconds(metric: Metric, width: int, pairs: float) -> float:
    """What compiled code saves. In few dimensions cells leave it less to do."""
    if metric.norm is None and not metric.bits:
        return 0
    has_cells = metric.norm == SQUARES and is_flat(metric, width)
    return pairs * table_seconds(metric, width) * (0.1 if has_cells else 0.8)


def index_seconds(rows: int, width: int) -> float:
    return INDEXED_FROM * (1 + rows * (width + 64) * 6e-8)


def pairs_left(start: int, kept: int, given: int, count: int, is_against: bool) -> float:
    """If rows go on being kept at the rate so far."""
    rate = 0 if is_against else (kept - given + 1) / (start - given + 1)
    return (count - start) * (kept + rate * (count - start) / 2)


def cell_count(pairs: float, rows: int, width: int, room: int) -> int:
    """Finding the visits then takes about a third of the time that the visits do."""
    wanted = math.sqrt(2 * pairs / rows) * (1 if width <= FEW_DIMENSIONS else 2)
    count = int(min(wanted, MOST_CELLS, math.sqrt(room / 24), rows / SAMPLE_PER_CELL))
    return count - count % 64 or count * (count >= FEWEST_CELLS)


def do_cells_pay(cells: int, rows: int, others: int, by_codes: bool) -> bool:
    is_enough = by_codes or PAIRS_PER_CELL * cells <= rows * others
    return is_enough and 0 < ROWS_PER_CELL * cells <= min(rows, others)


def largest_block(cells: int) -> int:
    return max(BLOCK_ROWS, BLOCK_PER_CELL * cells)


def block_end(start: int, kept: int, count: int, cells: int, size: int) -> int:
    """A large block is searched faster than its parts, unless its first rows drop the others."""
    if not cells or kept <= start * 3 // 4:
        size = min(size, max(LEAF_ROWS, (GROWTH - 1) * start))
    return count if count - start < 1.25 * size and start else min(count, start + size)


def least_room(rows: int, row_bytes: int) -> int:
    """One thread's work on so many rows, and a leaf's vectors in float64."""
    leaf = min(rows, LEAF_ROWS)
    block = min(rows, largest_block(0)) * PER_BLOCK_ROW
    return min(THREAD_BYTES, 16 * rows * (rows + row_bytes)) + block + 6 * leaf * row_bytes
