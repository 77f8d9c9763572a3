"""What a distance is, the filters that speed it up, and "nearest of these centers"."""

from collections.abc import Callable

from streamcentroid.errors import UsageError
from streamcentroid.metrics.base import Metric
from streamcentroid.metrics.catalog import METRICS, UserMetric
from streamcentroid.shards.blocks import Array

Distance = Callable[[Array, Array], Array]


def metric_for(metric: str | Distance) -> Metric:
    if callable(metric):
        return UserMetric(metric)
    if metric not in METRICS:
        raise UsageError(f"There is no metric {metric!r}. Choose from {', '.join(METRICS)}.")
    return METRICS[metric]
