"""`stats`: the centroid and variance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Unpack

from streamcentroid.algorithms.ball import ball_bytes
from streamcentroid.algorithms.moments import sums_bytes
from streamcentroid.algorithms.statistics import Statistics, statistics
from streamcentroid.errors import UsageError
from streamcentroid.jobs import arguments as check
from streamcentroid.jobs import runner
from streamcentroid.jobs.arguments import Data, ReadOptions
from streamcentroid.jobs.job import Job
from streamcentroid.jobs.opening import Input
from streamcentroid.jobs.planner import Needs
from streamcentroid.jobs.verb import Verb
from streamcentroid.results.summaries import group_table, some
from streamcentroid.results.types import Figures, Origin, Result
from streamcentroid.shards.blocks import Array


class StatsResult(Result):
    centroid: Array
    variance: float
    mean_square: float
    ball: Figures  # with ball=True: its center, radius and lower_bound


def stats(source: Data, *, ball: bool = False, **options: Unpack[ReadOptions]) -> StatsResult:
    """The centroid, the variance (mean squared distance to it) and the mean squared length.

    With `ball`, also the smallest ball that holds every row, and a lower bound on its radius.
    """
    if "output" in options:
        raise UsageError("stats picks no rows, so it has no output. Use the result's attributes.")
    return runner.run(Stats(ball=bool(ball)), source, check.options(stats, options, ReadOptions))


@dataclass(frozen=True, kw_only=True)
class Stats(Verb[StatsResult]):
    name, has_metric = "stats", False

    ball: bool

    def needs(self, opened: Input, spare: int) -> Needs:
        groups, width = len(opened.sizes), opened.layout.width
        least = sums_bytes(width) + self.ball * ball_bytes(opened.layout, opened.largest)
        held = {f"{groups:,} centroids": groups * (8 * width + self.ball * (8 * width + 400))}
        return Needs("the ball's rows" if self.ball else "sums", least, held=held)

    def run(self, job: Job) -> StatsResult:
        outcomes = job.each_group(lambda group: statistics(self.ball), Statistics)
        return StatsResult(job.report(outcomes, {}), Origin(job.record))

    @staticmethod
    def summary(result: StatsResult) -> Iterator[str]:
        if "groups" in result:
            figures = {"variance": lambda g: g.variance}
            if result.arguments["ball"]:
                figures["ball's radius"] = lambda g: g.ball.radius
            yield from group_table(result, figures)
            return
        yield f"Centroid: {some(result.centroid, '.6g')}"
        yield f"Variance: {result.variance:.6g} (the mean squared distance to the centroid)"
        yield f"Mean square: {result.mean_square:.6g} (the mean squared length of the vectors)"
        if "ball" in result:
            ball = result.ball
            yield f"Ball: every row is within {ball.radius:.6g} of {some(ball.center, '.6g')}"
            yield f"Guaranteed: no ball with a radius under {ball.lower_bound:.6g} holds them all."


VERB = Stats
