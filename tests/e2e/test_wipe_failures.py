"""The ways in which other cleaners are known to fail, each provoked. docs/testing.md lists them by number."""

import json

import pytest

from harness import messes
from harness.aws import ADMIN_ROLE
from harness.cleaners import assert_emptied, nuke
from harness.messes import ALLOW, TRUST, policy

OTHER_ACCOUNT = "999988887777"


def sent(outcome, name):
    return [call for call in outcome.calls if call.name == name]


def services_in(findings):
    return {finding.get("resource", finding)["service"] for finding in findings}


def test_01_a_listing_that_fails_leaves_its_type_unknown(account):
    account.fill([messes.table])
    account.fault("ssm:DescribeParameters", error="denied")
    account.fault("sqs:ListQueues", error="throttled")
    account.fault("sns:ListTopics", disconnect=True)
    outcome = nuke(account, "--json", services=["dynamodb", "sns", "sqs", "ssm"])
    assert outcome.status != 0 and services_in(outcome.json()["unknown"]) == {"sns", "sqs", "ssm"}
    assert account.left() == []


def test_03_every_enabled_region_is_wiped(account):
    account.fill([messes.queue], ["ap-south-1", "eu-west-1"])
    assert_emptied(account, nuke(account, regions=None, services=["sqs"]))


def test_04_what_a_deny_all_policy_hides_is_reported_or_unlocked(organization, account):
    account.fill([messes.locked_bucket, messes.locked_queue])
    lock = policy({"Effect": "Deny", "Principal": "*", "Action": "kms:*", "Resource": "*"})
    key = account("kms").create_key(Policy=lock, BypassPolicyLockoutSafetyCheck=True)["KeyMetadata"]["KeyId"]
    outcome = nuke(account, "--json", services=["kms", "s3", "sqs"], limit=90)
    trouble = json.dumps(outcome.json()["stuck"] + outcome.json()["unknown"])
    assert outcome.status != 0 and all(id in trouble for id in (key, *(probe.value for probe in account.doomed)))

    organization.configure(root_access=True)
    assert_emptied(account, nuke(account, services=["s3", "sqs"]))


def test_05_a_log_group_that_comes_back_goes_again_after_its_writer(account):
    messes.function(account, messes.role(account)["Arn"])
    account.fault("lambda:DeleteFunction", delay=2)
    revive = [("logs:CreateLogGroup", {"logGroupName": messes.log_group(account)})]
    account.fault("logs:DeleteLogGroup", then=revive, times=1)
    outcome = nuke(account, services=["iam", "lambda", "logs"])
    assert_emptied(account, outcome)
    assert sent(outcome, "logs:DeleteLogGroup")[0].time > sent(outcome, "lambda:DeleteFunction")[0].time + 2


def test_06_logs_that_arrive_in_an_emptied_bucket_go_too(account):
    name = messes.bucket(account)
    account("s3").put_object(Bucket=name, Key="log/1", Body=b"x")
    arrivals = account.fault(
        "s3:DeleteObjects", then=[("s3:PutObject", {"Bucket": name, "Key": "log/2", "Body": "x"})], times=3
    )
    assert_emptied(account, nuke(account, services=["s3"]))
    assert arrivals.fired == 3


def test_07_versions_markers_and_uploads_do_not_keep_a_bucket(account):
    assert_emptied(account, nuke(account.fill([messes.versioned_bucket]), services=["s3"]))


def test_08_a_huge_bucket_is_emptied_page_by_page(account):
    messes.huge_bucket(account, 100_000)
    outcome = nuke(account, services=["s3"])
    assert_emptied(account, outcome)
    assert len(sent(outcome, "s3:DeleteObjects")) == 100
    assert sent(outcome, "s3:DeleteObjects")[0].time < sent(outcome, "s3:ListObjectVersions")[50].time
    assert outcome.peak_megabytes < 150


def test_09_what_a_service_owns_goes_with_its_owner(account):
    bus = account("events").describe_event_bus()["Arn"]
    account("events").create_archive(ArchiveName="all", EventSourceArn=bus)
    account.must_go("Events-Archive-all", "events", "list_rules", "Rules[].Name")
    messes.database(account)
    made = account("ec2").create_vpc_endpoint(
        VpcId=messes.network(account)[0], ServiceName="com.amazonaws.us-east-1.s3"
    )
    endpoint = made["VpcEndpoint"]["VpcEndpointId"]
    account.fault("ec2:DescribeVpcEndpoints", amend=(endpoint, {"RequesterManaged": True}))
    refusals = account.fault("ec2:DeleteVpcEndpoints", error="InvalidParameter", message="requester-managed")
    account.fault("rds:DeleteDBInstance", delay=2, then=[("ec2:DeleteVpcEndpoints", {"VpcEndpointIds": [endpoint]})])
    assert_emptied(account, nuke(account, services=["ec2", "events", "rds"]))
    assert refusals.fired == 0


def test_10_what_is_shared_in_or_belongs_to_aws_is_left_alone(account):
    ec2 = account("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24")
    account.fault("ec2:Describe*", amend=(vpc, {"OwnerId": OTHER_ACCOUNT}))
    key = account("kms").create_key()["KeyMetadata"]["KeyId"]
    account.fault("kms:DescribeKey", reply={"KeyMetadata": {"KeyId": key, "KeyManager": "AWS", "KeyState": "Enabled"}})
    account("iam").create_service_linked_role(AWSServiceName="rds.amazonaws.com")
    changes = account.fault("*", changing=True, error="denied")
    outcome = nuke(account, services=["ec2", "iam", "kms"])
    assert (outcome.status, changes.fired) == (0, 0), outcome.output


def test_11_a_stack_goes_when_its_role_is_gone_or_powerless(account):
    for fate in ("deleted", "powerless"):
        role = messes.role(account, trust=messes.trusting("cloudformation"))
        messes.stack(account, RoleARN=role["Arn"])
        if fate == "deleted":
            account("iam").delete_role(RoleName=role["RoleName"])
    assert_emptied(account, nuke(account, services=["cloudformation", "iam", "sqs"], enforce=True))
    assert [role["RoleName"] for role in account("iam").list_roles()["Roles"]] == [ADMIN_ROLE]


def test_13_a_knowledge_base_goes_before_its_store(account):
    stores, agents = account("opensearchserverless"), account("bedrock-agent")
    rules = {"Rules": [{"ResourceType": "collection", "Resource": ["collection/vectors"]}], "KmsARN": "key"}
    stores.create_security_policy(name="keys", type="encryption", policy=json.dumps(rules))
    store = stores.create_collection(name="vectors", type="VECTORSEARCH")["createCollectionDetail"]
    fields = {"vectorField": "v", "textField": "t", "metadataField": "m"}
    base = agents.create_knowledge_base(
        name="docs",
        roleArn=f"arn:aws:iam::{account.id}:role/docs",
        knowledgeBaseConfiguration={"type": "VECTOR"},
        storageConfiguration={
            "type": "OPENSEARCH_SERVERLESS",
            "opensearchServerlessConfiguration": {
                "collectionArn": store["arn"],
                "vectorIndexName": "i",
                "fieldMapping": fields,
            },
        },
    )["knowledgeBase"]
    account.must_go(store["id"], "opensearchserverless", "list_collections", "collectionSummaries[].id")
    account.must_go(
        base["knowledgeBaseId"], "bedrock-agent", "list_knowledge_bases", "knowledgeBaseSummaries[].knowledgeBaseId"
    )
    account.fault("bedrock-agent:DeleteKnowledgeBase", takes=2)
    assert_emptied(account, nuke(account, services=["bedrock-agent", "opensearchserverless"]))


def test_14_a_stopped_cluster_is_started_and_then_deleted(account):
    rds, name = account("rds"), account.name("aurora")
    cluster = {"DBClusterIdentifier": name, "Engine": "aurora-postgresql"}
    rds.create_db_cluster(MasterUsername="owner", MasterUserPassword="not-a-secret", DeletionProtection=True, **cluster)
    rds.create_db_instance(DBInstanceIdentifier=f"{name}-1", DBInstanceClass="db.r6g.large", **cluster)
    rds.stop_db_cluster(DBClusterIdentifier=name)
    account.must_go(name, "rds", "describe_db_clusters", "DBClusters[].DBClusterIdentifier")
    assert_emptied(account, nuke(account, services=["rds"]))


def test_15_deletion_protection_is_switched_off(account):
    assert_emptied(account, nuke(account.fill([messes.protected_from_deletion])))


@pytest.mark.independent
def test_16_a_closed_service_counts_as_empty_and_one_that_hangs_as_unknown(account):
    subscription = "The AWS Access Key Id needs a subscription for the service"
    closed = account.fault("kinesis:*", error="SubscriptionRequiredException", message=subscription)
    assert nuke(account, services=["kinesis"]).status == 0 and closed.fired

    account.fill([messes.table]).fault("sqs:ListQueues", delay=500)
    outcome = nuke(account, "--json", services=["dynamodb", "sqs"], execute=False, limit=150)
    assert outcome.status != 0 and services_in(outcome.json()["unknown"]) == {"sqs"}
    assert services_in(outcome.json()["found"]) == {"dynamodb"}


def test_17_credentials_that_expire_midway_are_renewed(account):
    account.fill([messes.database]).fault("rds:DeleteDBInstance", takes=5)
    outcome = nuke(account, services=["rds"], session_seconds=3, session_expiry_told=False)
    assert_emptied(account, outcome)
    assert "ExpiredToken" in {call.error for call in outcome.calls}


def test_18_a_region_that_rejects_the_token_is_never_taken_as_empty(account):
    account.configure(regions=["us-east-1", "af-south-1"])
    account.fill([messes.queue], ["af-south-1"])
    with account.fault("sqs:*", region="af-south-1", error="UnrecognizedClientException"):
        outcome = nuke(account, "--json", regions=None, services=["sqs"])
    assert outcome.status != 0 and [gap["region"] for gap in outcome.json()["unknown"]] == ["af-south-1"]

    outcome = nuke(account, regions=None, services=["sqs"])
    assert_emptied(account, outcome)
    assert {call.region for call in outcome.calls} == {"us-east-1", "af-south-1"}


def test_19_many_items_cost_no_lookups_and_are_paced(account):
    account.fill([messes.log_group, messes.parameter], copies=70)
    outcome = nuke(account, services=["logs", "ssm"], limits=True)
    assert_emptied(account, outcome)
    items = len(account.doomed)
    assert sum(":Delete" not in call.name for call in outcome.calls) < items
    assert sum(bool(call.error) for call in outcome.calls) < items / 2


def test_20_a_tenants_tag_or_name_saves_nothing_and_an_unreadable_tag_stops_all(organization, account):
    tags = [{"Key": key, "Value": "true"} for key in ("sandlot:managed", "sandlot:hold", "keep", "do-not-delete")]
    account("s3").put_bucket_tagging(Bucket=messes.bucket(account), Tagging={"TagSet": tags})
    for name in (f"{ADMIN_ROLE}2", "AWSServiceRoleForRDS", "AWSReservedSSO_Admin_0123", "my-aws-controltower-Role"):
        account("iam").create_role(RoleName=name, AssumeRolePolicyDocument=TRUST, Tags=tags)
        account.must_go(name, "iam", "list_roles", "Roles[].RoleName")
    with organization.fault("organizations:ListTagsForResource", error="denied"):
        assert nuke(account, services=["iam", "s3"]).status != 0 and account.untouched()
    assert_emptied(account, nuke(account, services=["iam", "s3"]))


def give_policies_that_must_stay(account, role):
    iam = account("iam")
    arn = iam.create_policy(PolicyName=account.name("policy"), PolicyDocument=ALLOW)["Policy"]["Arn"]
    iam.attach_role_policy(RoleName=role, PolicyArn=arn)
    iam.put_role_policy(RoleName=role, PolicyName="inline", PolicyDocument=ALLOW)
    account.must_stay(arn, "iam", "list_attached_role_policies", "AttachedPolicies[].PolicyArn", RoleName=role)
    account.must_stay("inline", "iam", "list_role_policies", "PolicyNames", RoleName=role)


def test_21_what_is_kept_keeps_its_parts_and_what_it_needs(account):
    role = "aws-controltower-AdministratorExecutionRole"
    account("iam").create_role(RoleName=role, AssumeRolePolicyDocument=TRUST)
    give_policies_that_must_stay(account, role)
    outcome = nuke(account.fill([messes.role]), "--json", services=["iam"])
    assert_emptied(account, outcome)
    assert role in json.dumps(outcome.json()["kept"])


def test_22_the_cleaner_keeps_its_own_role_whole(account):
    give_policies_that_must_stay(account, ADMIN_ROLE)
    assert_emptied(account, nuke(account.fill([messes.user_with_everything]), services=["iam"], enforce=True))


def test_26_volumes_and_snapshots_wait_for_what_holds_them(account):
    ec2, machine = account("ec2"), messes.instance(account, messes.network(account)[1][0])
    volume = ec2.create_volume(AvailabilityZone="us-east-1a", Size=10)["VolumeId"]
    ec2.attach_volume(VolumeId=volume, InstanceId=machine, Device="/dev/sdf")
    account.must_go(volume, "ec2", "describe_volumes", "Volumes[].VolumeId")
    image = ec2.describe_images(ImageIds=[ec2.create_image(InstanceId=machine, Name="golden")["ImageId"]])["Images"][0]
    account.must_go(
        image["BlockDeviceMappings"][0]["Ebs"]["SnapshotId"], "ec2", "describe_snapshots", "Snapshots[].SnapshotId"
    )
    account.fault("ec2:TerminateInstances", "ec2:DeregisterImage", takes=4)
    outcome = nuke(account, services=["ec2"])
    assert_emptied(account, outcome)
    assert [call.error for call in outcome.calls if call.error.endswith("InUse")] == []
