"""Carries a call out: by a handler of the stand-in's own if there is one, or else by moto."""

import contextlib
import functools
import io
import traceback
from typing import Any

import flask
import moto.core.responses
from moto.backends import get_backend
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.exceptions import MethodNotAllowed, NotFound
from werkzeug.wrappers import Response

from .call import HANDLERS, Call, Refusal
from .models import Json


@functools.cache
def moto_app(service: Any) -> Any:
    if service is None:
        raise NotImplementedError
    app = create_backend_app(service)
    app.config["PROPAGATE_EXCEPTIONS"] = True
    app.before_request(require_route)
    return app


def require_route() -> None:
    if isinstance(flask.request.routing_exception, NotFound | MethodNotAllowed):
        raise NotImplementedError


@functools.cache
def backend_for_host(host: str | None) -> Any:
    with contextlib.redirect_stdout(None):  # moto prints advice about each service that it lacks
        return DomainDispatcherApplication.get_backend_for_host(dispatcher, host)


dispatcher = DomainDispatcherApplication(moto_app)
# moto works both of these out anew for each request, which is most of the cost of an empty listing.
dispatcher.get_backend_for_host = backend_for_host  # type: ignore[method-assign]
moto.core.responses.method_names_from_class = functools.cache(moto.core.responses.method_names_from_class)  # type: ignore[attr-defined]


hollow_replies: dict[tuple[str, str], Response] = {}  # by call and protocol


def perform(call: Call) -> Response:
    for handler in (*HANDLERS.get(call.name, ()), *HANDLERS.get(f"{call.service}:*", ())):
        answer = handler(call)
        if answer is not None:
            return answer if isinstance(answer, Response) else call.reply(answer)
    if call.settings.hollow and call.reads and call.service != "iam":
        call.made_up, key = True, (call.name, call.protocol)
        return hollow_replies.get(key) or hollow_replies.setdefault(key, call.reply(call.empty()))
    return ask_moto(call)


def ask_moto(call: Call) -> Response:
    body = call.request.get_data()
    environ = call.request.environ | {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
    environ["HTTP_X_MOTO_ACCOUNT_ID"] = call.account
    try:
        reply = Response.from_app(dispatcher, environ, buffered=True)
        if reply.status_code != 404 or reply.get_data() or call.request.method == "HEAD":
            reply.headers.remove("status")
            return reply
    except NotImplementedError:
        pass
    except Exception:
        if not call.reads:
            raise Refusal("MotoFailed", traceback.format_exc(limit=-3), 501) from None
    # moto can hold nothing of a type that it lacks, so a listing of one is truly empty.
    if not call.reads:
        raise Refusal("NotImplemented", f"Neither moto nor the stand-in has {call.name}", 501)
    call.made_up = True
    reply = call.reply(call.empty())
    reply.headers["x-made-up"] = "true"
    return reply


def from_moto(call: Call) -> Json:
    """moto's answer to a call, for a handler that goes on to change it."""
    return call.result(ask_moto(call))


def ask(call: Call, name: str, /, **params: Any) -> Json:
    """The result of another call in the same account and region, which no policy, fault or record sees."""
    other = call.another(name, params)
    return other.result(perform(other))


def iam(account: str) -> Any:
    return iam_backends[account]["aws"]


def moto_backend(call: Call, service: str | None = None) -> Any:
    """moto's state for the call's account and region."""
    return get_backend(service or call.service)[call.account][call.region]  # type: ignore[call-overload]
