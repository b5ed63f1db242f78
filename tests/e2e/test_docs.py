"""The manual's commands, configuration and links are the product's."""

import itertools
import json
import subprocess
import tomllib

import pytest
import tomli_w

from harness import pages
from harness.process import ROOT, SANDLOT, clean_environment
from harness.server import AWS, TEAMS, merged

each_page = pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: str(page.relative_to(ROOT)))

# What a fragment leaves out.
SURROUNDINGS = tomllib.loads('public_url = "https://sandlot.example.com"' + TEAMS + AWS)
TEMPLATE = SURROUNDINGS["templates"]["quick"]
DENIAL = {"Version": "2012-10-17", "Statement": [{"Effect": "Deny", "Action": "s3:PutBucketWebsite", "Resource": "*"}]}
# Their TOML is of other kinds, which test_catalog.py and test_guardrails.py check at the source.
OTHER_TABLES = {"types", "service", "rule"}


def sandlot(folder, *arguments):
    env = clean_environment() | {"GOOGLE_APPLICATION_CREDENTIALS": str(folder / "missing.json")}
    return subprocess.run([SANDLOT, *arguments], cwd=folder, env=env, input="", capture_output=True, text=True)


def refusal(folder, arguments):
    """With --help last, every word is parsed and nothing is run."""
    done = sandlot(folder, *itertools.takewhile(lambda word: word != "--", arguments), "--help")
    return done.stderr if done.returncode else ""


def test_a_wrong_command_would_be_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text('`sandlot srve`\n```sh\neval "$(sandlot token create a@example.com --admn)"\n```\n')
    assert [bool(refusal(tmp_path, arguments)) for arguments in pages.commands(page)] == [True, True]


@each_page
def test_commands_parse(page, tmp_path):
    refused = {command: refusal(tmp_path, command) for command in set(map(tuple, pages.commands(page)))}
    assert not {command: why for command, why in refused.items() if why}


@each_page
def test_configuration_is_sound(page, tmp_path):
    for fragment in map(tomllib.loads, pages.blocks(page, "toml")):
        if page.name == "catalog.md" or fragment.keys() & OTHER_TABLES:
            continue
        templates = dict.fromkeys(fragment.get("templates", {}), TEMPLATE)
        config = merged(merged(SURROUNDINGS, {"templates": templates}), fragment)
        for template in config["templates"].values():
            for name in template.get("policy_files", []):
                (tmp_path / name).write_text(json.dumps(DENIAL))
        (tmp_path / "sandlot.toml").write_text(tomli_w.dumps(config))
        done = sandlot(tmp_path, "config", "check")
        assert done.returncode == 0, f"{fragment}\n{done.stderr}"


@each_page
def test_links_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in pages.anchors(target))

    assert not [link for link in pages.links(page) if not resolves(link)]
