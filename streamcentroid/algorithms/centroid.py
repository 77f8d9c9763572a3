"""A few rows whose mean is close to the mean of all (Worah and Sen, 2007).

Let y = x - centroid, and r the sum of the y picked so far. The method is one invariant,

    |r|² <= i * variance after i picks,

which is the bound variance / i on the squared error |r / i|². Some unpicked row always keeps it,
and the best is the one that minimises |r + y|². `classic` looks for it in all the data; `pooled`
looks in a window of rows, and in all the data only if the window's best would break the invariant.
"""

from dataclasses import dataclass

import numpy as np

from streamcentroid.algorithms.moments import Moments, MomentsPass
from streamcentroid.algorithms.pool import (
    BOTTOM,
    Best,
    Offer,
    Pool,
    Rank,
    Sample,
    among,
    row_hash,
    shortlist,
)
from streamcentroid.passes.protocol import Algorithm, Pass, Progress, Resident, State, Sweep
from streamcentroid.shards.blocks import Array, tiles
from streamcentroid.shards.chunks import Chunk

SLACK = 1e-12  # the invariant can hold with equality


def window_rows(dimensions: int) -> int:
    """The pool's size. It depends on the dimension alone, as the picks depend on it."""
    return max(1024, min(16384, (3 << 19) // dimensions))


def residuals(moments: Moments, x: Array, r: Array) -> Array:
    """The reference: |r + y|² for each row."""
    scores = np.empty(len(x))
    for tile in tiles(*x.shape):
        terms = moments.centred(x[tile])
        terms += r
        scores[tile] = np.square(terms, out=terms).sum(axis=1)
    return scores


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

    def __init__(self, moments: Moments, rows: Chunk) -> None:
        self.rows, self._moments = rows, moments
        self._unit = moments.variance or 1.0
        self._error = (rows.x.shape[1] + 8) * float(np.finfo(np.float32).eps)
        self._y = np.empty(rows.x.shape, np.float32, order="F" if rows.x.shape[1] < 32 else "C")
        for tile in tiles(*rows.x.shape):
            self._y[tile] = moments.centred(rows.x[tile]) * self._unit**-0.5
        self._low = np.einsum("ij,ij->i", self._y, self._y) * np.float32(1 - self._error)

    def best(self, r: Array, r_squared: float) -> tuple[int, Array, float]:
        """The best row's position, with r + y and its squared length."""
        low = self._y @ (r * (2 * self._unit**-0.5)).astype(np.float32)
        low += self._low
        best = int(low.argmin())
        moved, score = step(self._moments, self.rows.x[best], r)
        limit = (score - r_squared * (1 - self._error)) / self._unit + 1e-30
        (rivals,) = (low <= limit + abs(limit) * 1e-6).nonzero()
        if len(rivals) > 1 and self._moments.variance:  # with none, the first is as good as any
            best = int(rivals[residuals(self._moments, self.rows.x[rivals], r).argmin()])
            moved, score = step(self._moments, self.rows.x[best], r)
        return best, moved, score

    def remove(self, position: int) -> None:
        self._low[position] = np.inf


def step(moments: Moments, row: Array, r: Array) -> tuple[Array, float]:
    """r + y, and `residuals` for this one row."""
    moved = moments.centred(row)
    moved += r
    return moved, float(np.add.reduce(moved * moved))


@dataclass
class Subset:
    moments: Moments
    r: Array
    picks: list[int]
    squares: list[float]  # |r|² after each pick
    cursor: int = 0  # where in hash order the next window starts
    vectors: list[Array] | None = None  # of the picks, if they are kept

    @staticmethod
    def empty(moments: Moments, keeps_vectors: bool) -> "Subset":
        return Subset(
            moments, np.zeros(len(moments.shift)), [], [], 0, [] if keeps_vectors else None
        )

    def add(self, rows: Chunk, position: int, r: Array, square: float) -> None:
        self.r = r
        self.picks.append(rows.rows.item(position))
        self.squares.append(square)
        if self.vectors is not None:
            self.vectors.append(rows.x[position].copy())

    def errors(self) -> Array:
        return np.array(self.squares) / np.arange(1, len(self.picks) + 1) ** 2

    def progress(self) -> Progress:
        error = self.squares[-1] / len(self.picks) ** 2 if self.picks else None
        count, r, cursor = len(self.picks), self.r, self.cursor

        def state() -> State:
            picks, squares = self.picks[:count], self.squares[:count]
            return vars(Subset(self.moments, r, picks, squares, cursor))

        return Progress(count, error, state)

    def outcome(self, bound: float) -> State:
        errors = self.errors()
        return {
            "rows": self.moments.rows,
            "picks": self.picks,
            "variance": self.moments.variance,
            "error": float(errors[-1]),
            "bound": bound,
            "trace": errors,
            "x": None if self.vectors is None else np.array(self.vectors),
        }


class Supply:
    """Unpicked rows in hash order, as far ahead as one pass could gather them."""

    def __init__(self, pool: Pool) -> None:
        gathered = pool.close()
        self.rows, self.is_everything = gathered.chunk, gathered.floor == BOTTOM
        self._queue = np.argsort(-gathered.values)  # positions in `rows`
        self._taken = self._queue[:0]

    def discard(self, row: int) -> None:
        self._queue = self._queue[self.rows.rows[self._queue] != row]

    def has(self, size: int) -> bool:
        return self.is_everything or len(self._queue) >= size

    def take(self, size: int) -> tuple[Array, int]:
        """The next window's positions, by row number, and the cursor after it."""
        self._taken, self._queue = self._queue[:size], self._queue[size:]
        rows = self.rows.rows[self._taken]
        return self._taken[np.argsort(rows)], int(row_hash(rows[-1:])[0]) + 1

    def give_back(self, picked: list[int]) -> None:
        """Wrap round: what is left of the last window comes after everything else."""
        if self.is_everything:
            left = ~among(self.rows.rows[self._taken], np.sort(np.array(picked, np.int64)))
            self._queue = np.concatenate([self._queue, self._taken[left]])


def centroid(
    m: int, repeats: bool, dimensions: int, pool_rows: int, keeps_vectors: bool, state: State | None
) -> Algorithm[State | None]:
    """Pick m rows, or all if there are fewer. With no `pool_rows`, the schedule is classic."""
    size = window_rows(dimensions)
    per_window = max(1, size // 4)

    def gather(picks: list[int], cursor: int) -> list[Pass]:
        """The pass that fills the pool, if there is one."""
        windows = -(-(m - len(picks)) // per_window)
        return (
            [Sample(min(pool_rows, size * windows), cursor, excluded(picks))] if pool_rows else []
        )

    def excluded(picks: list[int]) -> Array:
        return np.sort(np.array([] if repeats else picks, np.int64))

    supply = None
    if state:
        subset = Subset(Moments(*state.pop("moments")), **state)
    else:
        moments, *pools = yield Sweep([MomentsPass(), *gather([], 0)])
        if moments is None:
            return None
        subset = Subset.empty(moments, keeps_vectors)
        supply = Supply(pools.pop()) if pool_rows else None
    moments, picks = subset.moments, subset.picks
    m = m if repeats else min(m, moments.rows)

    while len(picks) < m:
        yield subset.progress()
        if pool_rows:
            if not (supply and supply.has(size)):
                supply = None
                supply = Supply((yield Sweep(gather(picks, subset.cursor))).pop())
            positions, subset.cursor = supply.take(size)
            before = len(picks)
            count = min(m - before, per_window, m if repeats else len(positions))
            _pick_from(Window(moments, supply.rows[positions]), subset, count, repeats)
            supply.give_back([] if repeats else picks[before:])
            if len(picks) == before + count:
                continue
        # The best row of all. It keeps the invariant, so it is accepted unchecked.
        search = BestRow(moments, subset.r, excluded(picks))
        if supply and supply.is_everything:
            (found,) = yield Sweep([search], Resident(supply.rows))
        else:
            supply = None
            found, *pools = yield Sweep([search, *gather(picks, subset.cursor)])
            supply = Supply(pools.pop()) if pool_rows else None
        best = found.close().chunk
        subset.add(best, 0, *step(moments, best.x[0], subset.r))
        if supply and not repeats:
            supply.discard(picks[-1])
    return subset.outcome(moments.variance / m)


def _pick_from(window: Window, subset: Subset, count: int, repeats: bool) -> None:
    """Add up to `count` of the window's best rows, while they keep the invariant."""
    allowance = subset.moments.variance * (1 + SLACK)
    for _ in range(count):
        position, r, square = window.best(subset.r, subset.squares[-1] if subset.picks else 0.0)
        if square > (len(subset.picks) + 1) * allowance:
            return
        subset.add(window.rows, position, r, square)
        if not repeats:
            window.remove(position)


def random_subset(
    m: int, delta: float, seed: int, most_rows: int, keeps_vectors: bool
) -> Algorithm[State | None]:
    """m uniform draws with replacement (Inaba, Katoh and Imai, 1994), in one pass.

    The pass keeps m distinct rows in shuffled order. Drawing m numbers below n then shows which
    draws repeat an earlier one, and each new number takes the next kept row.
    """
    random = np.random.default_rng(seed)
    shuffle = Sample(min(m, most_rows), salt=int(random.integers(1 << 52)))
    moments, pool = yield Sweep([MomentsPass(), shuffle])
    if moments is None:
        return None
    kept = pool.close()
    _, draws = np.unique(random.integers(moments.rows, size=m), return_inverse=True)
    order = np.argsort(-kept.values)[random.permutation(draws.max() + 1)]
    subset = Subset.empty(moments, keeps_vectors)
    for position in order[draws]:
        subset.add(kept.chunk, position, *step(moments, kept.chunk.x[position], subset.r))
    outcome = subset.outcome(moments.variance / (delta * m))
    return outcome | {"met_bound": outcome["error"] <= outcome["bound"] * (1 + SLACK)}
