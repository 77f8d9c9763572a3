"""Sizes that were found by measuring. None of them changes a pick."""

# Pools
OPENING = 1 << 12  # the rows farthest from a lone center yield few picks, unless they are many
MANY = 1 / 3  # of all rows
NARROWING = 24  # from a pool to the next pool within it
TREE_ROWS = 200  # for each center, the most in a tree over part of the rows
ROWS_PER_CENTER = 4  # a pool with fewer will see most of them picked, and so keeps exact gaps
FEW_CENTERS = 32  # that the rows of a pool can cheaply meet again, for exact gaps
ROWS_PER_PICK = 64  # and the most such rows, for each pick that is still to come
UNFILTERED = 6000  # values in a dataset, under which a filter costs more to set up than it saves
RECENT_PICKS = 64  # whose bounds a flat queue keeps
NEIGHBOURS = 6  # of a row in a sparse queue, on average, and with itself
PICKS_AT_ONCE = 4096  # between chances to report progress or be interrupted

# Pools on disk
SPILLED_VALUES = 1 << 21  # in one block, at least
READ_IN_PLACE = 8  # a block is not copied if it has one row to read in so many
VISITED_ROWS = 1 << 18  # of such a pool, whose memos one visit holds
FEWEST_VISITS = 8  # in a round over it, for the threads to share
SPILLS_FROM = 8  # picks, under which a pool on disk saves nothing
PATIENT_BELOW = 128  # picks, for which a few local passes usually cost less than writing one
PATIENCE = 4  # such passes

# Forecasts
FORECAST_FROM = 16  # rows in a pool
SAMPLE = 8192
PROBES = 2048  # of the sample, whose gaps are kept up to date
FILL = 1.18  # a pool has a quarter more slots than its size, and a forecast floor can use them
CAUTION = 1.2  # gaps may go on to fall this many times as steeply

# Guesses
MOST_GUESSES = 1024
FEWEST_GUESSES = 8  # that may be tried, however they fare
WORTHWHILE = 3  # picks, under which a pass has not paid for its checking
SEPARATION = 3  # clusters are tight if they are this many times their size apart
CHANCES = 2  # passes in a row that may gain nothing before guesses are cut; the first seldom gains


def flat_rows(width: int) -> int:
    """The size of the innermost pool, which stays in the CPU's cache from pick to pick."""
    return max(256, min(2048, (3 << 16) // width))


def most_flat_rows(width: int) -> int:
    return 3 * flat_rows(width)


def is_flat(rows: int, width: int, picks: int) -> bool:
    """Whether one matrix-vector product for each pick is faster than a pool within these rows."""
    is_brief = rows <= most_flat_rows(width) and rows * width * picks <= 1 << 25
    return is_brief or rows <= flat_rows(width) * 3 // 2


def inner_rows(rows: int, width: int) -> int:
    """The pool's size over rows that are cheap to visit again."""
    return max(flat_rows(width), rows // NARROWING)


def block_values(held: int, width: int) -> int:
    """In a block of a pool on disk. Longer visits spend less of their time in the interpreter."""
    return min(2 * SPILLED_VALUES, max(SPILLED_VALUES, held * width // NARROWING))


def opening(size: int, centers: int) -> int:
    """The size of a first pool."""
    return min(size, OPENING) if centers == 1 else size


def sample_rows(rows: int, pool_rows: int) -> int:
    """A small part of both the rows and the pool."""
    return min(SAMPLE, max(pool_rows // 32, min(pool_rows // 4, 1024), 4), rows // 16 + 1)
