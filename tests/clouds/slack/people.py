"""Somebody in Slack. What they do reaches the app as Slack sends it: signed, or over the socket."""

import json
import time
from typing import Any
from urllib.parse import urlencode

import requests
from slack_sdk.signature import SignatureVerifier
from websockets.sync.server import ServerConnection

from harness.process import until

from .blocks import Json, parts
from .workspace import SIGNING_SECRET, TEAM, ResponseUrl, Workspace, workspaces_of

PATHS = {"slash_commands": "commands", "interactive": "interactions", "events_api": "events"}
PATIENCE = 60


def signed(kind: str, payload: Json, secret: str = SIGNING_SECRET, age: int = 0) -> tuple[str, str, dict[str, str]]:
    """The path, body and headers of a delivery."""
    form = {"slash_commands": payload, "interactive": {"payload": json.dumps(payload)}}.get(kind)
    body, sent = urlencode(form) if form else json.dumps(payload), str(int(time.time()) - age)
    signature = SignatureVerifier(secret).generate_signature(timestamp=sent, body=body) or ""
    media = "application/x-www-form-urlencoded" if form else "application/json"
    headers = {"X-Slack-Request-Timestamp": sent, "X-Slack-Signature": signature, "Content-Type": media}
    return f"/slack/{PATHS[kind]}", body, headers


class Person:
    def __init__(self, workspace: Workspace, email: str, **traits: Any) -> None:
        self.slack, self.id = workspace, f"U{next(workspace.numbers):08}"
        self.record = {"id": self.id, "team_id": TEAM, "is_email_confirmed": True, "profile": {"email": email}} | traits
        workspace.users[self.id] = self.record
        self.http = requests.Session()
        self.http.trust_env = False

    def post(self, path: str, body: str, headers: dict[str, str]) -> requests.Response:
        return self.http.post(self.slack.app_url + path, data=body.encode(), headers=headers, timeout=PATIENCE)

    def deliver(self, kind: str, payload: Json, socket: ServerConnection | None = None) -> Json | None:
        """Gives the acknowledgement's body."""
        if self.slack.app_url:
            reply = self.post(*signed(kind, payload))
            assert reply.status_code == 200, reply.text
            return reply.json() if reply.content else None
        id = f"envelope-{next(self.slack.numbers)}"
        socket = socket or until("the app connects", PATIENCE, lambda: self.slack.sockets)[-1]
        socket.send(json.dumps({"type": kind, "envelope_id": id, "payload": payload}))
        return until("it is acknowledged", PATIENCE, lambda: self.slack.acknowledgements.get(id), 0.005).get("payload")

    def occasion(self) -> Json:
        id = str(next(self.slack.numbers))
        self.slack.triggers[id], self.slack.responses[id] = time.monotonic(), ResponseUrl()
        return {"trigger_id": id, "response_url": f"{self.slack.url}/respond/{id}"}

    def command(self, text: str) -> Json:
        escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        typed_in = TEAM if TEAM in workspaces_of(self.record) else self.record["team_id"]
        sender = {"team_id": typed_in, "user_id": self.id, "channel_id": "C0GENERAL"}
        return self.occasion() | sender | {"command": "/sandlot", "text": escaped}

    def interaction(self, kind: str) -> Json:
        sender = {"team": {"id": TEAM}, "user": {"id": self.id, "team_id": self.record["team_id"]}}
        grid = {"id": "E0GRID"} if "enterprise_user" in self.record else None
        return self.occasion() | sender | {"type": kind, "enterprise": grid}

    def type(self, text: str) -> Json:
        """Type a command, and give the answer: a message, or the form that opens."""
        payload = self.command(text)
        return self.deliver("slash_commands", payload) or self.answer_to(payload)

    def click(self, message: Json, label: str) -> Json:
        """Press a button. Gives what was sent, for `answer_to`."""
        button = next(p for p in parts(message) if p.get("type") == "button" and p["text"]["text"] == label)
        container = {"type": "message", "is_ephemeral": message.get("ephemeral", False)}
        payload = self.interaction("block_actions") | {"actions": [button], "container": container}
        self.deliver("interactive", payload)
        return payload

    def answer_to(self, payload: Json) -> Json:
        def answer() -> Json | None:
            view = self.slack.views.get(f"V{payload['trigger_id']}")
            filled = view if view and "One moment" not in json.dumps(view) else None
            return next(iter(self.slack.responses[payload["trigger_id"]].messages), filled)

        return until("sandlot answers", PATIENCE, answer, 0.02)

    def submit(self, view: Json, **typed: str) -> Json:
        """Fill in a form. Gives its errors."""
        values = {}
        for block in (block for block in view["blocks"] if block["type"] == "input"):
            name, element = block["block_id"], block["element"]
            chosen = [option for option in element.get("options", []) if option["value"] == typed.get(name)]
            select = {"selected_option": next(iter(chosen), element.get("initial_option"))}
            values[name] = {element["action_id"]: select if "options" in element else {"value": typed.get(name)}}
        payload = self.interaction("view_submission") | {"view": view | {"state": {"values": values}}}
        del payload["response_url"]
        return dict((self.deliver("interactive", payload) or {}).get("errors", {}))

    def open_home(self) -> Json:
        self.slack.views.pop(self.id, None)
        event = {"type": "app_home_opened", "user": self.id, "tab": "home"}
        self.deliver("events_api", {"team_id": TEAM, "event_id": f"Ev{next(self.slack.numbers)}", "event": event})
        return until("the tab is drawn", PATIENCE, lambda: self.slack.views.get(self.id))

    @property
    def inbox(self) -> list[Json]:
        return [message for message in self.slack.messages if message["to"] == self.id]
