"""One life of a lease, the same on both clouds: plainly, with a crash after every step, and with calls failing.

Only the two classes know a cloud. They look with the cloud's own clients, and never ask sandlot.
"""

import contextlib
import time
from datetime import datetime

import pytest

from harness import messes, sandboxes
from harness.aws import error_of
from harness.gcp import gcp_cloud, refusal_of
from harness.process import until

# Each crash waits for a claim to lapse, and AWS is scanned several times.
pytestmark = [pytest.mark.timeout(1200), pytest.mark.independent]

CONFIG = """
[reconciler]
claim = "2s"
round = "2s"

[templates.quick]
cloud = "{cloud}"
max_budget = 100
max_duration = "8h"
grace = "1h"
"""


class Aws:
    def __init__(self, serve, aws):
        self.cloud = self.organization = sandboxes.strict_organization(aws)
        config = sandboxes.SMALL_POOL + CONFIG.format(cloud="aws")
        self.server = serve(config, organization=self.organization, start=False)
        self.server.configure('aws.settle = "1h"')  # or the next tenant's roles are made while leftovers are looked for

    def fill(self, sandbox):
        self.account = self.organization.account(sandbox).fill(
            [messes.queue, lambda aws: messes.fleet(aws, "t3.micro", 1)]
        )

    def can_read(self, credentials):
        return self.allows(self.organization.cloud.client("sqs", credentials).list_queues)

    def can_write(self, credentials):
        return self.allows(self.organization.cloud.client("sqs", credentials).create_queue, QueueName="probe")

    def allows(self, action, **arguments):
        """The tenant's calls fail at random too, which says nothing about its access."""
        errors = (error_of(action, **arguments) for _ in range(30))
        return not next(error for error in errors if "Internal" not in error)

    def machines_run(self, _):
        running = [{"Name": "instance-state-name", "Values": ["pending", "running"]}]
        return bool(self.account("ec2").describe_instances(Filters=running)["Reservations"])

    def holds_data(self, _):
        return bool(self.account.left())

    def bill(self, sandbox, dollars):
        self.organization.account(sandbox).bill(dollars)

    def sandboxes(self):
        accounts = self.organization("organizations").get_paginator("list_accounts").paginate().search("Accounts[].Id")
        return set(accounts) - {self.organization.management.id}

    def budgets(self):
        found = self.organization("budgets").describe_budgets(AccountId=self.organization.management.id)
        return [float(budget["BudgetLimit"]["Amount"]) for budget in found.get("Budgets", [])]

    def grants(self, sandbox):
        roles = [role["RoleName"] for role in self.organization.account(sandbox)("iam").list_roles()["Roles"]]
        place = sandboxes.place(self.organization, sandbox)
        return [role for role in roles if role.startswith("sandlot-")] + [place] * (place != "parked")


class Gcp:
    def __init__(self, serve, gcp):
        self.cloud = self.gcp = gcp
        self.server = serve(gcp.toml + CONFIG.format(cloud="gcp"), aws=False, env=gcp.env, start=False)
        self.server.configure("gcp.pool_size = 0")

    def fill(self, sandbox):
        self.gcp.fill(sandbox)

    def can_read(self, credentials):
        storage = self.gcp("storage", credentials["access_token"])
        return not refusal_of(storage.objects().list(bucket=f"{credentials['project']}-data"))

    def can_write(self, credentials):
        buckets, bucket = self.gcp("storage", credentials["access_token"]).buckets(), {"location": "us-central1"}
        return not refusal_of(buckets.insert(project=credentials["project"], body=bucket | {"name": "probe"}))

    def machines_run(self, sandbox):
        return any(machine["status"] == "RUNNING" for machine in self.gcp.machines(sandbox).values())

    def holds_data(self, sandbox):
        return self.gcp.projects()[sandbox]["state"] != "DELETE_REQUESTED"

    def bill(self, sandbox, dollars):
        self.gcp.bill(sandbox, dollars)

    def sandboxes(self):
        return set(self.gcp.projects())

    def budgets(self):
        return [float(budget["amount"]["specifiedAmount"]["units"]) for budget in self.gcp.budgets()]

    def grants(self, sandbox):
        members = [member for binding in self.gcp.iam_policy(sandbox)["bindings"] for member in binding["members"]]
        billing = self.gcp("cloudbilling").projects().getBillingInfo(name=f"projects/{sandbox}").execute()
        tenants = [member for member in members if member.startswith("user:") or sandbox in member]
        return tenants + ["billing"] * ("billingAccountName" in billing)


@pytest.fixture(params=["aws", "gcp"])
def side(request, serve):
    with contextlib.ExitStack() as running:
        if request.param == "aws":
            made = Aws(serve, request.getfixturevalue("aws"))
        else:
            made = Gcp(serve, running.enter_context(gcp_cloud()))
        running.callback(made.server.kill)
        yield made


class Run:
    """Takes a lease through its life. With `crashing`, the server is killed in each stage at the first changing call
    of every kind, after the call took effect and before its reply."""

    def __init__(self, side, crashing=False):
        self.side, self.server, self.crashing = side, side.server, crashing
        self.trap, self.crashes = None, {}
        self.ada, self.admin = self.server.api(), self.server.api("root@example.com", admin=True)

    @contextlib.contextmanager
    def stage(self, name):
        self.name, self.sprung = name, 0
        with self.side.cloud.fault(
            "*", changing=True, distinct=True, hold=30, times=None if self.crashing else 0
        ) as trap:
            self.trap = trap
            yield
            self.until("the last crash is over", lambda: trap.fired == self.sprung)

    def until(self, what, holds):
        def probe():
            if (fired := self.trap.fired) > self.sprung:
                self.sprung, self.crashes[self.name] = fired, self.crashes.get(self.name, 0) + 1
                self.server.restart()
            return holds()

        return until(f"{self.name}: {what}", 480, probe, every=0.3)

    def reaches(self, lease, state):
        return self.until(f"the lease is {state}", lambda: (seen := self.ada.show(lease))["state"] == state and seen)

    def credentials(self, lease, action="credentials"):
        """A caller tries again when the cloud fails."""
        path = f"/api/v1/leases/{lease['id']}/{action}"
        return self.until(f"there are {action}", lambda: (reply := self.ada.post(path)).ok and reply.json())

    def live(self):
        side, ada = self.side, self.ada
        with self.stage("lending"):
            self.server.start()
            lease = self.reaches(ada.ask(budget=50), "active")
            sandbox, first = lease["sandbox_id"], self.credentials(lease)
            side.fill(sandbox)
            assert side.can_read(first) and side.can_write(first), "an active lease works at once"
            assert side.budgets() == [50]

        with self.stage("extending"):
            ada.act(lease, "extend", duration="1h", budget=60)
            self.until("the budget follows", lambda: side.budgets() == [60])

        with self.stage("freezing"):
            side.bill(sandbox, 61)
            self.admin.json("POST", "/api/v1/admin/check")
            self.reaches(lease, "frozen")
            self.until("the tenant is out", lambda: not side.can_read(first) and not side.can_write(first))
            self.until("machines are stopped", lambda: not side.machines_run(sandbox))
            assert ada.post(f"/api/v1/leases/{lease['id']}/credentials").status_code == 409
            reader = self.credentials(lease, "read-only-credentials")
            self.until("data can be read out", lambda: side.can_read(reader))
            assert not side.can_write(reader)

        with self.stage("thawing"):
            ada.act(lease, "extend", budget=100)
            self.reaches(lease, "active")
            second = self.credentials(lease)
            self.until("the tenant is back", lambda: side.can_write(second))
            self.until("machines run again", lambda: side.machines_run(sandbox))
            self.until("the budget follows", lambda: side.budgets() == [100])

        with self.stage("ending"):
            assert ada.act(lease, "end")["state"] == "grace"
            self.until("the tenant is out", lambda: not side.can_read(second) and not side.machines_run(sandbox))
            assert side.holds_data(sandbox)
            ada.act(lease, "end", skip_grace=True)
            self.reaches(lease, "ended")

        assert not any(side.can_read(credentials) for credentials in (first, second, reader))
        self.assert_nothing_is_left(sandbox)
        receipt = ada.show(lease, "receipt")
        assert receipt["complete"] and receipt["visitors"] == ["ada@example.com"]
        assert receipt["handover"]["policies"] and receipt["spend"]["total"] == 61
        assert "instance" in {resource["type"].lower() for resource in receipt["wipe"]["removed"]}

    def assert_nothing_is_left(self, sandbox):
        assert self.side.sandboxes() == {known["id"] for known in sandboxes.sandboxes(self.admin)} == {sandbox}
        assert not self.side.holds_data(sandbox)
        assert self.side.budgets() == []
        assert self.side.grants(sandbox) == []


def test_a_lease_from_request_to_receipt(side):
    run = Run(side)
    run.live()
    assert sandboxes.audited(run.admin, "drift_repaired") == []


@pytest.mark.one_database
def test_with_a_crash_after_every_step(side):
    run = Run(side, crashing=True)
    run.live()
    assert set(run.crashes) == {"lending", "extending", "freezing", "thawing", "ending"}


@pytest.mark.one_database
def test_with_one_call_in_five_failing(side):
    side.cloud.configure(failures=0.2)
    Run(side).live()


@pytest.mark.one_database
def test_access_ends_on_time_while_sandlot_is_down(side):
    run = Run(side)
    with run.stage("expiring"):
        side.server.start()
        lease = run.reaches(run.ada.ask(duration="15s"), "active")
        credentials = run.credentials(lease)
        side.fill(lease["sandbox_id"])
        assert side.can_read(credentials)
        side.server.kill()
        expiry = datetime.fromisoformat(lease["expires_at"]).timestamp()
        until("the lease's time is up", 30, lambda: time.time() > expiry + 1)
        assert not side.can_read(credentials)
        side.server.start()
        assert run.reaches(lease, "grace")["stop"]["reason"] == "expired"
        run.until("machines are stopped", lambda: not side.machines_run(lease["sandbox_id"]))
