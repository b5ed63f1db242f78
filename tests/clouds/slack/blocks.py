"""Block Kit as Slack checks it: its own SDK's validation, and the limits that the SDK leaves out."""

import re
from collections.abc import Iterator
from typing import Any

from slack_sdk.models.blocks import Block
from slack_sdk.models.views import View

Json = dict[str, Any]


def parts(node: Any) -> Iterator[Json]:
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else []:
        yield from parts(child)


def check_blocks(blocks: list[Json], most: int) -> None:
    assert 0 < len(blocks) <= most, f"{len(blocks)} blocks"
    for block in blocks:
        parsed = Block.parse(block)
        assert parsed, f"an unknown block: {block}"
        parsed.to_dict()  # validates it and all that is in it
        ids = [part["action_id"] for part in parts(block) if "action_id" in part]
        assert len(ids) == len(set(ids)), f"an action is repeated in {block}"
    for part in parts(blocks):
        if part.get("type") in ("plain_text", "mrkdwn"):
            assert 0 < len(part["text"].encode("utf-16-le")) // 2 <= 3000, f"text of {len(part['text'])} characters"


def check_view(view: Json) -> None:
    View(**view).to_dict()
    check_blocks(view["blocks"], 100)
    assert "submit" in view or not any(block["type"] == "input" for block in view["blocks"]), "inputs need a submit"


def pings(message: Json) -> bool:
    """Whether a message would notify a channel or a person."""
    markup = [part for part in parts(message) if part.get("type") == "mrkdwn"] + [{"text": message.get("text", "")}]
    explicit = any(re.search(r"<(!(?!date\^)|@)", part["text"]) for part in markup)
    return explicit or any(re.search(r"@(here|channel|everyone)", p["text"]) for p in markup if not p.get("verbatim"))


def text_of(message: Json) -> str:
    """What a reader sees, a block to a line, with buttons in brackets."""

    def line(block: Json) -> str:
        if block["type"] == "actions":
            return " ".join(f"[{button['text']['text']}]" for button in block["elements"])
        return "  ".join(part["text"] for part in parts(block) if part.get("type") in ("plain_text", "mrkdwn"))

    return "\n".join(filter(None, map(line, message["blocks"])))
