"""The Terraform modules, the packages and the example alerts."""

import base64
import gzip
import os
import re
import subprocess
import tarfile
import tomllib

import pytest
import requests

from harness.process import ROOT, SANDLOT, clean_environment, free_port, until
from harness.programs import program
from harness.terraform import Terraform


def run(*command, **options):
    done = subprocess.run(command, **{"env": clean_environment()} | options, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_modules_are_formatted_linted_and_valid(tmp_path):
    """The other two examples are applied in test_getting_started.py, which validates them too."""
    terraform = Terraform(tmp_path)
    terraform.run("tofu", "fmt", "-check", "-diff", "-recursive")
    terraform.run("tflint", "--recursive", "--config", str(tmp_path / "terraform/.tflint.hcl"))
    terraform.prepare("examples/aws-fargate")
    assert "Warning" not in terraform.run("tofu", "validate", "-no-color", root="examples/aws-fargate")


def test_a_fargate_task_unpacks_its_files_and_starts_sandlot(tmp_path):
    aws = '[aws]\naccount_email = "aws+{id}@example.com"\nregions = ["us-east-1"]\n'
    example = (ROOT / "terraform/examples/aws-fargate/sandlot.toml").read_text()
    files = {
        "sandlot.toml": f'{example}blueprint = "blueprints/app.json"\n{aws}',
        "blueprints/app.json": (ROOT / "services/aws/blueprints/backend.json").read_text(),
    }
    words = [f"{path}:{base64.b64encode(gzip.compress(text.encode())).decode()}" for path, text in files.items()]
    (tmp_path / "sandlot").symlink_to(SANDLOT)
    env = clean_environment() | {"FILES": " ".join(words), "PATH": f"{tmp_path}:{os.defpath}"}
    script = (ROOT / "terraform/modules/aws-service/start.sh").read_text()
    assert "is sound" in run("sh", "-c", script, "start", "config", "check", cwd=tmp_path, env=env)


def test_the_archive_and_the_debian_package_hold_a_working_installation(tmp_path):
    quickly = {"GZIP": "-1", "DPKG_DEB_COMPRESSOR_TYPE": "none"}
    run(ROOT / "deploy/dist.sh", SANDLOT, tmp_path, env=clean_environment() | quickly)
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=tmp_path).count(": OK") == 2
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as archive:
        modes = {member.name.partition("/")[2]: member.mode for member in archive}
    assert modes["sandlot"] == 0o755
    assert {"LICENSE", "docs/install.md", "examples/gitlab-ci.yml", "policies/aws/role.json"} <= modes.keys()
    assert "terraform/examples/aws/main.tf" in modes

    (package,), root = tmp_path.glob("*.deb"), tmp_path / "root"
    run("dpkg-deb", "--raw-extract", package, root)
    assert "libc6 (>=" in run("dpkg-deb", "--field", package, "Depends")
    assert (root / "etc/sandlot/environment").stat().st_mode & 0o777 == 0o600
    config = root / "etc/sandlot/sandlot.toml"
    assert tomllib.loads(config.read_text())["database"] == "sqlite:///var/lib/sandlot/sandlot.db"
    config.write_text(config.read_text().replace('account_email = ""', 'account_email = "aws+{id}@example.com"'))
    assert "is sound" in run(root / "usr/bin/sandlot", "--config", config, "config", "check", cwd=tmp_path)

    units = sorted((root / "usr/lib/systemd/system").glob("sandlot*[er]"))
    assert len(units) == 3
    for unit in units:
        unit.write_text(unit.read_text().replace("=/usr/bin/", f"={root}/usr/bin/"))
    assert run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", *units) == ""


@pytest.mark.one_database
def test_prometheus_evaluates_the_alerts_on_metrics_that_exist(serve, tmp_path):
    metrics, address, rules = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}", ROOT / "deploy/alerts.yml"
    serve(f'metrics_listen = "{metrics}"\naws.pool_size = 0')
    (tmp_path / "prometheus.yml").write_text(f"""
        global: {{ scrape_interval: 1s, evaluation_interval: 1s }}
        rule_files: ["{rules}"]
        scrape_configs: [{{ job_name: sandlot, static_configs: [{{ targets: ["{metrics}"] }}] }}]
    """)
    command = [program("prometheus"), f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=tmp_path, env=clean_environment()) as prometheus, requests.Session() as http:
        http.trust_env = False

        def ask(path):
            assert prometheus.poll() is None, "Prometheus refuses the rules"
            try:
                return http.get(f"http://{address}/api/v1/{path}").json()["data"]
            except requests.RequestException:
                return []

        def quiet():
            found = [(rule["health"], rule["state"]) for group in ask("rules")["groups"] for rule in group["rules"]]
            return found == [("ok", "inactive")] * rules.read_text().count("- alert:")

        try:
            used = set(re.findall(r"sandlot_\w+", rules.read_text()))
            until("every metric in the rules is scraped", 120, lambda: used <= set(ask("label/__name__/values")))
            until("every rule is evaluated, and none fires", 120, quiet)
        finally:
            prometheus.kill()
