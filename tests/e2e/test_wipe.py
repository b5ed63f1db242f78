"""`sandlot nuke` on hard accounts and a hard cloud, and what it must refuse."""

from harness import messes
from harness.aws import MANAGED_TAG, REGIONS
from harness.cleaners import REAL_CLOUD, assert_emptied, nuke
from harness.messes import AWKWARD, ORDINARY


def test_awkward_resources_go(account):
    account.fill(AWKWARD, REGIONS[:2])
    assert_emptied(account, nuke(account, regions=REGIONS[:2], **REAL_CLOUD))


def test_everything_goes_with_one_call_in_five_failing(account):
    account.fill(ORDINARY + AWKWARD)
    outcome = nuke(account, failures=0.2, **REAL_CLOUD)
    assert_emptied(account, outcome)
    assert sum(call.error == "InternalError" for call in outcome.calls) > len(outcome.calls) / 10


def test_a_dry_run_only_reads(account):
    outcome = nuke(account.fill([messes.data_and_settings]), execute=False)
    assert [
        call.name for call in outcome.calls if not call.name.split(":")[1].startswith(("List", "Describe", "Get"))
    ] == []
    assert account.untouched()
    assert [probe.value for probe in account.doomed if probe.value not in outcome.output] == []


def test_only_a_managed_member_account_is_touched(organization, account):
    organization("organizations").tag_resource(
        ResourceId=organization.management.id, Tags=[{"Key": MANAGED_TAG, "Value": "true"}]
    )
    others = [organization.management, organization.new_account(managed=False)]
    for tag in ("sandlot:hold", "sandlot:lease"):
        others.append(organization.new_account())
        organization("organizations").tag_resource(ResourceId=others[-1].id, Tags=[{"Key": tag, "Value": "a1"}])
    for other in others:
        assert nuke(other.fill([messes.bucket]), services=["s3"]).status != 0

    assert_emptied(account, nuke(account.fill([messes.bucket]), services=["s3"]))
    assert all(other.untouched() for other in others)


def test_a_denied_listing_or_delete_is_named_and_never_passes_as_clean(account):
    account.fill([messes.parameter, messes.bucket, messes.queue])
    with account.fault("ssm:DescribeParameters", error="denied"):
        blind = nuke(account, limit=90)
    assert blind.status != 0 and "ssm" in blind.output
    [left] = account.left()

    with account.fault("ssm:DeleteParameter*", error="denied"):
        stuck = nuke(account, services=["ssm"], limit=90)
    assert stuck.status != 0 and left.split()[-1] in stuck.output
    assert_emptied(account, nuke(account, services=["ssm"]))


def test_slow_deletes_are_sent_once_and_hold_nothing_else_up(account):
    account.fill([messes.database, messes.database, messes.queue])
    account.fault("rds:DeleteDBInstance", takes=8)
    outcome = nuke(account, services=["rds", "sqs"])
    assert_emptied(account, outcome)
    deletes = [call for call in outcome.calls if ":Delete" in call.name]
    assert sorted(call.name for call in deletes) == ["rds:DeleteDBInstance"] * 2 + ["sqs:DeleteQueue"]
    assert deletes[-1].time < deletes[0].time + 8


def test_a_listing_that_still_shows_what_was_deleted_is_waited_out(account):
    account.fill([messes.queue])
    account.fault("sqs:ListQueues", stale=4)
    outcome = nuke(account, services=["sqs"])
    assert_emptied(account, outcome)
    listings = [call.time for call in outcome.calls if call.name == "sqs:ListQueues"]
    assert listings[-1] - listings[0] > 3.9


def test_what_a_listing_shows_late_is_caught_by_the_closing_scan(account):
    messes.parameter(account)
    late = account.fault("sqs:ListQueues", hide=messes.queue(account), times=1)
    assert_emptied(account, nuke(account, services=["sqs", "ssm"]))
    assert late.fired


def test_empty_pages_with_a_token_hide_nothing(organization, account):
    account.fill(ORDINARY)
    organization.fault("*:List*", "*:Describe*", "*:Get*", empty_pages=2)
    outcome = nuke(account)
    assert_emptied(account, outcome)
    assert {"ec2", "iam", "lambda", "logs"} <= {
        c.name.split(":")[0] for c in outcome.calls if "empty-page" in str(c.params)
    }


def test_a_token_that_repeats_makes_the_type_unknown(account):
    account.fault("sqs:ListQueues", reply={"NextToken": "again"})
    outcome = nuke(account, "--json", services=["sqs"], limit=90)
    assert outcome.status != 0 and [gap["type"] for gap in outcome.json()["unknown"]] == ["queue"]


def test_an_error_on_a_later_page_never_means_empty(account):
    account.fault("sqs:ListQueues", containing="page-2", error="OptInRequired")
    account.fault("sqs:ListQueues", reply={"NextToken": "page-2"})
    outcome = nuke(account, "--json", services=["sqs"], execute=False)
    assert outcome.status != 0 and ["OptInRequired" in gap["why"] for gap in outcome.json()["unknown"]] == [True]


def test_errors_inside_a_200_are_read(account):
    name = messes.bucket(account)
    account("s3").put_object(Bucket=name, Key="held", Body=b"x")
    refusal = {"Errors": [{"Key": "held", "Code": "AccessDenied", "Message": "protected by object lock"}]}
    with account.fault("s3:DeleteObjects", reply=refusal):
        outcome = nuke(account, "--json", services=["s3"], limit=200)
    [stuck] = outcome.json()["stuck"]
    assert outcome.status != 0 and name in str(stuck) and "protected by object lock" in stuck["why"]

    account.fault("s3:DeleteObjects", reply={"Errors": [{"Key": "held", "Code": "InternalError"}]}, times=2)
    assert_emptied(account, nuke(account, services=["s3"]))


def test_a_service_that_a_region_lacks_is_no_obstacle(account):
    account.configure(regions=["us-east-1", "us-west-1"])
    account.fill([messes.queue], ["us-west-1"])
    outcome = nuke(account, regions=["us-west-1"], services=["apprunner", "kendra", "sqs"], limit=90)
    assert_emptied(account, outcome)
    assert {call.error for call in outcome.calls if call.name.startswith("kendra:")} <= {"Disconnected"}
