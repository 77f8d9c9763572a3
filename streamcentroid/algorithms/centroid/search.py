"""Finding the row that minimises |r + y|²: in all the data, or in a window of it."""

import numpy as np

from streamcentroid.algorithms.centroid.subset import Subset, residuals, step
from streamcentroid.algorithms.moments import Moments
from streamcentroid.algorithms.pool import Best, Offer, Rank, among, shortlist
from streamcentroid.shards.blocks import Array, tiles
from streamcentroid.shards.chunks import Chunk
from streamcentroid.shards.vectors import Layout

MANY_RIVALS = 16


def window_rows(dimensions: int) -> int:
    """A window's size. It depends on the dimension alone, as the picks depend on it."""
    return max(1024, min(16384, (3 << 19) // dimensions))


def window_row_bytes(layout: Layout) -> int:
    """A row of a window: as it is, again to find its copies, and centred in float32."""
    return 2 * layout.row_bytes + 4 * layout.width + 40


class BestRow(Best):
    """The row that minimises |r + y|², other than `excluded` (sorted)."""

    def __init__(self, moments: Moments, r: Array, excluded: Array) -> None:
        super().__init__(1)
        self._moments, self._r, self._excluded = moments, r, excluded

    def visit(self, chunk: Chunk, hint: Rank, memo: Array) -> Offer:
        values = -residuals(self._moments, chunk.x, self._r)
        (at,) = (values >= hint.value).nonzero()
        at = at[~among(chunk.rows[at], self._excluded)]
        return shortlist(chunk, at, values[at], 1, hint)


class Window:
    """Finds the same row as `BestRow` among a few thousand, through a float32 filter.

    In units of the standard deviation, |y|² + 2 y·r + |r|² errs by at most g (|y|² + |r|²), with
    g = (2d + 16) u. So only rows whose estimate less that margin is at most the best need settling.
    """

    def __init__(self, subset: Subset, rows: Chunk, repeats: bool) -> None:
        moments = subset.moments
        self.rows, self._subset, self._moments, self._repeats = rows, subset, moments, repeats
        self._unit = moments.variance or 1.0
        self._error = (rows.x.shape[1] + 8) * float(np.finfo(np.float32).eps)
        self._y = np.empty(rows.x.shape, np.float32, order="F" if rows.x.shape[1] < 32 else "C")
        for tile in tiles(*rows.x.shape):
            self._y[tile] = moments.centred(rows.x[tile]) * self._unit**-0.5
        self._low = np.einsum("ij,ij->i", self._y, self._y) * np.float32(1 - self._error)
        self._next_copy: dict[int, int] | None = None  # once copies are hidden

    def _hide_copies(self) -> None:
        """Of equal rows, the first is as good as any. Each of the others waits for its turn."""
        last: dict[bytes, int] = {}
        self._next_copy = {}
        for position in np.flatnonzero(self._low < np.inf).tolist():
            row = self.rows.x[position].tobytes()
            if row in last:
                self._next_copy[last[row]] = position
            last[row] = position
        self._low[list(self._next_copy.values())] = np.inf

    def best(self) -> float:
        r, squares = self._subset.r, self._subset.squares
        r_squared = squares[-1] if squares else 0.0
        low = self._y @ (r * (2 * self._unit**-0.5)).astype(np.float32)
        low += self._low
        best = int(low.argmin())
        moved, score = step(self._moments, self.rows.x[best], r)
        limit = (score - r_squared * (1 - self._error)) / self._unit + 1e-30
        (rivals,) = (low <= limit + abs(limit) * 1e-6).nonzero()
        if len(rivals) > MANY_RIVALS and self._next_copy is None:
            self._hide_copies()
            return self.best()
        if len(rivals) > 1 and self._moments.variance:
            best = int(rivals[residuals(self._moments, self.rows.x[rivals], r).argmin()])
            moved, score = step(self._moments, self.rows.x[best], r)
        self._found = best, moved, score
        return score

    def take(self) -> None:
        self._subset.add(self.rows, *self._found)
        if not self._repeats:
            position = self._found[0]
            if self._next_copy and position in self._next_copy:
                self._low[self._next_copy[position]] = self._low[position]
            self._low[position] = np.inf
