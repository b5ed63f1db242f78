"""What is GCP's own in a lease, checked with Google's Python client."""

import json
import sqlite3
import time
from datetime import datetime

import pytest

from clouds.gcp.world import CREATED, HOME, ORGANIZATION, PRODUCTION
from harness.gcp import ZONE, gcp_cloud, listed, refusal_of
from harness.process import until
from harness.sandboxes import audited, sandboxes, wait_for_sandbox

pytestmark = pytest.mark.one_database

LIMITS = 'cloud = "gcp"\nmax_budget = 100\nmax_duration = "8h"'
QUICK = f"""
[reconciler]
round = "1s"
claim = "3s"

[templates.quick]
{LIMITS}
grace = "0s"
"""
MORE = f"""
[gcp]
pool_size = 0
max_projects = 30
max_per_team = 30

[teams.payments]
members = ["ada@example.com", "cy@example.com", "nobody@example.com", "contractor@elsewhere.example"]

[teams.everyone]
members = {json.dumps([f"person{number}@example.com" for number in range(100)])}

[templates.agent]
{LIMITS}
tier = "agent"
regions = ["us-central1"]
services = ["compute", "storage"]
policy_files = ["os-login.json"]
"""


@pytest.fixture(scope="module")
def gcp():
    with gcp_cloud() as cloud:
        yield cloud


@pytest.fixture(scope="module")
def server(gcp, module_serve):
    server = module_serve(gcp.toml + QUICK, aws=False, env=gcp.env, start=False)
    server.configure(MORE)
    policy = {"name": "compute.requireOsLogin", "spec": {"rules": [{"enforce": True}]}}
    (server.folder / "os-login.json").write_text(json.dumps(policy))
    server.start()
    return server


@pytest.fixture(scope="module")
def ada(server):
    return server.api()


@pytest.fixture(scope="module")
def admin(server):
    return server.api("root@example.com", admin=True)


@pytest.fixture(scope="module")
def lease(ada, gcp):
    """One lease for the tests that leave it as they found it."""
    lease = ada.lease()
    gcp.fill(lease["sandbox_id"])
    return lease


@pytest.fixture
def own(serve):
    """An organization and a server, not yet started, for one test."""
    with gcp_cloud() as gcp:
        server = serve(gcp.toml + QUICK, aws=False, env=gcp.env, start=False)
        server.configure("gcp.pool_size = 0")
        yield gcp, server
        server.kill()


def token(api, lease, action="credentials"):
    return api.act(lease, action)["access_token"]


def reads(gcp, lease, token):
    return not refusal_of(gcp("storage", token).objects().list(bucket=f"{lease['sandbox_id']}-data"))


def change_policy(gcp, project, token, change):
    policy = gcp.iam_policy(project, token)
    change(policy["bindings"])
    projects = gcp("cloudresourcemanager", token).projects()
    return refusal_of(projects.setIamPolicy(resource=f"projects/{project}", body={"policy": policy}))


def grant(gcp, project, token, role, member):
    return change_policy(gcp, project, token, lambda bindings: bindings.append({"role": role, "members": [member]}))


def new_account(gcp, project, token, name):
    accounts = gcp("iam", token).projects().serviceAccounts()
    return accounts.create(name=f"projects/{project}", body={"accountId": name}).execute()


def share_bucket(gcp, project, token, member):
    policy = {"bindings": [{"role": "roles/storage.admin", "members": [member]}]}
    return refusal_of(gcp("storage", token).buckets().setIamPolicy(bucket=f"{project}-data", body=policy))


def move(gcp, project, folder):
    gcp("cloudresourcemanager").projects().move(
        name=f"projects/{project}", body={"destinationParent": folder}
    ).execute()
    until("the project has moved", 30, lambda: get(gcp, project)["parent"] == folder)


def get(gcp, project):
    return gcp("cloudresourcemanager").projects().get(name=f"projects/{project}").execute()


def budgets_of(gcp, project):
    name = get(gcp, project)["name"]
    return [budget for budget in gcp.budgets() if budget["budgetFilter"]["projects"] == [name]]


def test_people_get_the_console_and_programs_a_token(gcp, server, ada, lease):
    project, credentials = lease["sandbox_id"], ada.act(lease, "credentials")
    assert reads(gcp, lease, credentials["access_token"]) and reads(gcp, lease, gcp.sign_in("cy@example.com"))
    assert not reads(gcp, lease, gcp.sign_in("bo@example.com"))
    assert datetime.fromisoformat(credentials["expires_at"]) <= datetime.fromisoformat(lease["expires_at"])
    assert credentials["environment"]["CLOUDSDK_CORE_PROJECT"] == project
    assert credentials["access_token"] not in server.log
    assert ada.act(lease, "console")["url"].endswith(f"?project={project}")
    assert f"gcloud config set project {project}" in [
        snippet["text"] for snippet in ada.show(lease, "detail")["snippets"]
    ]
    assert get(gcp, project)["labels"]["sandlot-lease"] == lease["id"]

    for stranger in ("nobody@example.com", "contractor@elsewhere.example"):
        api = server.api(stranger)
        assert "take credentials instead" in api.post(f"/api/v1/leases/{lease['id']}/console", json={}).text
        assert reads(gcp, lease, token(api, lease))

    found = until("there is an inventory", 30, lambda: ada.show(lease, "inventory")["inventory"])["resources"]
    assert {resource["type"] for resource in found} == {"Bucket", "Instance", "ServiceAccount"}


def test_a_tenant_gives_ordinary_roles_and_cannot_loosen_the_lease(gcp, lease):
    project, ada = lease["sandbox_id"], gcp.sign_in("ada@example.com")
    app = "serviceAccount:" + new_account(gcp, project, ada, "the-app")["email"]
    for role in ("roles/storage.objectUser", "roles/artifactregistry.reader", "roles/pubsub.publisher"):
        assert grant(gcp, project, ada, role, app) == ""
    for role in ("roles/owner", "roles/storage.admin", "roles/resourcemanager.projectIamAdmin"):
        assert grant(gcp, project, ada, role, app).startswith("403")
    assert "rolesforpeople" in grant(gcp, project, ada, "roles/storage.objectUser", "user:ada@example.com")
    assert change_policy(gcp, project, ada, lambda bindings: [b.pop("condition", None) for b in bindings])[:3] == "403"
    assert "allowedPolicyMembers" in share_bucket(gcp, project, ada, "allUsers")

    # The folder's deny policy holds even for somebody whom an admin made an owner.
    grant(gcp, project, None, "roles/owner", "user:dee@example.com")
    name, owner = f"projects/{project}", gcp.sign_in("dee@example.com")
    projects = gcp("cloudresourcemanager", owner).projects()
    assert refusal_of(projects.get(name=name)) == ""
    for request in (
        projects.move(name=name, body={"destinationParent": PRODUCTION}),
        projects.patch(name=name, updateMask="labels", body={}),
        projects.delete(name=name),
        gcp("cloudbilling", owner).projects().updateBillingInfo(name=name, body={"billingAccountName": ""}),
    ):
        assert f"denied on resource '{get(gcp, project)['name']}'" in refusal_of(request)


def test_a_team_too_large_for_one_policy_is_let_in_as_it_comes(gcp, server, admin):
    owner, late = server.api("person99@example.com"), server.api("person98@example.com")
    lease = owner.lease(team="everyone")
    gcp.fill(lease["sandbox_id"], gcp.sign_in("person99@example.com"))
    person = gcp.sign_in("person98@example.com")
    assert not reads(gcp, lease, person)
    late.act(lease, "console")
    admin.json("POST", "/api/v1/admin/check")
    until("the visitor is let in", 30, lambda: reads(gcp, lease, person))
    owner.act(lease, "end")


def test_an_agent_is_held_to_its_template_and_told_why(gcp, ada):
    lease = ada.lease(template="agent")
    project, agent = lease["sandbox_id"], token(ada, lease)
    gcp.fill(project, agent)
    public, accounts = [{"accessConfigs": [{}]}], gcp("iam", agent).projects().serviceAccounts()
    refusals = {
        "regions": refusal_of(gcp.launch(project, "far", "e2-micro", agent, zone="europe-west1-b")),
        "machine-types": refusal_of(gcp.launch(project, "big", "a2-highgpu-8g", agent)),
        "external-addresses": refusal_of(gcp.launch(project, "open", "e2-micro", agent, networkInterfaces=public)),
        "services": refusal_of(gcp("sqladmin", agent).instances().list(project=project)),
        "identities": refusal_of(accounts.create(name=f"projects/{project}", body={"accountId": "another"})),
        "sharing": share_bucket(gcp, project, agent, "user:bo@example.com"),
    }
    for rule, refusal in refusals.items():
        explanation = ada.json("POST", "/api/v1/templates/agent/explain", {"question": refusal})
        assert explanation["rules"][0]["name"] == rule, refusal

    shown = ada.json("GET", "/api/v1/templates/agent/guardrails")
    in_force = listed(gcp("orgpolicy").folders().policies(), "policies", parent=gcp.folders()["agent"])
    documents = {document["name"] for document in shown["documents"] if document["kind"] == "Organization policy"}
    assert documents == {policy["name"].split("/")[-1] for policy in in_force} >= {"compute.requireOsLogin"}


def test_drift_is_repaired_and_audited(gcp, admin, lease):
    project, folder, policies = lease["sandbox_id"], gcp.folders()["quick"], gcp("orgpolicy").folders().policies()
    name, before = get(gcp, project)["name"], gcp.iam_policy(project)["bindings"]
    assert audited(admin, "drift_repaired") == []
    loose, locations = {"rules": [{"allowAll": True}]}, f"{folder}/policies/gcp.resourceLocations"
    theirs = {"name": f"{folder}/policies/compute.requireOsLogin", "spec": {"rules": [{"enforce": True}]}}
    denials = f"policies/cloudresourcemanager.googleapis.com%2F{folder.replace('/', '%2F')}/denypolicies"
    constraints = gcp("orgpolicy").organizations().customConstraints()
    constraint = listed(constraints, "customConstraints", parent=ORGANIZATION)[0]
    (topic,) = gcp.world.tables["topics"]
    override = {"name": f"{name}/policies/gcp.resourceLocations", "spec": loose}
    for request in (
        policies.create(parent=folder, body=theirs),
        policies.patch(name=locations, body={"name": locations, "spec": loose}),
        policies.delete(name=f"{folder}/policies/storage.publicAccessPrevention"),
        constraints.patch(name=constraint["name"], body=constraint | {"condition": "'.*'"}),
        gcp("iam", version="v2").policies().delete(name=f"{denials}/sandlot-guardrails"),
        gcp("orgpolicy").projects().policies().create(parent=name, body=override),
        gcp("billingbudgets").billingAccounts().budgets().delete(name=budgets_of(gcp, project)[0]["name"]),
        gcp("cloudbilling").projects().updateBillingInfo(name=name, body={"billingAccountName": ""}),
        gcp("pubsub").projects().topics().setIamPolicy(resource=topic, body={"policy": {"bindings": []}}),
    ):
        request.execute()
    forever = {"expression": "request.time < timestamp('2099-01-01T00:00:00Z')"}
    change_policy(gcp, project, None, lambda bindings: [b.get("condition", {}).update(forever) for b in bindings[:9]])
    move(gcp, project, gcp.folders()["agent"])

    admin.json("POST", "/api/v1/admin/check")
    until("ten repairs are audited", 60, lambda: len(audited(admin, "drift_repaired")) == 10)
    assert "locations" in refusal_of(gcp.launch(project, "far", "e2-micro", zone="asia-east1-a")).lower()
    assert get(gcp, project)["parent"] == folder and len(budgets_of(gcp, project)) == 1
    assert sorted(map(str, gcp.iam_policy(project)["bindings"])) == sorted(map(str, before))
    assert theirs["name"] in [policy["name"] for policy in listed(policies, "policies", parent=folder)]


def test_bills_repeat_come_out_of_order_and_ignore_credits(gcp, ada, admin, lease):
    def billed(*amounts):
        for amount in amounts:
            gcp.bill(lease["sandbox_id"], amount, credits=amount)
        admin.json("POST", "/api/v1/admin/check")
        queues = [messages for kind, messages in gcp.world.tables.items() if kind.startswith("messages")]
        until("all messages are acknowledged", 60, lambda: queues and not any(queues))

    billed(3, 12.5, 7)
    until("the highest counts", 30, lambda: ada.show(lease, "detail")["spend"]["billed"] == 12.5)
    billed(0, 9)
    assert ada.show(lease, "detail")["spend"]["billed"] == 12.5


def test_machines_are_priced_from_the_catalog_and_a_runaway_is_frozen(gcp, ada):
    lease = ada.lease(budget=100)
    project = lease["sandbox_id"]
    gcp.launch(project, "small", "e2-medium").execute()
    gcp.launch(project, "spot", "n1-standard-8", scheduling={"provisioningModel": "SPOT"}).execute()
    gpus = [{"acceleratorType": f"zones/{ZONE}/acceleratorTypes/nvidia-tesla-t4", "acceleratorCount": 2}]
    gcp.launch(project, "attached", "n1-standard-8", guestAccelerators=gpus).execute()
    gcp.launch(project, "built-in", "a2-highgpu-8g").execute()
    gcp.launch(project, "unpriced", "c4-standard-16").execute()

    def running():
        return {item["resource"]["id"]: item for item in ada.show(lease, "detail")["spend"]["running"]}

    priced = until("all are metered", 30, lambda: len(found := running()) == 5 and found)
    hourly = {name: round(item["hourly"], 3) for name, item in priced.items()}
    assert hourly == {"small": 0.034, "spot": 0.08, "attached": 1.08, "built-in": 29.387, "unpriced": 1.22}
    assert [name for name, item in priced.items() if item["guessed"]] == ["unpriced"]
    assert len([call for call in gcp.calls("cloudbilling:services.skus.list") if not call.params.get("pageToken")]) == 1

    with gcp.fault("compute:*", error="PERMISSION_DENIED") as outage:
        until("two rounds have failed", 30, lambda: outage.fired > 2)
        assert running().keys() == priced.keys()
    ada.act(lease, "end")

    runaway = ada.lease(budget=0.03)
    with gcp.fault("pubsub:*", "billingbudgets:*", error="UNAVAILABLE"):
        gcp.fill(runaway["sandbox_id"], gpus=True)
        ada.wait(runaway, "frozen")
        until("it is stopped", 30, lambda: gcp.machines(runaway["sandbox_id"])["worker"]["status"] == "TERMINATED")
    ada.act(runaway, "end")


def test_a_freeze_keeps_the_data_and_a_thaw_restores_what_ran(gcp, ada, admin):
    lease = ada.lease()
    project, person = lease["sandbox_id"], gcp.sign_in("cy@example.com")
    compute, where = gcp("compute"), {"project": project, "zone": ZONE}
    clusters, location = gcp("container").projects().locations().clusters(), f"projects/{project}/locations/{ZONE}"
    scaling = {"enabled": True, "minNodeCount": 1, "maxNodeCount": 5}
    pool = {"name": "pool", "initialNodeCount": 2, "autoscaling": scaling}
    scaler = {"name": "web", "target": "instanceGroupManagers/web", "autoscalingPolicy": {"mode": "ONLY_SCALE_OUT"}}
    disguise = {"items": [{"key": "created-by", "value": "instanceGroupManagers/gke-k8s-pool-grp"}]}
    databases, region = gcp("sqladmin").instances(), {"region": "us-central1"}
    gcp.fill(project)
    for request in (
        gcp.launch(project, "scratch", "n1-standard-8", disks=[{"type": "SCRATCH"}], metadata=disguise),
        gcp.launch(project, "idle", "e2-micro"),
        compute.instances().stop(instance="idle", **where),
        compute.instanceGroupManagers().insert(
            body={"name": "web", "baseInstanceName": "web", "targetSize": 2}, **where
        ),
        compute.autoscalers().insert(body=scaler, **where),
        clusters.create(parent=location, body={"cluster": {"name": "k8s", "nodePools": [pool]}}),
        clusters.create(parent=location, body={"cluster": {"name": "auto", "autopilot": {"enabled": True}}}),
        databases.insert(project=project, body={"name": "main"} | region),
        databases.insert(project=project, body={"name": "copy", "masterInstanceName": "main"} | region),
    ):
        request.execute()
    accounts = gcp("iam").projects().serviceAccounts()
    app, old = new_account(gcp, project, person, "the-app"), new_account(gcp, project, person, "retired")
    accounts.disable(name=old["name"], body={}).execute()
    assert share_bucket(gcp, project, person, "user:bo@example.com") == ""
    friend = gcp.sign_in("bo@example.com")

    def state():
        machines = gcp.machines(project)
        (k8s, _), (scalers,) = clusters.list(parent=location).execute()["clusters"], scaler_modes()
        return {
            "running": sorted(name.split("-")[0] for name, vm in machines.items() if vm["status"] == "RUNNING"),
            "disks": sorted(vm["id"] for name, vm in machines.items() if not name.startswith("gke")),
            "scaling": (scalers, k8s["nodePools"][0]["autoscaling"]),
            "database": listed(databases, "items", project=project)[0]["settings"]["activationPolicy"],
            "accounts": [accounts.get(name=one["name"]).execute().get("disabled", False) for one in (app, old)],
            "readers": [reads(gcp, lease, person), reads(gcp, lease, friend)],
        }

    def scaler_modes():
        zones = listed(compute.autoscalers(), "items", "aggregatedList", project=project)
        return [found["autoscalingPolicy"]["mode"] for zone in zones for found in zone.get("autoscalers", [])]

    before = state()
    assert before["running"] == ["gke", "gke", "scratch", "web", "web", "worker"] and all(before["readers"])
    stopped = {
        "running": [],
        "scaling": ("OFF", {}),
        "database": "NEVER",
        "accounts": [True] * 2,
        "readers": [False] * 2,
    }
    with gcp.configured(operation_seconds=0.5, page_size=3):
        admin.act(lease, "freeze", reason="a test")
        until("all is stopped", 60, lambda: state() == before | stopped, every=0.5)
        runs_on = until(
            "what runs on is listed", 30, lambda: len(found := ada.show(lease)["unstoppable"]) > 2 and found
        )
        assert sorted(finding["resource"]["id"] for finding in runs_on) == ["auto", "copy", "k8s"]

        compute.instances().start(instance="worker", **where).execute()
        until("it is stopped again", 30, lambda: gcp.machines(project)["worker"]["status"] != "RUNNING")
        admin.act(lease, "thaw")
        ada.wait(lease, "active")
    assert state() == before
    ada.act(lease, "end")


def test_teardown_clears_blockers_in_order_and_an_admin_can_restore(gcp, ada, admin):
    lease = ada.lease()
    project, person = lease["sandbox_id"], gcp.sign_in("ada@example.com")
    gcp.fill(project)
    share_bucket(gcp, project, person, "user:ada@example.com")
    lien = {"parent": f"projects/{project}", "origin": "storage.googleapis.com", "reason": "A locked retention policy"}
    host, attached = gcp("compute").projects(), {"xpnResource": {"type": "PROJECT", "id": "another"}}
    endpoint = {"serviceName": f"api.endpoints.{project}.cloud.goog", "producerProjectId": project}
    for request in (
        gcp("cloudresourcemanager").liens().create(body=lien),
        host.enableXpnHost(project=project),
        host.enableXpnResource(project=project, body=attached),
        gcp("servicemanagement").services().create(body=endpoint),
    ):
        request.execute()

    began = time.time()
    with gcp.fault("cloudresourcemanager:liens.delete", error="PERMISSION_DENIED", message="No lienModifier"):
        ada.act(lease, "end")
        assert "No lienModifier" in ada.wait(lease, "stuck")["status"]
    billing = gcp("cloudbilling").projects().getBillingInfo(name=f"projects/{project}").execute()
    assert "billingEnabled" not in billing, "a project that cannot be deleted costs nothing"
    with gcp.fault("cloudresourcemanager:projects.get", error="PERMISSION_DENIED"):
        admin.act(lease, "retry")
        until("a 403 is not taken for deletion", 30, lambda: "missing and a forbidden" in ada.show(lease)["status"])
    assert budgets_of(gcp, project)
    admin.act(lease, "retry")
    ada.wait(lease, "ended")

    order = ["projects.setIamPolicy", "searchAllResources", "projects.updateBillingInfo", "liens.delete"]
    order += ["projects.disableXpnHost", "services.delete", "billingAccounts.budgets.delete"]
    steps = [call.name.split(":")[1] for call in gcp.calls(since=began)]
    assert [step for step in dict.fromkeys(steps) if step in order] == order
    wipe = ada.show(lease, "receipt")["wipe"]
    assert {"Bucket", "Instance", "Lien", "ManagedService", "Project"} <= {found["type"] for found in wipe["removed"]}
    assert get(gcp, project)["state"] == "DELETE_REQUESTED" and not budgets_of(gcp, project)

    restored = admin.json("POST", f"/api/v1/admin/sandboxes/{project}", {"action": "restore"})
    assert "may be lost" in restored["detail"]
    wait_for_sandbox(admin, project, "quarantined")
    until("the hold is on the project", 30, lambda: "sandlot-hold" in get(gcp, project)["labels"])
    assert reads(gcp, lease, None) and not reads(gcp, lease, person)


def test_a_project_that_is_not_provably_ours_is_left_alone(gcp, ada, admin):
    lease = ada.lease()
    project, folder, keys = lease["sandbox_id"], gcp.folders()["quick"], token(ada, lease)
    gcp.fill(project)
    labels = get(gcp, project)["labels"]

    def relabel(changes):
        projects = gcp("cloudresourcemanager").projects()
        projects.patch(name=f"projects/{project}", updateMask="labels", body={"labels": labels | changes}).execute()
        until("the labels have changed", 30, lambda: get(gcp, project)["labels"] == labels | changes)

    move(gcp, project, PRODUCTION)
    admin.json("POST", "/api/v1/admin/check")
    until("the tenant is out of a project with no guardrails", 30, lambda: not reads(gcp, lease, keys))
    ada.act(lease, "end")
    ada.wait(lease, "stuck")
    for place, changes, words in (
        (gcp.folders()["agent"], {}, "not in its template's folder"),
        (folder, {"sandlot-installation": "another"}, "lacks the labels"),
        (folder, {"sandlot-lease": "another"}, "labelled for lease another"),
        (folder, {"sandlot-hold": "true"}, "has the label sandlot-hold"),
    ):
        relabel(changes)
        move(gcp, project, place)
        admin.act(lease, "retry")
        until(f"the wipe is stuck on: {words}", 60, lambda words=words: words in ada.show(lease)["status"])
        assert get(gcp, project)["state"] == "ACTIVE"
    relabel({})
    admin.act(lease, "retry")
    ada.wait(lease, "ended")


def test_a_project_that_somebody_deleted_still_loses_its_budget(gcp, ada):
    lease = ada.lease()
    gcp("cloudresourcemanager").projects().delete(name=f"projects/{lease['sandbox_id']}").execute()
    until("it is deleted", 30, lambda: get(gcp, lease["sandbox_id"])["state"] == "DELETE_REQUESTED")
    ada.act(lease, "end")
    ada.wait(lease, "ended")
    assert not budgets_of(gcp, lease["sandbox_id"])


def test_a_leaver_loses_tokens_roles_and_bucket_grants(gcp, server, ada, lease):
    person, leaving = gcp.sign_in("cy@example.com"), token(server.api("cy@example.com"), lease)
    assert share_bucket(gcp, lease["sandbox_id"], person, "user:cy@example.com") == ""
    server.configure('teams.payments.members = ["ada@example.com"]')
    server.restart()
    until("the leaver is out", 60, lambda: not reads(gcp, lease, leaving) and not reads(gcp, lease, person))
    assert reads(gcp, lease, token(ada, lease)) and reads(gcp, lease, gcp.sign_in("ada@example.com"))


def test_policies_come_before_projects_and_the_clock_starts_once_the_grant_works(own):
    gcp, server = own
    gcp.configure(iam_seconds=2)
    server.configure('gcp.policy_delay = "2s"')
    server.start()
    ada = server.api()
    lease = ada.lease()
    gcp.fill(lease["sandbox_id"], token(ada, lease))
    (creation,) = gcp.calls("cloudresourcemanager:projects.create")
    assert creation.at > gcp.calls("orgpolicy:folders.policies.create")[-1].at + 2
    granted = gcp.calls("cloudresourcemanager:projects.setIamPolicy")[0].at
    assert gcp.calls("billingbudgets:*.create")[0].at < granted
    assert datetime.fromisoformat(lease["started_at"]).timestamp() > granted + 2

    # A template that changes or leaves keeps its leases guarded, and leaves no constraint behind.
    constraints = gcp("orgpolicy").organizations().customConstraints()
    for types in ('["e2-*"]', '["n1-*"]'):
        server.configure(f"templates.quick.instance_types = {types}")
        server.restart()
        family = json.loads(types)[0][:2]
        until(f"{family} is the rule", 30, lambda f=family: f"({f}-" in str(gcp.world.tables["constraints"]))
    until("the old one is gone", 30, lambda: len(listed(constraints, "customConstraints", parent=ORGANIZATION)) == 2)
    server.config["templates"]["other"] = server.config["templates"].pop("quick")
    server.kill()
    locations = f"{gcp.folders()['quick']}/policies/gcp.resourceLocations"
    gcp("orgpolicy").folders().policies().delete(name=locations).execute()
    server.configure("")
    server.start()
    until("the policy is back", 30, lambda: locations in gcp.world.tables["policies"])
    ada.act(lease, "end")
    ada.wait(lease, "ended")


@pytest.mark.parametrize(
    ("quota", "words", "call"),
    [("project_quota", "30 days", "*:projects.create"), ("billing_quota", "billing account", "*.updateBillingInfo")],
)
def test_a_quota_gives_a_plain_message_and_a_waiting_lease(own, quota, words, call):
    gcp, server = own
    gcp.configure(**{quota: 0})
    server.start()
    ada, admin = server.api(), server.api("root@example.com", admin=True)
    lease = ada.ask()
    until("the lease says why it waits", 60, lambda: "will not provide another project" in ada.show(lease)["status"])
    assert words in audited(admin, "cloud_trouble")[0]
    said = time.time()
    until("the reconciler has had time to try again", 30, lambda: time.time() > said + 3)
    assert ada.show(lease)["state"] == "queued" and len(gcp.calls(call)) == 1

    gcp.configure(**{quota: 1})
    (blocked,) = sandboxes(admin)
    admin.json("POST", f"/api/v1/admin/sandboxes/{blocked['key']}", {"action": "retry"})
    assert [ada.wait(lease, "active")["sandbox_id"]] == list(gcp.projects())


def test_creation_survives_a_spent_id_a_lost_reply_and_late_roles(own):
    gcp, server = own
    gcp.configure(operation_seconds=1.2)
    gcp.fault("*:projects.create", times=1, error="INTERNAL", in_operation=True)
    gcp.fault("*:projects.create", times=1, error="ALREADY_EXISTS")
    gcp.fault("*:projects.create", times=1, lose_reply=True)
    gcp.fault("*.getBillingInfo", times=1, error="PERMISSION_DENIED", message="The caller does not have permission")
    server.start()
    lease = server.api().lease()
    ids = [call.body["projectId"] for call in gcp.calls("*:projects.create")]
    assert ids[0] == ids[1] != ids[2] and set(ids[2:]) == {lease["sandbox_id"]} == set(gcp.projects())
    assert audited(server.api("root@example.com", admin=True), "cloud_trouble") == []


def test_a_project_lent_since_a_backup_is_neither_lent_nor_deleted(own):
    gcp, server = own
    server.configure("gcp.pool_size = 1")
    server.start()
    ada, admin = server.api(), server.api("root@example.com", admin=True)
    ada.wait_for_pool()
    with sqlite3.connect(server.folder / "sandlot.db") as live, sqlite3.connect(":memory:") as backup:
        live.backup(backup)
        lost = ada.lease()
        gcp.fill(lost["sandbox_id"])
        keys = token(ada, lost)
        ada.wait_for_pool()
        server.kill()
        backup.backup(live)
    server.start()
    assert ada.lease()["sandbox_id"] != lost["sandbox_id"]
    admin.json("POST", "/api/v1/admin/check")
    until("every project is known", 60, lambda: {known["id"] for known in sandboxes(admin)} >= set(gcp.projects()))
    wait_for_sandbox(admin, lost["sandbox_id"], "quarantined")
    admin.json("POST", f"/api/v1/admin/sandboxes/{lost['sandbox_id']}", {"action": "close"})
    wait_for_sandbox(admin, lost["sandbox_id"], "quarantined")
    assert reads(gcp, lost, keys)


def test_the_doctor_names_what_is_missing_and_changes_nothing(own):
    gcp, server = own

    def troubles():
        began, report = time.time(), server.run("doctor", "--json", check=False)
        assert not [call.name for call in gcp.calls(since=began) if call.changing]
        checks = [line["check"] for line in json.loads(report.stdout) if "GCP" in line["section"]]
        assert "credentials" in [check["subject"] for check in checks]
        return [check for check in checks if check["verdict"] != "pass" and "team" not in str(check)]

    assert troubles() == []
    server.configure("gcp.pool_size = 1")
    server.start()
    server.api().wait_for_pool()
    server.kill()
    assert troubles() == []

    gcp.world.held[ORGANIZATION].remove("iam.denypolicies.update")
    gcp.world.held[CREATED].remove("compute.instances.list")
    gcp.world.home_apis.remove("sqladmin.googleapis.com")
    gcp.world.tables["subscriptions"].clear()
    gcp.configure(currency="EUR")
    found = json.dumps(troubles())
    for words in (
        "roles/iam.denyAdmin",
        "compute.instances.list",
        "enable sqladmin",
        "subscription",
        "EUR",
        "listings",
    ):
        assert words in found
    server.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(server.folder / "missing.json")
    assert [check["subject"] for check in troubles()] == ["credentials"]


def test_mistakes_are_named_at_start(own):
    gcp, server = own
    good = server.config
    for mistake, words in (
        ('gcp.billing_account = "My Billing Account"', "gcp.billing_account: give an id like"),
        ('templates.quick.regions = ["us-east-1"]', 'templates.quick.regions: "us-east-1" is not a GCP region'),
        ('templates.quick.oidc_providers = ["gitlab.com"]', "templates.quick.oidc_providers: on GCP"),
        ('templates.quick.policy_files = ["missing.json"]', "missing.json"),
    ):
        server.config = good
        server.configure(mistake)
        assert words in server.run("serve", check=False).stderr
    assert gcp.calls() == []

    server.config = good
    server.configure("")
    gcp.configure(currency="EUR")
    server.start()
    admin = server.api("root@example.com", admin=True)
    until("admins are told", 30, lambda: "billed in EUR" in admin.get("/api/v1/admin/health").text)


def test_the_stand_in_refuses_what_google_refuses():
    with pytest.raises(AssertionError, match="has no field label"), gcp_cloud() as gcp:
        projects, body = gcp("cloudresourcemanager").projects(), {"projectId": HOME, "parent": PRODUCTION}
        for wrong in ({"projectId": "Short"}, {"projectId": "my-google-thing"}, {"labels": {"owner": "a@example.com"}}):
            assert refusal_of(projects.create(body=body | wrong)).startswith("400")
        assert refusal_of(projects.get(name=f"projects/{HOME}")).startswith("403")
        assert "done" not in projects.create(body=body).execute()
        until("it exists", 30, lambda: not refusal_of(projects.get(name=f"projects/{HOME}")))
        assert refusal_of(projects.create(body=body)).startswith("409")

        stale = gcp.iam_policy(HOME) | {"version": 3}
        expiry = {"title": "t", "expression": "request.time < timestamp('2099-01-01T00:00:00Z')"}
        basic = {"bindings": [{"role": "roles/editor", "members": ["user:ada@example.com"], "condition": expiry}]}
        assert "primitive" in refusal_of(
            projects.setIamPolicy(resource=f"projects/{HOME}", body={"policy": stale | basic})
        )
        assert grant(gcp, HOME, None, "roles/browser", "user:ada@example.com") == ""
        assert refusal_of(projects.setIamPolicy(resource=f"projects/{HOME}", body={"policy": stale})).startswith("409")
        refusal_of(projects.create(body=body | {"label": {}}))
