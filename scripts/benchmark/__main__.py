"""Generate data, run streamcentroid beside its peers, and print Markdown tables.

pip install ".[bench]" && python scripts/benchmark [--write] [SUITE...]
"""

import io
import re
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

import click
from inputs import Store

DOCS = Path(__file__).parent.parent.parent / "docs"
FILES = {
    "speed": "embeddings points fingerprints assign",
    "scaling": "sizes groups reading memory small",
    "operations": "cluster kills huge",
    "clustering": "kmeans kmeans_faiss junk",
    "outputs": "heavy_rows large_results datasets",
    "covering": "variants many_picks most_picks hard_shapes",
    "quality": "quality sampling",
    "duplicates": "duplicates duplicates_at_scale",
    "refining": "refining",
    "sweep": "sweep",
    "untuned": "untuned",
    "releases": "releases",
}
SUITES = {suite: file for file, suites in FILES.items() for suite in suites.split()}
LONG = (
    "kills",
    "huge",
    "kmeans_faiss",
    "large_results",
    "most_picks",
    "quality",
    "duplicates_at_scale",
)


class Echo(io.StringIO):
    def write(self, text: str) -> int:
        print(text, end="", file=sys.__stdout__, flush=True)
        return super().write(text)


def publish(suite: str, tables: str) -> None:
    """Put a suite's tables in place of those between its two comments in the docs."""
    start, end = f"<!-- {suite} -->", "<!-- end -->"
    place = re.compile(f"{start}.*?{end}", re.DOTALL)
    for page in DOCS.glob("*.md"):
        page.write_text(place.sub(lambda _: f"{start}\n{tables}\n{end}", page.read_text()))


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--data", type=Path, default="bench-data", help="Where generated inputs are kept.")
@click.option("--write", is_flag=True, help="Also replace the suites' tables in the docs.")
def main(suites: tuple[str, ...], data: Path, write: bool) -> None:
    """Run the named suites, or all but the longest."""
    store = Store(data.absolute())
    for suite in suites or [name for name in SUITES if name not in LONG]:
        with redirect_stdout(Echo()) as printed:
            getattr(import_module(SUITES[suite]), suite)(store)
        if write:
            publish(suite, printed.getvalue())


if __name__ == "__main__":
    main()
