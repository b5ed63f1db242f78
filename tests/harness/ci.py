"""A stand-in for the OIDC side of GitHub Actions and GitLab. Its tokens are signed by PyJWT."""

import contextlib
import json
import secrets
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

Json = dict[str, Any]

GITHUB_JOB = {
    "sub": "repo:acme@7/shop@42:pull_request",
    "repository": "acme/shop",
    "repository_id": "42",
    "repository_owner_id": "7",
    "ref": "refs/pull/123/merge",
    "ref_protected": "false",
    "sha": "5f" * 20,
    "event_name": "pull_request",
    "run_id": "9001",
    "actor": "ada",
    "workflow_ref": "acme/shop/.github/workflows/preview.yml@refs/pull/123/merge",
}
GITLAB_JOB = {
    "sub": "project_path:acme/till:ref_type:branch:ref:main",
    "project_path": "acme/till",
    "project_id": "42",
    "job_project_id": "42",
    "namespace_id": "7",
    "ref": "main",
    "ref_type": "branch",
    "ref_protected": "true",
    "sha": "6e" * 20,
    "pipeline_source": "push",
    "pipeline_id": "314",
    "user_login": "bo",
}


def new_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class CiProvider(ThreadingHTTPServer):
    def __init__(self, job: Json) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.job, self.url, self.key_fetches = job, f"http://127.0.0.1:{self.server_port}", 0
        self.failed_fetches = 0
        self.keys: dict[str, rsa.RSAPrivateKey] = {}
        self.rotate()
        # What a GitHub runner gives a job that has `id-token: write`.
        self.env = {
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.url}/token?api-version=2.0",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": secrets.token_hex(),
        }

    def rotate(self) -> None:
        self.key_id = secrets.token_hex(4)
        self.keys[self.key_id] = new_key()

    def token(self, audience: str, key: Any = None, kid: str = "", algorithm: str = "RS256", **changes: Any) -> str:
        """A claim that is changed to None is left out."""
        now = int(time.time())
        claims = self.job | {"iss": self.url, "aud": audience, "iat": now, "nbf": now, "exp": now + 300} | changes
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(given, key or self.keys[self.key_id], algorithm, {"kid": kid or self.key_id})


class Handler(BaseHTTPRequestHandler):
    server: CiProvider

    def do_GET(self) -> None:
        provider, address = self.server, urlsplit(self.path)
        body: Json = {}
        runner = f"Bearer {provider.env['ACTIONS_ID_TOKEN_REQUEST_TOKEN']}"
        if address.path == "/.well-known/openid-configuration":
            body = {"issuer": provider.url, "jwks_uri": f"{provider.url}/keys"}  # GitHub's has no other endpoint
        elif address.path == "/keys":
            provider.key_fetches += 1
            as_jwk = jwt.algorithms.RSAAlgorithm.to_jwk
            keys = [as_jwk(key.public_key(), as_dict=True) | {"kid": id} for id, key in provider.keys.items()]
            body = {"keys": keys}
        elif address.path == "/token" and self.headers["Authorization"] == runner and "api-version" in address.query:
            body = {"value": provider.token(parse_qs(address.query).get("audience", ["https://github.com/acme"])[0])}
        provider.failed_fetches += not body
        self.send_response(200 if body else 404)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: Any) -> None:
        pass


@contextlib.contextmanager
def ci_provider(job: Json) -> Iterator[CiProvider]:
    with CiProvider(job) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()
