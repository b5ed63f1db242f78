"""Every type that the catalog says was exercised is made with boto3, wiped, and looked for with boto3."""

import tomllib
from collections import Counter

import pytest

from harness.cleaners import assert_emptied, nuke, run
from harness.iam import published
from harness.process import ROOT, SANDLOT
from leftovers import TYPES_MADE, messes_of, modules

MODULES = modules()


def names(entries):
    return {f"{entry['service']}.{entry['type']}" for entry in entries}


@pytest.fixture(scope="module")
def catalog():
    return run([SANDLOT, "catalog", "--json"], {}, 60).json()


@pytest.fixture(scope="module")
def claimed(catalog):
    return [entry for entry in catalog if entry["tested"] == "moto"]


def test_each_claim_has_one_module_to_prove_it(claimed):
    owners = Counter(service for module in MODULES.values() for service in module.SERVICES)
    assert {entry["service"] for entry in claimed} == set(owners)
    assert set(owners.values()) == {1}


def test_each_arn_type_is_one_that_aws_publishes():
    stated = [
        (file.stem, kind["arn_type"])
        for file in (ROOT / "services/nuke/catalog").glob("*.toml")
        for kind in tomllib.loads(file.read_text()).get("types", {}).values()
        if "arn_type" in kind
    ]
    assert stated
    for service, word in stated:
        assert any(f":{word}/" in kind["arn"] for kind in published(f"resourceTypes/{service}").values()), word


@pytest.mark.parametrize("name", MODULES)
def test_what_moto_can_make_is_wiped(name, account, claimed):
    module = MODULES[name]
    account.fill(messes_of(module))
    services = {*module.SERVICES, *(probe.listing.service for probe in account.doomed)}

    outcome = nuke(account, "--json", services=sorted(services), limit=150)

    assert_emptied(account, outcome)
    exercised = {kind for kind in TYPES_MADE[account] if kind.partition(".")[0] in module.SERVICES}
    assert exercised - names(outcome.json()["removed"]) == set(), "gone, but the cleaner did not report these"
    assert exercised == names(entry for entry in claimed if entry["service"] in module.SERVICES)


@pytest.mark.parametrize(
    ("message", "unknown"),
    [("Unknown operation ListCustomModels", set()), ("Operation not allowed", {"bedrock.custom_model"})],
)
def test_a_missing_feature_is_empty_and_a_restricted_account_is_not(account, message, unknown):
    account.fault("bedrock:ListCustomModels", error="ValidationException", message=message)
    assert names(nuke(account, "--json", execute=False, services=["bedrock"]).json()["unknown"]) == unknown


def test_a_new_account_is_clean_over_the_whole_catalog(account):
    outcome = nuke(account, "--json", execute=False, services=None)
    report = outcome.json()
    assert (report["found"], report["stuck"], report["unknown"], outcome.status) == ([], [], [], 0)
