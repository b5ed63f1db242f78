"""The manual's pages: their code blocks, commands, links and headings."""

import re
import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

from .process import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMAND_START = r"(?:^\s*(?:[$-] )?|run: |credential_process = |\$\(|[|;] |&& |\w=\S+ +)"
UP_TO_AN_OPERATOR = r"""((?:"[^"]*"|'[^']*'|[^\n|;&<>)#"'])+)"""
COMMAND = re.compile(f"{COMMAND_START}sandlot {UP_TO_AN_OPERATOR}", re.MULTILINE)
# For placeholders that have to parse.
SAMPLES = {"ADDRESS": "ada@example.com", "EMAIL": "ada@example.com", "ACCOUNT": "111122223333", "DURATION": "1h"}


def blocks(page: Path, *languages: str) -> list[str]:
    return [textwrap.dedent(text) for language, text in FENCED.findall(page.read_text()) if language in languages]


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def commands(page: Path) -> Iterator[list[str]]:
    """The arguments of each `sandlot …`, in a block or in a line."""
    for text in blocks(page, "", "sh", "console", "yaml", "ini") + re.findall(r"`([^`]+)`", prose(page)):
        joined = re.sub(r"\$\{\{.*?}}", "1", text.replace("\\\n", " "))
        for arguments in COMMAND.findall(joined):
            # A synopsis has optional parts in brackets.
            yield [SAMPLES.get(word, word) for word in shlex.split(re.sub(r"[][…]", "", arguments))]


def links(page: Path) -> list[str]:
    return [target for target in re.findall(r"]\(([^)\s]+)\)", prose(page)) if "://" not in target]


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
