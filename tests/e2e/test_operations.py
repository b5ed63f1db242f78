"""Running the service: metrics, logs, shutdown, the reaper alone, and going on from a backup."""

import json
import signal

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from harness.postgres import new_database
from harness.process import ROOT, free_port, until
from harness.sandboxes import SMALL_POOL, place, sandboxes, strict_organization, wait_for_sandbox
from harness.server import SQLITE, Api


def queues(account):
    return account("sqs").list_queues().get("QueueUrls", [])


@pytest.mark.one_database
def test_metrics_logs_shutdown_and_the_reaper_alone(serve, aws):
    port = free_port()
    server = serve(f'metrics_listen = "127.0.0.1:{port}"' + SMALL_POOL, organization=strict_organization(aws))
    ada = server.api()
    lease = ada.lease()
    account = server.account(lease)
    account("sqs").create_queue(QueueName="jobs")

    families = text_string_to_metric_families(ada.get(f"http://127.0.0.1:{port}/metrics").text)
    samples = {(one.name, one.labels.get("state")): one.value for family in families for one in family.samples}
    assert (samples["sandlot_leases", "active"], samples["sandlot_sandboxes", "ready"]) == (1, 0)
    alerts = (ROOT / "deploy/alerts.yml").read_text()
    used = {word for word in alerts.replace("{", " ").replace("(", " ").replace(")", " ").split() if "sandlot_" in word}
    assert used and used <= {name for name, _ in samples}
    assert ada.get("/readyz").ok and not ada.get("/metrics").ok

    # The first wipe is refused, so the lease is stuck by the time that the server stops.
    refusal = account.fault("sqs:DeleteQueue", error="denied")
    ada.act(lease, "end")
    ada.wait(lease, "stuck")
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(30) == 0
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert {"ready", "stuck"} <= {line.get("kind") for line in lines if line.get("lease") == lease["id"]}
    stuck = server.run("reap", "--once", check=False)
    assert stuck.returncode == 1 and f"lease {lease['id']} is stuck" in stuck.stderr and "jobs" in stuck.stderr

    refusal.lift()
    server.start()
    server.api("root@example.com", admin=True).act(lease, "retry")
    server.process.send_signal(signal.SIGTERM)
    server.process.wait(30)
    server.run("reap", "--once")
    assert not queues(account) and place(server.organization, account.id) == "parked"


def test_a_restored_backup_is_whole_and_harms_no_later_tenant(serve, aws, database_kind, postgres_server):
    server = serve(SMALL_POOL, organization=strict_organization(aws))
    ada = server.api()
    early = ada.lease(purpose='ünï\u2028code "quoted"')
    timeline = ada.show(early, "receipt")["timeline"]
    server.run("backup", "backup.jsonl")
    assert "exists already" in server.run("backup", "backup.jsonl", check=False).stderr
    late = ada.lease(duration="20s")
    server.account(late)("sqs").create_queue(QueueName="work")
    server.kill()
    assert "in use already" in server.run("restore", "backup.jsonl", check=False).stderr

    # Into the other kind of database, which is also how an installation moves between them.
    fresh = new_database(postgres_server) if database_kind == "sqlite" else SQLITE
    server.configure(f'database = "{fresh}"')
    whole = (server.folder / "backup.jsonl").read_bytes()
    (server.folder / "short.jsonl").write_bytes(whole[: whole.rindex(b'{"row"')])
    assert "cut short" in server.run("restore", "short.jsonl", check=False).stderr
    server.run("restore", "backup.jsonl")
    server.start()

    assert Api(server, ada.token).get("/api/v1/me").status_code == 401
    ada, admin = server.api(), server.api("root@example.com", admin=True)
    assert ada.show(early)["purpose"] == early["purpose"]
    assert ada.show(early, "receipt")["timeline"][: len(timeline)] == timeline
    assert late["id"] in wait_for_sandbox(admin, late["sandbox_id"], "quarantined")["set_aside"]
    assert "restored" in admin.json("GET", "/api/v1/admin/health")["pause"]["detail"]
    assert ada.act(early, "credentials")["AccessKeyId"]

    admin.json("POST", "/api/v1/admin/wipes", {"paused": False})
    assert ada.lease()["sandbox_id"] not in (early["sandbox_id"], late["sandbox_id"])
    until("the pool is quiet", 60, lambda: all(one["state"] in ("leased", "quarantined") for one in sandboxes(admin)))

    # Nobody can extend a lease that the database has lost, so it ends when its tag says.
    until("it is parked", 60, lambda: place(server.organization, late["sandbox_id"]) == "parked")
    assert len(queues(server.account(late))) == 1
