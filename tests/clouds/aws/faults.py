"""Misbehaviour that a test asks for, on the calls that it names."""

import contextlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from moto.core.utils import get_pagination_model
from werkzeug.wrappers import Response

from . import access, limits
from .backend import ask, perform
from .call import Call, Refusal, command
from .directory import random_id, scopes
from .models import Json
from .settings import later

EMPTY_PAGE = "empty-page-"
WHOLE_UNLESS_LIMITED = ("ec2:DescribeVpcs", "ec2:DescribeSubnets")
STATUS_MEMBERS = ("Status", "State", "status", "state")


class Disconnect(Exception):  # noqa: N818
    """The connection closes with no reply."""


@dataclass
class Fault:
    # Which calls:
    scope: str
    calls: list[str]  # patterns such as "ec2:Describe*"
    region: str | None = None
    containing: str | None = None  # text in the call's parameters
    principal: str = "*"  # a pattern for the caller's ARN
    changing: bool = False  # only calls that do more than read or fetch credentials
    distinct: bool = False  # only the first call of each name
    after: int = 0  # matching calls to let pass first
    times: int | None = None
    seconds: float | None = None  # how long the fault lasts, from the first call that it meets
    # What happens to them:
    delay: float = 0.0
    hold: float = 0.0  # takes effect, then the reply waits so long: time for a test to kill the caller
    error: str | None = None  # a code; "denied" and "throttled" take the service's own form
    message: str = ""
    status: int = 400
    disconnect: bool = False  # no effect and no reply
    lose_reply: bool = False  # takes effect, but no reply comes
    reply: Json | None = None  # no effect, and this result
    takes: float = 0.0  # accepted at once, in effect after so many seconds; listings say "deleting" meanwhile
    stale: float = 0.0  # the same request gets the same reply for so many seconds
    hide: str | None = None  # listed items that contain this text are left out
    amend: tuple[str, Json] | None = None  # listed items that contain this text get these members
    empty_pages: int = 0  # so many pages with a token and no items come first
    then: list[tuple[str, Json]] = field(default_factory=list)  # calls made right after, as a running workload would

    fired: int = 0
    met: int = 0
    seen: set[str] = field(default_factory=set)
    began: float | None = None
    replies: dict[str, tuple[float, Response]] = field(default_factory=dict)

    def takes_on(self, call: Call) -> bool:
        if not (
            self.scope in scopes(call.account)
            and any(fnmatchcase(call.name, pattern) for pattern in self.calls)
            and not (self.changing and (call.reads or call.service == "sts"))
            and not (self.distinct and call.name in self.seen)
            and self.region in (None, call.region)
            and fnmatchcase(call.principal.caller_arn, self.principal)
            and (self.containing is None or self.containing in as_text(call.params))
        ):
            return False
        self.met += 1
        if self.met <= self.after or self.fired == self.times:
            return False
        self.began = self.began or time.time()
        if self.seconds is not None and time.time() > self.began + self.seconds:
            return False
        self.fired += 1
        self.seen.add(call.name)
        return True

    def apply(self, call: Call, proceed: Callable[[Call], Response]) -> Response:
        if self.disconnect:
            raise Disconnect
        if self.error:
            raise self.refusal(call)
        if self.reply is not None:
            return call.reply(self.reply)
        if self.takes:
            return begin_slowly(call, self.takes)
        if self.empty_pages:
            return page_emptily(call, self.empty_pages, proceed)
        reply = self.remembered(call, proceed) if self.stale else proceed(call)
        for name, params in self.then:
            with contextlib.suppress(Refusal):
                ask(call, name, **params)
        if self.lose_reply:
            raise Disconnect
        return call.reply(self.edited(call.result(reply))) if self.hide or self.amend else reply

    def edited(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self.edited(member) for name, member in value.items()}
        if not isinstance(value, list):
            return value
        items = [item for item in value if not self.hide or self.hide not in as_text(item)]
        return [item | self.amend[1] if self.amend and self.amend[0] in as_text(item) else item for item in items]

    def refusal(self, call: Call) -> Refusal:
        if self.error == "denied":
            why = self.message or "with an explicit deny in a service control policy"
            return call.denial(access.not_authorized(call.principal, access.question_for(call), why))
        if self.error == "throttled":
            return limits.throttled(call)
        return Refusal(self.error or "", self.message, self.status)

    def remembered(self, call: Call, proceed: Callable[[Call], Response]) -> Response:
        request = as_text([call.account, call.region, call.name, call.params])
        if self.replies.get(request, (0.0, None))[0] < time.time():
            self.replies[request] = (time.time() + self.stale, proceed(call))
        return self.replies[request][1]


faults: dict[str, Fault] = {}


@command
def add_fault(**fields: Any) -> str:
    id = random_id(12)
    faults[id] = Fault(**fields)
    return id


@command
def fault_count(id: str) -> int:
    return faults[id].fired


@command
def lift_fault(id: str) -> None:
    faults[id].times = faults[id].fired


def as_text(value: object) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


def page_emptily(call: Call, pages: int, proceed: Callable[[Call], Response]) -> Response:
    try:
        paging = get_pagination_model(call.service)[call.operation]
        given, handed = paging["input_token"], paging["output_token"]
    except Exception:  # botocore has no paginator for the call, or none for the service
        return proceed(call)
    whole = call.name in WHOLE_UNLESS_LIMITED and "MaxResults" not in call.params
    if whole or not (isinstance(handed, str) and handed.isidentifier()):
        return proceed(call)
    token = call.params.get(given, f"{EMPTY_PAGE}0")
    if not token.startswith(EMPTY_PAGE):
        return proceed(call)
    page = int(token.removeprefix(EMPTY_PAGE))
    if page < pages:
        more = {paging["more_results"]: True} if "more_results" in paging else {}
        return call.reply(call.empty() | more | {handed: f"{EMPTY_PAGE}{page + 1}"})
    first = call.another(call.name, {name: value for name, value in call.params.items() if name != given})
    return call.reply(first.result(proceed(first)))


going: dict[tuple[str, str, str], set[str]] = {}  # by account, region and service: ids whose delete is under way


def begin_slowly(call: Call, seconds: float) -> Response:
    named = (call.params.get(member) for member in call.model.input_shape.required_members or call.params)
    ids = {id for value in named for id in (value if isinstance(value, list) else [value]) if isinstance(id, str)}
    under_way = going.setdefault((call.account, call.region, call.service), set())
    if ids & under_way:
        if call.service == "ec2":
            return call.reply(call.empty())
        noun = call.operation.removeprefix("Delete")
        codes = sorted((shape.error_code for shape in call.model.error_shapes), key=lambda code: noun not in code)
        code = next((code for code in codes if "State" in code or "InUse" in code), "ConflictException")
        raise Refusal(code, f"{min(ids)} is already being deleted.")

    def finish() -> None:
        under_way.difference_update(ids)
        with contextlib.suppress(Refusal):
            perform(call)

    under_way.update(ids)
    later(seconds, finish)
    return call.reply(call.empty())


def show_deletes_under_way(call: Call, reply: Response) -> Response:
    def mark(value: Any) -> None:
        if isinstance(value, dict) and any(member in ids for member in value.values() if isinstance(member, str)):
            for name, status in value.items():
                if name.endswith(STATUS_MEMBERS) and isinstance(status, str):
                    value[name] = "DELETING" if status.isupper() else "deleting"
                elif name == "State" and "Name" in status:
                    value[name] = {"Code": 32, "Name": "shutting-down"}
        elif isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                mark(part)

    ids = going.get((call.account, call.region, call.service), set())
    if not (ids and call.reads and any(id.encode() in reply.get_data() for id in ids)):
        return reply
    result = call.result(reply)
    mark(result)
    return call.reply(result)
