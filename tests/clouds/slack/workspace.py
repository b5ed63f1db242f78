"""Slack's side: the Web API, response URLs and Socket Mode."""

import itertools
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl

from slack_sdk.errors import SlackObjectFormationError
from websockets.sync.server import ServerConnection, serve

from .blocks import Json, check_blocks, check_view, pings

TEAM = "T0SANDLOT"
BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb-stand-in-bot", "xapp-stand-in-app", "stand-in-signing-secret"
LONGEST_POST = 13_000  # undocumented; bug reports put it just above this
SCOPE_OF = {"chat.postMessage": "chat:write", "chat.update": "chat:write", "users.info": "users:read"}
SCOPE_OF |= {"users.lookupByEmail": "users:read.email"}


class Refused(Exception):
    """Answered with HTTP 200 and `ok: false`."""


@dataclass
class ResponseUrl:
    uses_left: int = 5
    messages: list[Json] = field(default_factory=list)


def workspaces_of(user: Json) -> list[str]:
    """In Enterprise Grid, a person has several, and `team_id` may be any of them."""
    return list(user["enterprise_user"]["teams"]) if "enterprise_user" in user else [user["team_id"]]


class Workspace:
    def __init__(self) -> None:
        self.users: dict[str, Json] = {}
        self.channels: set[str] = set()  # those that the bot is in
        self.scopes = {"commands", *SCOPE_OF.values()}
        self.messages: list[Json] = []
        self.views: dict[str, Json] = {}  # by id, and home tabs by user
        self.triggers: dict[str, float] = {}
        self.responses: dict[str, ResponseUrl] = {}
        self.complaints: list[str] = []  # what real Slack would have refused, or pinged
        self.failures: list[Any] = []  # for the next calls: 429, 503 or an error's name
        self.refused: dict[str, str] = {}  # an error's name, for the next call to a method, or about an address
        self.down, self.latency, self.trigger_seconds, self.not_before = False, 0.0, 3.0, 0.0
        self.sockets: list[ServerConnection] = []
        self.acknowledgements: dict[str, Json] = {}
        self.app_url = ""
        self.numbers, self.lock = itertools.count(1), threading.Lock()

    def __enter__(self) -> Self:
        workspace = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, wbufsize = "HTTP/1.1", -1

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                time.sleep(workspace.latency)
                with workspace.lock:
                    status, answer = workspace.answer(self.path, self.headers, body)
                data = json.dumps(answer).encode()
                self.send_response(status)
                extra = {"Retry-After": "1"} if status == 429 else {"X-OAuth-Scopes": ",".join(workspace.scopes)}
                for name, value in (extra | {"Content-Length": str(len(data))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_: Any) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 1024

            def handle_error(self, *_: Any) -> None:
                """A server under test is killed with calls on their way."""

        self.http, self.websockets = Server(("127.0.0.1", 0), Handler), serve(self.keep_socket, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        for server in (self.http, self.websockets):
            threading.Thread(target=server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: Any) -> None:
        self.http.shutdown()
        self.websockets.shutdown()

    def config(self, socket_mode: bool = False) -> str:
        return f'\n[slack]\nteam_id = "{TEAM}"\napi_url = "{self.url}/api"\nsocket_mode = {str(socket_mode).lower()}\n'

    @property
    def env(self) -> dict[str, str]:
        secrets = {"BOT_TOKEN": BOT_TOKEN, "APP_TOKEN": APP_TOKEN, "SIGNING_SECRET": SIGNING_SECRET}
        return {f"SANDLOT_SLACK_{name}": value for name, value in secrets.items()}

    def keep_socket(self, socket: ServerConnection) -> None:
        socket.send(json.dumps({"type": "hello"}))
        self.sockets.append(socket)
        try:
            while True:
                acknowledgement = json.loads(socket.recv())
                self.acknowledgements[acknowledgement["envelope_id"]] = acknowledgement
        except Exception:
            self.sockets.remove(socket)

    def answer(self, path: str, headers: Any, body: bytes) -> tuple[int, Json]:
        if time.monotonic() < self.not_before:
            return 429, {"ok": False, "error": "ratelimited"}
        failure = 503 if self.down else self.failures.pop(0) if self.failures else None
        if failure == 429:
            self.not_before = time.monotonic() + 1
        if failure:
            return (failure, {}) if isinstance(failure, int) else (200, {"ok": False, "error": failure})
        as_json = "json" in headers.get("Content-Type", "")
        arguments = json.loads(body) if as_json else dict(parse_qsl(body.decode()))
        name = path.rsplit("/", 1)[1]
        try:
            if path.startswith("/respond/"):
                return self.respond(self.responses[name], arguments)
            if headers.get("Authorization") != f"Bearer {APP_TOKEN if name.startswith('apps.') else BOT_TOKEN}":
                raise Refused("invalid_auth")
            if SCOPE_OF.get(name, "commands") not in self.scopes:
                raise Refused("missing_scope")
            if error_name := self.refused.pop(arguments.get("email", name), None):
                raise Refused(error_name)
            assert not (as_json and name.startswith("users.")), f"{name} takes no JSON"
            return 200, {"ok": True} | getattr(self, name.replace(".", "_"))(arguments)
        except Refused as refusal:
            return 200, {"ok": False, "error": str(refusal)}
        except (AssertionError, AttributeError, KeyError, TypeError, SlackObjectFormationError) as error:
            self.complaints.append(f"{name}: {error!r}")
            return 200, {"ok": False, "error": "invalid_arguments"}

    def check_message(self, message: Json) -> None:
        check_blocks(message["blocks"], 50)
        assert message["text"] and not pings(message), f"it pings, or has no text: {message}"

    def respond(self, url: ResponseUrl, message: Json) -> tuple[int, Json]:
        if url.uses_left == 0:
            return 404, {"ok": False, "error": "used_url"}
        self.check_message(message)
        url.uses_left -= 1
        url.messages.append(message | {"ephemeral": True})
        return 200, {"ok": True}

    def auth_test(self, _: Json) -> Json:
        return {"team_id": TEAM}

    def apps_connections_open(self, _: Json) -> Json:
        return {"url": f"ws://127.0.0.1:{self.websockets.socket.getsockname()[1]}/link?ticket=1"}

    def users_info(self, arguments: Json) -> Json:
        if arguments["user"] not in self.users:
            raise Refused("user_not_found")
        return {"user": self.users[arguments["user"]]}

    def users_lookupByEmail(self, arguments: Json) -> Json:
        for user in self.users.values():
            if user["profile"]["email"].lower() == arguments["email"] and TEAM in workspaces_of(user):
                return {"user": user}
        raise Refused("users_not_found")

    def chat_postMessage(self, message: Json) -> Json:
        if message["channel"] not in self.users and message["channel"] not in self.channels:
            raise Refused("not_in_channel")
        self.check_message(message)
        assert len(json.dumps(message["blocks"], ensure_ascii=False)) <= LONGEST_POST, "msg_blocks_too_long"
        place = {"channel": message["channel"].replace("U", "D", 1), "ts": f"1700000000.{next(self.numbers):06}"}
        self.messages.append(message | place | {"to": message["channel"]})
        return place

    def chat_update(self, update: Json) -> Json:
        self.check_message(update)
        for message in self.messages:
            if (message["channel"], message["ts"]) == (update["channel"], update["ts"]):
                message.update(update)
                return {}
        raise Refused("message_not_found")

    def views_open(self, arguments: Json) -> Json:
        issued = self.triggers.pop(arguments["trigger_id"], None)
        if issued is None or time.monotonic() > issued + self.trigger_seconds:
            raise Refused("expired_trigger_id" if issued else "exchanged_trigger_id")
        return self.keep_view(f"V{arguments['trigger_id']}", arguments["view"])

    def views_update(self, arguments: Json) -> Json:
        return self.keep_view(self.views[arguments["view_id"]]["id"], arguments["view"])

    def views_publish(self, arguments: Json) -> Json:
        return self.keep_view(arguments["user_id"], arguments["view"])

    def keep_view(self, id: str, view: Json) -> Json:
        check_view(view)
        self.views[id] = view | {"id": id}
        return {"view": self.views[id]}
