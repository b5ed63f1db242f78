"""Real processes on one PostgreSQL: killed, paused past their claims, and with the database crashing under them."""

import contextlib
import signal
import subprocess
import time

import pytest
import requests

from harness.postgres import new_database, own_postgres
from harness.process import SANDLOT, until
from harness.sandboxes import SMALL_POOL, budget, place, sandboxes, strict_organization
from harness.server import Api

pytestmark = pytest.mark.one_database

# Claims keep their default length, as the time to take over is what is judged.
CONFIG = '[aws]\nmax_accounts = 2\nmax_per_team = 2\nsettle = "1s"'


def queues(account):
    return [url.rsplit("/", 1)[1] for url in account("sqs").list_queues().get("QueueUrls", [])]


@pytest.fixture
def cluster(serve, aws):
    with own_postgres() as postgres:
        shared = {"organization": strict_organization(aws), "database": new_database(postgres.url), "start": False}
        replicas = [serve('public_url = "https://sandlot.example.com"' + SMALL_POOL, **shared) for _ in range(3)]
        for replica in replicas:
            replica.configure(CONFIG)
        yield postgres, replicas
        for replica in replicas:
            replica.kill()


def test_a_paused_replica_wakes_to_a_new_tenant_and_harms_nothing(cluster):
    _, (sleeper, *others) = cluster
    for replica in (sleeper, *others):
        replica.configure("aws.max_accounts = 1\naws.max_per_team = 1")
    sleeper.start()
    ada = sleeper.api()
    first = ada.lease()
    account = sleeper.account(first)
    account("sqs").create_queue(QueueName="work")

    # It is paused between listing the queue and deleting it. The next tenant will use the same name.
    listed = account.fault("sqs:ListQueues", hold=5, after=0, times=1)
    ada.act(first, "end")
    until("the wipe has listed the queue", 120, lambda: listed.fired)
    sleeper.process.send_signal(signal.SIGSTOP)
    paused = time.time()
    for replica in others:
        replica.start()
    ada = Api(others[0], ada.token)
    second = ada.wait(ada.ask(), "active", seconds=400)
    assert second["sandbox_id"] == first["sandbox_id"] and ada.show(first)["state"] == "ended"
    resumed = min(call.time for call in sleeper.organization.calls("organizations:ListTagsForResource", paused + 6))
    assert resumed - paused < 30

    account("sqs").create_queue(QueueName="work")
    woken = time.time()
    sleeper.process.send_signal(signal.SIGCONT)
    until("it sees that its claim is gone", 60, lambda: "the claim ran out" in sleeper.log)
    assert Api(sleeper, ada.token).act(second, "credentials")["AccessKeyId"]
    assert not account.calls("*:Delete*", woken) and not sleeper.organization.calls("organizations:MoveAccount", woken)
    assert queues(account) == ["work"] and place(sleeper.organization, account.id) == "template-quick"


def test_kills_and_a_database_crash_lend_nothing_twice_and_orphan_nothing(cluster):
    postgres, replicas = cluster
    for replica in replicas:
        replica.start()
    organization, token = replicas[0].organization, replicas[0].token("ada@example.com")
    admin_token = replicas[0].token("root@example.com", "--admin")
    leases = [Api(replica, token).ask(duration="10s") for replica in replicas]
    ada, survivor = Api(replicas[2], token), replicas[2]

    def kill_two():
        for replica in replicas[:2]:
            replica.restart()

    def crash_the_database():
        postgres.crash()
        refusal = ada.post("/api/v1/leases", json={"template": "quick"})
        assert refusal.status_code == 503 and "database is unavailable" in refusal.text
        postgres.start()

    def progress():
        with contextlib.suppress(requests.RequestException, AssertionError):
            return ada.json("GET", "/api/v1/leases")["items"]

    mishaps = {"active": kill_two, "cleaning": crash_the_database, "ended": kill_two}
    with subprocess.Popen(
        [SANDLOT, "reap", "--once"], cwd=survivor.folder, env=survivor.env, stderr=subprocess.DEVNULL
    ):
        deadline = time.monotonic() + 500
        while [lease["state"] for lease in seen] != ["ended"] * 3 if (seen := progress()) else True:
            assert time.monotonic() < deadline, seen
            held = [lease["sandbox_id"] for lease in seen or [] if lease["sandbox_id"] and not lease["ended_at"]]
            assert len(held) == len(set(held))
            for state in {lease["state"] for lease in seen or []} & set(mishaps):
                mishaps.pop(state)()
            time.sleep(0.3)

    assert set(mishaps) <= {"ended"} and {lease["id"] for lease in seen} == {lease["id"] for lease in leases}
    known = {sandbox["id"] for sandbox in sandboxes(Api(survivor, admin_token))}
    members = set(organization("organizations").get_paginator("list_accounts").paginate().search("Accounts[].Id"))
    assert members - {organization.management.id} == known and len(known) == 2
    assert not any(budget(organization, lease) for lease in leases)
