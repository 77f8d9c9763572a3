"""The options that commands share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from streamcentroid.errors import printable

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
METRICS = ("euclidean", "cosine", "manhattan", "chebyshev", "haversine", "hamming", "tanimoto")


def _all(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _only(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> Any:
    if len(values) > 1:
        raise click.UsageError(f"{parameter.opts[0]} takes one value, and was given more.", context)
    return values[0] if values else None


class WithCenters(click.Command):
    def parse_args(self, context: click.Context, words: list[str]) -> list[str]:
        """A shell's glob after --from or --centers would put all but one file among the inputs."""
        for flag, value, stray in zip(words, words[1:], words[2:]):
            is_stray = not words[0].startswith("-") and not stray.startswith("-")
            if flag in ("--from", "--centers", "--against") and is_stray:
                raise click.UsageError(
                    f"{flag} takes one path, and {printable(value)} is followed by another. Give a "
                    "folder or a pattern in quotes, and keep the inputs together.",
                    context,
                )
        return super().parse_args(context, words)


option = click.option
single = partial(option, multiple=True, callback=_only)  # where click would keep just the last
inputs = click.argument("source", metavar="INPUT...", nargs=-1, required=True)
stored = _all(click.argument("result"), click.argument("source", metavar="[INPUT...]", nargs=-1))
metric = option("--metric", type=click.Choice(METRICS), help="The distance.  [default: euclidean]")
flat_metric = option(
    "--metric", type=click.Choice(METRICS[:2]), help="The distance.  [default: euclidean]"
)
seed = option("--seed", type=int, metavar="S", help="The seed.  [default: 0]")
overwrite = option("--overwrite", is_flag=True, help="Let -o replace a file that is not a result.")
storing = _all(
    overwrite,
    option(
        "--skip-unchanged", is_flag=True, help="Do nothing if the output is already this result."
    ),
    single("--show", metavar="COLUMN", help="Print this column for the rows in the summary."),
)
datasets = _all(
    single(
        "--dataset", metavar="DIR", help="Write the chosen rows as an ordinary Parquet dataset."
    ),
    single("--rest", metavar="DIR", help="Write the other usable rows likewise."),
)
picking = _all(
    option("-o", "--output", metavar="FILE", help="Write the picked rows (.parquet or .arrow)."),
    datasets,
    storing,
)
schedule = option(
    "--schedule",
    type=click.Choice(["pooled", "classic"]),
    default="pooled",
    show_default=True,
    help="A few passes, or one for each pick.",
)
running = _all(
    option("--memory", metavar="SIZE", default="1GiB", show_default=True, help="Peak memory."),
    option("--threads", type=int, metavar="N", help="Threads.  [default: one for each core]"),
    option("--work-dir", metavar="DIR", help="For scratch files and the checkpoint."),
    option("--cluster", metavar="ADDRESS", help="Run the passes on this Dask cluster."),
    option("--json", "as_json", is_flag=True, help="Print the report as one JSON object."),
    option("-q", "--quiet", is_flag=True, help="Show no progress."),
)
metadata = single(
    "--metadata", metavar="DIR", help="Tables with more columns for .npy or .npz rows."
)
reading = _all(
    option(
        "-c",
        "--column",
        metavar="NAME",
        multiple=True,
        help="The vector column; or repeat it, or use a pattern like 'f_*', for scalar columns.",
    ),
    metadata,
    option("--where", metavar="'COLUMN OP VALUE'", multiple=True, help="Use only matching rows."),
    option(
        "--bits", type=click.Choice(["bytes", "words", "nonzero"]), help="How integers hold bits."
    ),
    single("--group-by", metavar="COLUMN", help="Treat each value's rows on their own."),
    option(
        "--on-invalid",
        type=click.Choice(["error", "skip"]),
        default="error",
        show_default=True,
        help="What to do with null, NaN or ragged vectors.",
    ),
    running,
)
