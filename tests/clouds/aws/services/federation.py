"""The console's federation endpoint, and a page in the console's place that says who signed in."""

import json
import secrets
import time
from html import escape

from moto.core.request import Request
from werkzeug.wrappers import Response

from .. import identity
from ..call import Principal

TOKEN_SECONDS = 900

tokens: dict[str, tuple[Principal, float]] = {}


def answer(request: Request) -> Response:
    if request.path != "/federation":
        return Response("Missing Authentication Token", 403)
    action = {"getSigninToken": signin_token, "login": login}.get(request.values.get("Action", ""))
    return (action and action(request)) or Response("Bad request", 400)


def signin_token(request: Request) -> Response | None:
    try:
        given = json.loads(request.values["Session"])
        session = identity.principals[given["sessionId"]]
        genuine = (given["sessionKey"], given["sessionToken"]) == (session.secret, session.token)
        duration = request.values.get("SessionDuration")
        allowed = duration is None or (not session.chained and 900 <= int(duration) <= 43_200)
    except (KeyError, ValueError):
        return None
    if not (genuine and allowed and (session.expires or 0) > time.time()):
        return None
    token = secrets.token_urlsafe(96)
    tokens[token] = (session, time.time() + TOKEN_SECONDS)
    return Response(json.dumps({"SigninToken": token}), mimetype="application/json")


def login(request: Request) -> Response | None:
    session, valid_until = tokens.get(request.values.get("SigninToken", ""), (None, 0.0))
    if not session or valid_until < time.time() or "Destination" not in request.values:
        return None
    return Response(
        "<!doctype html><html lang=en><meta charset=utf-8><title>Stand-in AWS console</title>"
        "<body style='font: 1rem/1.5 system-ui; max-width: 44rem; margin: 4rem auto'><h1>Stand-in AWS console</h1>"
        f"<p>Signed in to account {session.account} as <code>{escape(session.caller_arn)}</code>."
        f"<p>On AWS you would now be at <code>{escape(request.values['Destination'])}</code>.",
        mimetype="text/html",
    )
