"""CI jobs sign in with their own OIDC tokens, and the example workflow does what it says."""

import hashlib
import subprocess
import time

import pytest
import yaml

from harness.ci import GITHUB_JOB, GITLAB_JOB, ci_provider, new_key
from harness.gcp import gcp_cloud
from harness.process import ROOT, SANDLOT
from harness.programs import program
from harness.server import Api
from harness.terminal import Terminal

pytestmark = pytest.mark.one_database

WORKFLOW = ROOT / "examples/github-actions.yml"
CONFIG = """
[templates.preview]
cloud = "gcp"
tier = "ci"
max_budget = 20
max_duration = "2d"

[templates.reviewed]
cloud = "gcp"
max_budget = 100
max_duration = "2d"
approval.always = true

[ci.shop]
provider = "github"
issuer = "{github}"
repository_id = 42
owner_id = 7
team = "payments"
templates = ["preview"]

[ci.release]
provider = "github"
issuer = "{github}"
repository_id = 43
owner_id = 7
team = "payments"
templates = ["preview"]
refs = ["refs/tags/v*"]
events = ["push", "workflow_run"]
environments = ["staging"]
protected_only = true

[ci.till]
provider = "gitlab"
issuer = "{gitlab}"
repository_id = 42
owner_id = 7
team = "payments"
templates = ["reviewed"]
max_open_leases = 2
daily_budget = 50

[ci.till-release]
provider = "gitlab"
issuer = "{gitlab}"
repository_id = 43
owner_id = 7
team = "payments"
templates = ["preview"]
refs = ["refs/heads/main"]
environments = ["staging"]

[ci.unreachable]
provider = "gitlab"
issuer = "{gitlab}/down"
repository_id = 42
owner_id = 7
team = "payments"
templates = ["preview"]
"""
RELEASE = {
    "repository_id": "43",
    "ref": "refs/tags/v1.2",
    "event_name": "push",
    "environment": "Staging",
    "ref_protected": "true",
}


@pytest.fixture(scope="module")
def github():
    with ci_provider(GITHUB_JOB) as provider:
        yield provider


@pytest.fixture(scope="module")
def gitlab():
    with ci_provider(GITLAB_JOB) as provider:
        yield provider


@pytest.fixture(scope="module")
def server(module_serve, github, gitlab):
    with gcp_cloud() as gcp:
        yield module_serve(CONFIG.format(github=github.url, gitlab=gitlab.url) + gcp.toml, aws=False, env=gcp.env)


def verdict(server, provider, **changes):
    """Whom the job's token stands for, or the status and why."""
    reply = Api(server, provider.token(server.url, **changes)).get("/api/v1/me")
    return reply.json()["name"] if reply.ok else f"{reply.status_code} {reply.json()['detail']}"


def test_only_a_token_that_the_provider_made_for_this_server_counts(server, github, gitlab):
    assert verdict(server, github) == "ci-shop"
    for changes, why in [
        ({"aud": "https://github.com/acme"}, f"audience must be {server.url}"),
        ({"aud": None}, "aud"),
        ({"exp": int(time.time()) - 600}, "has expired"),
        ({"exp": None}, "exp"),
        ({"nbf": int(time.time()) + 600}, "Immature"),
        ({"key": new_key()}, "InvalidSignature"),
        ({"key": "s" * 32, "algorithm": "HS256"}, "HS256"),
        ({"iss": f"{github.url}/other"}, "no [ci] rule names its issuer"),
    ]:
        said = verdict(server, github, **changes)
        assert said.startswith("401 ") and why in said, (changes, said)
    assert verdict(server, github, iss=gitlab.url, **GITLAB_JOB).startswith("401 ")


def test_rules_match_ids_and_refuse_fork_code(server, github, gitlab):
    merge = {"pipeline_source": "merge_request_event"}
    staging = {"project_id": "43", "job_project_id": "43", "environment": "staging"}
    for provider, changes, expected in [
        (github, {"repository": "acme/renamed"}, "ci-shop"),
        (github, {"repository_id": "99"}, "repository_id = 99 and owner_id = 7"),
        (github, {"repository_owner_id": "8"}, "repository_id = 42 and owner_id = 8"),
        *[
            (github, {"event_name": event}, "may run a fork's code")
            for event in ["pull_request_target", "workflow_run", "issue_comment", "pull_request_review", None]
        ],
        (github, RELEASE, "ci-release"),
        (github, RELEASE | {"event_name": "workflow_run"}, "ci-release"),
        (github, RELEASE | {"event_name": "pull_request"}, "does not take the event"),
        (github, RELEASE | {"ref": "refs/heads/v1.2"}, "does not take the ref"),
        (github, RELEASE | {"ref_protected": "false"}, "only protected refs"),
        (github, RELEASE | {"environment": None}, "does not take the environment"),
        (gitlab, {}, "ci-till"),
        (gitlab, staging, "ci-till-release"),
        (gitlab, staging | {"environment": "Staging"}, "does not take the environment"),
        (gitlab, staging | {"ref": "main\N{NO-BREAK SPACE}"}, "does not take the ref"),
        (gitlab, merge, "ci-till"),
        (gitlab, merge | {"project_id": "77", "namespace_id": "8"}, "repository_id = 77"),
        (gitlab, merge | {"job_project_id": "77"}, "one project's code in another"),
        (gitlab, merge | {"source_project_id": "77"}, "one project's code in another"),
        (gitlab, merge | {"job_project_id": None}, "may run a fork's code"),
    ]:
        said = verdict(server, provider, **changes)
        assert said == expected if expected.startswith("ci-") else said[:4] == "403 " and expected in said, changes


def test_a_new_key_is_fetched_but_made_up_ones_cause_no_flood(server, gitlab):
    assert verdict(server, gitlab) == "ci-till"
    before = gitlab.key_fetches
    gitlab.rotate()
    assert verdict(server, gitlab) == "ci-till"
    assert all(verdict(server, gitlab, kid=f"made-up-{number}").startswith("401 ") for number in range(10))
    assert gitlab.key_fetches - before <= 2

    assert all(verdict(server, gitlab, iss=f"{gitlab.url}/down").startswith("503 ") for _ in range(10))
    assert gitlab.failed_fetches < 10, "an issuer that never answered is not asked for each token either"


def test_a_job_keeps_to_its_own_leases_templates_and_caps(server, github, gitlab, tmp_path):
    job, ada = Terminal(server, tmp_path, gitlab.token(server.url)), server.api()
    hers = ada.ask(template="reviewed", key="mr-1")
    own = job.json("new", "reviewed", "--key", "mr-1", "--budget", "30", "--no-wait")
    assert own["id"] != hers["id"] and [lease["id"] for lease in job.json("ls")] == [own["id"]]
    job("end", hers["id"], status=5)
    assert Api(server, github.token(server.url)).get(f"/api/v1/leases/{own['id']}").status_code == 404
    job("new", "preview", status=4)
    job("extend", own["id"], "--budget", "40", status=4)
    assert "daily budget of $50" in job("new", "reviewed", "--budget", "21", status=2).stderr
    job("new", "reviewed", "--budget", "5", "--no-wait")
    assert "limit of 2 open leases" in job("new", "reviewed", "--budget", "5", status=2).stderr
    assert Api(server, gitlab.token(server.url)).post("/api/v1/tokens").status_code == 403
    origin = ada.show(own, "receipt")["origin"]
    assert [origin[name] for name in ("repository", "ref", "run")] == ["acme/till", "refs/heads/main", "314"]


def test_the_example_workflow_keeps_one_sandbox_until_its_pull_request_closes(server, github, tmp_path):
    subprocess.run([program("actionlint"), WORKFLOW], check=True)
    steps = {step.get("name"): step for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["preview"]["steps"]}
    download, deploy = tmp_path / "download", tmp_path / "deploy.sh"
    download.write_text(f'#!/bin/sh\nexec "{SANDLOT}" "$@"\n')
    deploy.write_text('#!/bin/sh\necho "$SANDLOT_LEASE $GOOGLE_CLOUD_PROJECT$ACTIONS_ID_TOKEN_REQUEST_TOKEN"\n')
    deploy.chmod(0o755)
    runner = Terminal(server, tmp_path, KEY="pr-123", GITHUB_REPOSITORY="acme/shop", GITHUB_ACTIONS="true")
    runner.env |= {"RUNNER_TEMP": str(tmp_path), "GITHUB_PATH": str(tmp_path / "path"), "DOWNLOAD": download.as_uri()}
    runner.env["SHA256"] = hashlib.sha256(download.read_bytes()).hexdigest()

    def step(name, status=0):
        return runner.execute("bash", "-e", "-c", steps[name]["run"], status=status)

    step("Install sandlot")
    runner.env["PATH"] = (tmp_path / "path").read_text().strip() + ":/usr/bin:/bin"
    assert "id-token: write" in step("Deploy", status=125).stderr
    runner.env |= github.env
    assert "Nothing to end" in step("End the lease").stdout

    first, second = step("Deploy").stdout.split(), step("Deploy").stdout.split()
    ada = server.api()
    lease = ada.show({"id": first[0]})
    assert first == second == [lease["id"], lease["sandbox_id"]] and lease["state"] == "active"
    step("End the lease")
    receipt = ada.show(ada.wait(lease, "ended"), "receipt")
    assert "the pull request was closed" in receipt["lease"]["stop"]["detail"]
    assert receipt["visitors"] == ["ci-shop"] and receipt["complete"]
    wanted = {"repository": "acme/shop", "repository_id": "42", "ref": "refs/pull/123/merge", "run": "9001"}
    assert wanted.items() <= receipt["origin"].items()
    step("End the lease")


def test_a_rule_that_cannot_work_is_refused_with_its_key(server):
    rule = dict(server.config["ci"]["shop"])
    for toml, said in [
        ('team = "nobody"', "ci.shop.team"),
        ("templates = []", "ci.shop.templates"),
        ('templates = ["nope"]', "ci.shop.templates"),
        ('refs = ["main"]', '"refs/heads/main"'),
        ('issuer = "http://ci.example.com"', "ci.shop.issuer"),
        ('repository_id = "acme/shop"', "ci.shop.repository_id"),
    ]:
        server.configure(f"[ci.shop]\n{toml}")
        refusal = server.run("config", "check", check=False)
        server.config["ci"]["shop"] = dict(rule)
        server.configure("")
        assert refusal.returncode and said in refusal.stderr, refusal.stderr
