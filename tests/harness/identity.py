"""An identity provider that we did not write: npm's oidc-provider, run by tests/identity/provider.mjs."""

import contextlib
import subprocess
from collections.abc import Iterator
from typing import Any

import requests

from .process import TESTS, clean_environment
from .server import Server

# With the characters that have to be escaped on the way to the token endpoint.
CLIENT_SECRET = "a secret+with/odd:characters%20~"


class IdentityProvider:
    def __init__(self, url: str) -> None:
        self.url, self.http = url, requests.Session()
        self.http.trust_env = False

    def tell(self, path: str, **body: Any) -> Any:
        return self.http.post(self.url + path, json=body, timeout=60).json()

    def register(self, shape: str, server: Server) -> str:
        """Take on a provider's shape, with new keys and `server` as its client. Gives the issuer."""
        callback = f"{server.url}/login/callback"
        return str(self.tell("/register", shape=shape, redirect=callback, secret=CLIENT_SECRET)["issuer"])

    def expect(self, claims: dict[str, Any] | None, **falsehoods: Any) -> None:
        """Who signs in next, or `None` to turn them away. `forge` and `signer` falsify their ID token."""
        self.tell("/next", claims=claims, **falsehoods)


@contextlib.contextmanager
def identity_provider() -> Iterator[IdentityProvider]:
    assert (TESTS / "node_modules/oidc-provider").exists(), "oidc-provider is missing: make node"
    command = ["node", "identity/provider.mjs"]
    with subprocess.Popen(command, cwd=TESTS, env=clean_environment(), stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield IdentityProvider(next(line for line in process.stdout if line.startswith("http")).strip())
        finally:
            process.kill()
