"""Runs a verb for a command, and prints its result."""

import gc
import os
import signal
import sys
from collections.abc import Iterable
from typing import Any

import click

import streamcentroid
from streamcentroid.errors import OutputError, StreamcentroidError, printable
from streamcentroid.verbs import verb_class


def _print(parts: Iterable[str]) -> None:
    try:
        sys.stdout.writelines(parts)
        print(flush=True)
    except BrokenPipeError:  # `head` has seen enough
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        raise OutputError(
            f"Cannot write standard output: {error.strerror}. Check the free space where it goes."
        ) from error


def _summary(verb: str, result: Any, arguments: dict[str, Any]) -> str:
    from streamcentroid.results.summaries import heading
    from streamcentroid.shards.stores import Location

    lines = [*heading(result), *verb_class(verb, result.arguments).summary(result)]
    if arguments.get("skip_unchanged") and not result.passes:
        return "\n".join(lines)
    for path in filter(None, map(arguments.get, ("output", "dataset", "rest"))):
        place = Location.parse(path)
        lines.append(f"Wrote {printable(place if place.is_remote else path)}")
    return "\n".join(lines)


def run(verb: str, as_json: bool, quiet: bool, source: tuple[str, ...], **arguments: Any) -> Any:
    from streamcentroid.jobs.arguments import ProcessMemory

    function = getattr(streamcentroid, verb).__wrapped__  # whose messages name flags
    if not gc.isenabled():  # `main` held it off for the imports, whose objects are there to stay
        gc.freeze()
        gc.enable()
    arguments["memory"] = ProcessMemory(arguments["memory"])
    # Options that were left out take the function's own defaults.
    given = {name: v for name, v in arguments.items() if v not in (None, ()) and v is not False}
    try:
        result = function(source=list(source) or None, quiet=quiet, **given)
        _print(result.json_parts() if as_json else [_summary(verb, result, arguments)])
    except StreamcentroidError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.status)
    return result
