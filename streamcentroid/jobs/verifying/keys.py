"""Groups by the text of their keys, which is the same before and after storing."""

import json
from typing import Any

from streamcentroid.results.types import (
    Result,
    plain_key,
)


def named(key: Any) -> str:
    return json.dumps(plain_key(key), ensure_ascii=False)


def by_key(result: Result) -> dict[str, Any]:
    if not hasattr(result, "groups"):
        return {"": result}
    return {named(group.key): group for group in result.groups}


def about(key: str, failure: str) -> str:
    return f"group {key}: {failure}" if key else failure
