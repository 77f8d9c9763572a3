"""The commands and their options. Nothing heavy is imported until one runs."""

import sys
from typing import Any

import click

import streamcentroid
from streamcentroid.cli.options import (
    METRICS,
    WithCenters,
    datasets,
    flat_metric,
    inputs,
    metadata,
    metric,
    option,
    overwrite,
    picking,
    reading,
    running,
    schedule,
    seed,
    single,
    stored,
    storing,
)
from streamcentroid.cli.running import run


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(streamcentroid.__version__, prog_name="streamcentroid")
def cli() -> None:
    """Pick a few rows that stand for a dataset too large for memory, and prove how well they do.

    \b
    Which rows are typical, to label or train on?       sample
    Which rows cover everything? Where do depots go?    kcenter
    Which rows have the same mean as all?               centroid
    Which rows are near-duplicates, or leak?            dedup
    What groups are there?                              kmeans, then assign

    An INPUT is a Parquet, Arrow or NumPy file, a folder of them, a glob, or an s3://, gs:// or
    hf:// address.

    \b
    Example:
      streamcentroid kcenter embeddings/ -k 1000 -o picks.parquet

    Exit status: 0 done, 1 verify found the result false, 2 wrong arguments, 3 unusable input,
    4 try again, 5 the output could not be written, 6 the system refused memory or a thread,
    7 a fault in streamcentroid.
    """


@cli.command()
@inputs
@option("--ball", is_flag=True, help="Also find the smallest ball that holds every row.")
@reading
def stats(**arguments: Any) -> None:
    """Find the centroid and variance, in one pass.

    \b
    Example:
      streamcentroid stats data/digits --group-by label
    """
    run("stats", **arguments)


@cli.command()
@inputs
@option("-m", type=int, metavar="M", help="How many rows to pick.")
@option(
    "--epsilon",
    type=float,
    metavar="E",
    help="Pick ceil(1/E) rows, for an error of at most E times the variance.",
)
@option("--repeats", is_flag=True, help="Let a row be picked more than once.")
@option(
    "--method",
    type=click.Choice(["greedy", "random"]),
    default="greedy",
    show_default=True,
    help="Always within the bound, or a uniform sample that probably is.",
)
@option("--delta", type=float, metavar="D", help="Random: the chance of failing.  [default: 0.1]")
@option("--seed", type=int, metavar="S", help="Random: the seed.  [default: 0]")
@schedule
@picking
@reading
def centroid(**arguments: Any) -> None:
    """Pick rows whose mean is close to the mean of all.

    The picks match the mean, not the spread: use kcenter to cover the data.

    \b
    Example:
      streamcentroid centroid data/digits --epsilon 0.05 -o typical.parquet
    """
    run("centroid", **arguments)


@cli.command(cls=WithCenters)
@inputs
@option("-k", type=int, metavar="K", help="How many rows to pick.")
@option("--radius", type=float, metavar="R", help="Stop once every row is within R of a center.")
@metric
@option("--start", type=int, metavar="ROW", help="The first center.  [default: the first row]")
@single("--from", "from_", metavar="CENTERS", help="Add to these centers: a result or any input.")
@option("--refine", is_flag=True, help="Search on for a radius near the best possible.")
@single(
    "--outliers",
    metavar="Z",
    help="Leave the Z farthest rows, or a share like 1%, uncovered. Implies --refine.",
)
@schedule
@picking
@reading
def kcenter(**arguments: Any) -> None:
    """Pick diverse rows that cover the data, farthest first.

    The radius, from any row to its nearest pick, is at most twice the best possible (for
    cosine, four times).

    \b
    Example:
      streamcentroid kcenter data/digits -k 20 -o picks.parquet
    """
    run("kcenter", **arguments)


@cli.command(cls=WithCenters)
@inputs
@option("-m", type=int, metavar="M", help="How many rows to pick.")
@option("--fraction", type=float, metavar="F", help="Pick this share of the usable rows.")
@option(
    "--method",
    type=click.Choice(["herding", "uniform"]),
    default="herding",
    show_default=True,
    help="Match the distribution, or draw at random.",
)
@flat_metric
@single("--from", "from_", metavar="CENTERS", help="Add to these rows: a result or any input.")
@option("--balance", type=int, metavar="K", help="Spread the picks evenly over K clusters.")
@seed
@picking
@reading
def sample(**arguments: Any) -> None:
    """Pick typical rows, to label or to train on.

    The picks' distribution is within a stated bound of the data's.

    \b
    Example:
      streamcentroid sample data/digits -m 100 -o to-label.parquet
    """
    run("sample", **arguments)


@cli.command()
@inputs
@option("-k", type=int, metavar="K", required=True, help="How many clusters to find.")
@flat_metric
@option(
    "--objective",
    type=click.Choice(["mean", "median"]),
    default="mean",
    show_default=True,
    help="Minimise squared distances, or distances.",
)
@option("--passes", type=int, metavar="N", help="Add N rounds of Lloyd's over all the rows.")
@seed
@option("-o", "--output", metavar="FILE", help="Write the centers (.parquet or .arrow).")
@storing
@reading
def kmeans(**arguments: Any) -> None:
    """Find clusters, each with its size and an example.

    \b
    Example:
      streamcentroid kmeans data/digits -k 10 --show label -o clusters.parquet
    """
    run("kmeans", **arguments)


@cli.command(cls=WithCenters)
@inputs
@option("--similarity", type=float, metavar="S", help="Drop rows at least this similar to another.")
@option("--radius", type=float, metavar="R", help="Drop rows within R of another.")
@option(
    "--metric",
    type=click.Choice(METRICS),
    help="The distance.  [default: cosine with --similarity, else euclidean]",
)
@option("--prefer", metavar="'COLUMN [asc|desc]'", multiple=True, help="Which copy to keep.")
@single("--from", "from_", metavar="CENTERS", help="Count these rows as already kept.")
@single("--against", metavar="INPUT", help="Drop only the rows that are near this input's.")
@option("--keep", metavar="COLUMN", multiple=True, help="Carry this column into the output.")
@option("-o", "--output", metavar="FILE", help="Write the dropped rows, each with its kept row.")
@datasets
@storing
@reading
def dedup(**arguments: Any) -> None:
    """Find every near-duplicate, exactly.

    \b
    Example:
      streamcentroid dedup data/digits --similarity 0.98 --dataset clean -o dropped.parquet
    """
    run("dedup", **arguments)


@cli.command(cls=WithCenters)
@inputs
@single("--centers", metavar="CENTERS", required=True, help="A result file, or any input.")
@metric
@option("--keep", metavar="COLUMN", multiple=True, help="Carry this column into the output.")
@option("--farthest", type=int, metavar="N", help="List the N rows farthest from their centers.")
@option("-o", "--output", metavar="DIR", help="Write each row's center and distance as Parquet.")
@storing
@reading
def assign(**arguments: Any) -> None:
    """Find every row's nearest center.

    \b
    Example:
      streamcentroid assign data/digits --centers picks.parquet --keep label -o clusters
    """
    run("assign", **arguments)


@cli.command()
@stored
@metadata
@running
def verify(**arguments: Any) -> None:
    """Recompute a result's claims from the data.

    Without INPUT, the shards must be just as the result lists them.

    \b
    Example:
      streamcentroid verify picks.parquet
    """
    if not run("verify", **arguments).valid:
        sys.exit(1)


@cli.command()
@stored
@metadata
@option("-o", "--output", metavar="PICTURE", required=True, help="A .png, .svg, .pdf or .jpg.")
@single("--color-by", metavar="COLUMN", help="Color the sampled rows by this column.")
@overwrite
@running
def plot(**arguments: Any) -> None:
    """Draw a result's figures, and its rows over the data.

    \b
    Example:
      streamcentroid plot picks.parquet -o picks.png
    """
    run("plot", **arguments)
