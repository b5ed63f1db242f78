"""Pages for the stand-in's own listings."""

from typing import Any

from ..call import Call, Refusal
from ..models import Json


def page(call: Call, key: str, items: list[Any], size: int, token: str = "NextToken") -> Json:
    given = call.params.get(token, "page-0").removeprefix("page-")
    if not given.isdigit():
        raise Refusal("InvalidNextTokenException", "The pagination token is invalid.")
    start = int(given)
    end = start + min(size, call.params.get("MaxResults", size))
    return {key: items[start:end], token: f"page-{end}" if end < len(items) else None}
