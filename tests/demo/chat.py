"""Slack, for one person at a terminal."""

import contextlib
import html
import re

from clouds.slack import Person, Workspace
from clouds.slack.blocks import Json, parts, text_of
from harness.process import until

PATIENCE = 5  # seconds to wait for a message that may follow


def plain(text: str) -> str:
    """Without Slack's markup for links, dates, emoji and emphasis."""
    return html.unescape(re.sub(r":[a-z_]+: |[*`]", "", re.sub(r"<[^<>|]*\|([^<>]*)>", r"\1", text)))


class Chat:
    def __init__(self, workspace: Workspace, email: str) -> None:
        workspace.trigger_seconds = 60
        self.workspace, self.person = workspace, Person(workspace, email)
        self.shown: list[Json] = []
        self.read: set[str] = set()

    def show(self, place: str, message: Json) -> str:
        self.shown.append(message)
        form = "\n(This is a form, which the demo cannot fill in.)" if message.get("type") == "modal" else ""
        return "\n  | ".join([f"{place}:", *(plain(text_of(message)) + form).splitlines()])

    def news(self) -> str:
        """Direct messages that are new, or have changed."""
        unread = [message for message in self.person.inbox if text_of(message) not in self.read]
        self.read.update(map(text_of, unread))
        return "\n".join(self.show("Direct message", message) for message in unread)

    def type(self, text: str) -> str:
        return f"{self.show('sandlot', self.person.type(text))}\n{self.news()}".strip()

    def click(self, label: str) -> str:
        label = label.strip("[] ").lower()
        for message in reversed(self.shown):
            for button in (part["text"]["text"] for part in parts(message) if part.get("type") == "button"):
                if button.lower() == label:
                    return self.outcome(self.person.click(message, button))
        raise AssertionError(f"No message so far has a button {label!r}.")

    def outcome(self, sent: Json) -> str:
        def anything() -> str:
            trigger = sent["trigger_id"]
            answered = self.workspace.responses[trigger].messages or f"V{trigger}" in self.workspace.views
            return self.show("sandlot", self.person.answer_to(sent)) if answered else self.news()

        with contextlib.suppress(AssertionError):
            return until("sandlot answers", PATIENCE, anything)
        return sent["actions"][0].get("url") or "Done."
