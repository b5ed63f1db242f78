"""sandlot's pages, with and without a browser."""

import html
import re
from typing import Any

import requests
from playwright.sync_api import Page

from .process import TESTS
from .server import Api, Server

# The server needs a cloud to start, and the stand-in GCP lends fastest.
GCP_TEMPLATE = """
[templates.project]
cloud = "gcp"
max_budget = 100
max_duration = "2d"
"""


class Visitor(Api):
    """Keeps cookies and posts forms as a browser would, and follows no redirect unless told to."""

    def __init__(self, server: Server, email: str = "") -> None:
        super().__init__(server)
        self.form_token = ""
        if email:
            self.submit("/login/link", token=server.login_link(email).partition("token=")[2])
            self.form_token = hidden_field(self.get("/tokens"), "form_token")

    def get(self, url: Any, *arguments: Any, **options: Any) -> requests.Response:
        options.setdefault("allow_redirects", False)
        return super().get(url, *arguments, **options)

    def submit(self, path: str, headers: dict[str, str] | None = None, **fields: Any) -> requests.Response:
        own = {"Origin": self.server.url, "Sec-Fetch-Site": "same-origin"} if headers is None else headers
        return self.post(path, data={"form_token": self.form_token} | fields, headers=own, allow_redirects=False)


def follow_login_link(page: Page, link: str) -> None:
    page.goto(link)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(lambda url: url != link)


def hidden_field(page: requests.Response, name: str) -> str:
    found = re.search(f'name="{name}" value="([^"]*)"', page.text)
    assert found, f"{page.url} has no field {name}: {text_of(page)}"
    return found[1]


def text_of(page: requests.Response) -> str:
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.text)).split())


def complaints_of(page: Page) -> list[str]:
    """A list that grows with each script error, dialog and breach of the content security policy."""
    seen: list[str] = []
    page.on("pageerror", lambda error: seen.append(str(error)))
    page.on("dialog", lambda dialog: seen.append(f"a dialog said {dialog.message}"))
    page.on("console", lambda line: seen.append(line.text) if "Content Security Policy" in line.text else None)
    return seen


def accessibility_findings(page: Page, *rules: str) -> list[str]:
    """All that axe-core finds, however slight: by its default rules, or by these."""
    if not page.evaluate("'axe' in window"):
        page.evaluate((TESTS / "node_modules/axe-core/axe.min.js").read_text())
    options = {"resultTypes": ["violations"], "preload": False, **({"runOnly": rules} if rules else {})}
    violations = page.evaluate("async (options) => (await axe.run(options)).violations", options)
    return [f"{found['id']}: {found['nodes'][0]['html'][:200]}" for found in violations]
