"""How much k-means samples and trains. These depend on k and the data, never on the budget."""

from typing import NamedTuple

from streamcentroid.metrics.base import FEW_DIMENSIONS
from streamcentroid.metrics.codes import code_bytes

VISITS_PER_CENTER = 192  # rows in all the batches, unless that is more than there are
FEWEST_PER_CENTER, MOST_PER_CENTER = 64, 2048
FEWEST_VISITS = 1 << 16
MOST_EPOCHS = 8  # visits to one row
CHEAP = 1 << 32  # products of values, which take less time than a user would notice
BATCHES = 32  # at most, as each has at least...
BATCH_PER_CENTER = 8  # ...so many rows
SEEDING_PER_CENTER, FEWEST_SEEDING = 8, 4096  # rows: at most, and at least
USUAL_ROUNDS, MOST_ROUNDS = 20, 300  # of plain Lloyd
SAMPLE_BYTES = 256 << 20  # which a sample passes only to have...
SAMPLE_PER_CENTER = 16  # ...so many rows
RAW_BYTES = 64 << 20  # a larger sample is gathered as codes
PER_ROW = 128  # bytes of numbers, labels and keys for a sampled row
CODED_FROM = 1 << 27  # products of values in a round


def visits(k: int, width: int, rows: int) -> int:
    """How many rows the batches hold in all."""
    usual = max(FEWEST_PER_CENTER * k, min(VISITS_PER_CENTER * k, rows))
    cheap = min(MOST_PER_CENTER * k, CHEAP // ((k + 32) * (width + 4)))
    return min(max(usual, cheap, FEWEST_VISITS), MOST_EPOCHS * rows)


def batch_rows(k: int, width: int, rows: int) -> int:
    return min(rows, max(BATCH_PER_CENTER * k, visits(k, width, rows) // BATCHES))


def seeding_rows(k: int, width: int, rows: int) -> int:
    """Each meets five times k centers, so seeding takes about a fifth as long as the batches."""
    return max(FEWEST_SEEDING, 2 * k, min(SEEDING_PER_CENTER * k, visits(k, width, rows) // 24))


def rounds(k: int, width: int, rows: int) -> int:
    """Of plain Lloyd over all the rows, after the batches."""
    return min(MOST_ROUNDS, CHEAP // (rows * (k + 32) * (width + 32)))


def is_coded(k: int, width: int, rows: int) -> bool:
    """Whether to try training on codes."""
    return width > FEW_DIMENSIONS and rows * k * width >= CODED_FROM


class SampleSize(NamedTuple):
    coded: int  # rows, or 0 if the sample is gathered as it is
    raw: int  # rows as they are; after codes that proved too coarse, as many as take their room
    visits: int  # to rows in training, about
    room: int  # bytes, to gather it and to train

    @property
    def purpose(self) -> str:
        return f"a sample of {self.coded or self.raw:,} rows"


def sample_size(k: int, width: int, rows: int, row_bytes: int) -> SampleSize:
    """For an input of at most so many rows."""
    code = code_bytes(width)
    most = max(SAMPLE_PER_CENTER * k, SAMPLE_BYTES // min(code, row_bytes))
    count = min(rows, visits(k, width, rows), most)
    tries_codes = is_coded(k, width, count)
    if count * row_bytes <= RAW_BYTES or code >= row_bytes or not tries_codes:
        coded, raw = 0, min(count, max(SAMPLE_PER_CENTER * k, SAMPLE_BYTES // row_bytes))
    else:
        coded, raw = count, min(count, max(2 * k, count * code // (row_bytes + code)))
    pools = coded * code * 5 // 4, raw * (row_bytes * 5 // 4 + code * tries_codes)
    room = max(pools) + count * PER_ROW + k * center_bytes(width)
    plain = min(USUAL_ROUNDS, rounds(k, width, rows)) * rows if raw == rows > 0 else 0
    return SampleSize(coded, raw, visits(k, width, count) + plain, room)


def center_bytes(width: int) -> int:
    """A center in training: its mean, its sums and their temporaries, and as it is searched."""
    return 7 * 8 * width + 400
