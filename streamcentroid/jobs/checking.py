"""Checking a result group by group. Groups are matched by the text of their keys."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from streamcentroid.algorithms.checks.claims import Verdict, check_absent, differs
from streamcentroid.jobs.job import Job
from streamcentroid.passes.groups import Group
from streamcentroid.passes.protocol import Algorithm
from streamcentroid.results import format_1
from streamcentroid.results.types import Result, key_values, plain_key

GroupCheck = Callable[[Group, int], Algorithm[Verdict | None]]
NO_CLAIMS = ("passes", "seconds", "passed_over", "groups", "key")


def _named(key: Any) -> str:
    return json.dumps(plain_key(key), ensure_ascii=False)


def claims_of(result: Result) -> list[dict[str, Any]]:
    """Each group's fields, or without groups the whole report's."""
    fields = result.fields()
    return fields.get("groups", [fields])


def by_key(result: Result) -> dict[str, int]:
    """Each group's place in `claims_of`, under its key's text, which is empty without groups."""
    groups = result.fields().get("groups")
    return {"": 0} if groups is None else {_named(g["key"]): i for i, g in enumerate(groups)}


def about(key: str, failure: str) -> str:
    return f"group {key}: {failure}" if key else failure


def check_groups(job: Job, result: Result, check: GroupCheck) -> Iterator[str]:
    """Run `check` on each group of the input, with that group's place in `claims_of`."""
    places = by_key(result)
    keys = [""] if job.input.keys is None else list(map(_named, key_values(job.input.keys)))
    keys = [format_1.group_key(result, key, places) for key in keys]
    if len(places) < len(claims_of(result)):
        yield "a group is reported twice"

    def factory(group: Group) -> Algorithm[Verdict | None]:
        place = places.get(keys[group.number])
        return check_absent() if place is None else check(group, place)

    verdicts = job.each_group(factory, Verdict)
    for group, verdict in verdicts.items():
        yield from (about(keys[group], failure) for failure in verdict.failures)
    for key in sorted(places.keys() - {keys[group] for group in verdicts}):
        yield about(key, "it has no usable rows")


def _agrees(claimed: Any, found: Any, scale: float) -> bool:
    if isinstance(found, dict):
        return all(_agrees(claimed.get(name), value, scale) for name, value in found.items())
    if isinstance(found, list | np.ndarray):
        is_as_long = isinstance(claimed, list | np.ndarray) and len(claimed) == len(found)
        return is_as_long and all(_agrees(*pair, scale) for pair in zip(claimed, found))
    if isinstance(found, float) and isinstance(claimed, int | float):
        return not differs(claimed, found, scale)
    return bool(claimed == found)


def differences(result: Result, again: Result, scale: float) -> Iterator[str]:
    """The verb's own fields that are not as in a result that was made again."""
    then = by_key(result)
    now = {format_1.group_key(result, key, then): place for key, place in by_key(again).items()}
    claimed, found = claims_of(result), claims_of(again)
    if then.keys() != now.keys() or len(claimed) != len(found):
        yield "the groups are not as reported"
    pairs = {key: (claimed[then[key]], found[now[key]]) for key in now if key in then}
    for key, (old, new) in ({"": (result.fields(), again.fields())} | pairs).items():
        for name in new:
            if name not in NO_CLAIMS and not _agrees(old.get(name), new[name], scale):
                yield about(key, f'"{name}" is not as reported')
