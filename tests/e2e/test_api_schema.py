"""schemathesis sends what the OpenAPI document allows and what it does not, and checks each answer against it."""

import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

from harness.gcp import gcp_cloud
from harness.process import clean_environment
from harness.web import GCP_TEMPLATE

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# These come last, as schemathesis learns its own token's id and holder from earlier answers.
ENDS_TOKENS = "/tokens/|/sign-out"


@pytest.fixture
def server(serve):
    with gcp_cloud() as gcp:
        yield serve(GCP_TEMPLATE + gcp.toml, aws=False, env=gcp.env)


def test_no_server_error_and_no_schema_mismatch(server, tmp_path):
    ada = server.api(admin=True)
    lease = ada.lease(template="project")
    # Most made-up ids find nothing, so the calls that answer with data get real ones.
    real = {"path.id": lease["id"], "path.name": "project", "path.team": "payments", "path.cloud": "gcp"}
    settings = {"operations": [{"include-path-regex": "/(leases|templates|teams|intake)/", "parameters": real}]}
    (tmp_path / "schemathesis.toml").write_text(tomli_w.dumps(settings))
    command = [
        *(Path(sys.executable).parent / "schemathesis", "run", f"{server.url}/api/v1/openapi.json"),
        *("--header", f"Authorization: Bearer {ada.token}", "--checks", CHECKS),
        *("--phases", "fuzzing", "--max-examples", "8", "--seed", "1", "--suppress-health-check", "all"),
    ]

    def fuzz(*selection):
        env = clean_environment()
        done = subprocess.run([*command, *selection], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]

    fuzz("--exclude-path-regex", ENDS_TOKENS)
    assert ada.get("/api/v1/me").ok, "the token was revoked on the way, so the calls after that proved nothing"
    fuzz("--include-path-regex", ENDS_TOKENS)
