"""The stand-in AWS refuses what AWS refuses. Other tests prove little unless it does."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
import requests
from botocore.exceptions import ClientError, ConnectionClosedError

from harness import messes
from harness.aws import ADMIN_ROLE, error_of
from harness.messes import policy
from harness.process import until

SCP = "SERVICE_CONTROL_POLICY"
ADMINISTRATOR = "arn:aws:iam::aws:policy/AdministratorAccess"


def deny(actions="*", **condition):
    return {"Effect": "Deny", "Action": actions, "Resource": "*"} | ({"Condition": condition} if condition else {})


def reason_of(action, **arguments):
    with pytest.raises(ClientError) as refused:
        action(**arguments)
    return refused.value.response["Reason"]


def test_accounts_come_late_and_within_limits(aws):
    organization = aws.organization(max_accounts=3, creation_seconds=3600)
    api = aws.client("organizations", organization.keys)
    first = api.create_account(Email="a+1@example.com", AccountName="one")["CreateAccountStatus"]
    assert first["State"] == "IN_PROGRESS" and len(api.list_accounts()["Accounts"]) == 1
    assert reason_of(api.create_account, Email=".a@example.com", AccountName="x") == "INVALID_EMAIL_ADDRESS_TARGET"
    comma = [{"Key": "a", "Value": "b,c"}]
    assert error_of(api.create_account, Email="b@example.com", AccountName="x", Tags=comma) == "InvalidInputException"

    organization.configure(creation_seconds=0)
    again = api.create_account(Email="a+1@example.com", AccountName="one")["CreateAccountStatus"]
    status = api.describe_create_account_status(CreateAccountRequestId=again["Id"])["CreateAccountStatus"]
    assert status["FailureReason"] == "CONCURRENT_ACCOUNT_MODIFICATION"

    with organization.fault("organizations:CreateAccount", lose_reply=True), pytest.raises(ConnectionClosedError):
        api.create_account(Email="a+2@example.com", AccountName="two")
    assert [account["Name"] for account in api.list_accounts()["Accounts"]] == ["management", "two"]
    assert reason_of(api.create_account, Email="c@example.com", AccountName="x") == "ACCOUNT_NUMBER_LIMIT_EXCEEDED"


def test_moves_and_policies_follow_the_real_rules(organization, account):
    api, root = organization("organizations"), organization.root
    one, two = (organization.unit(name) for name in ("one", "two"))
    move = {"AccountId": account.id, "DestinationParentId": one}
    assert error_of(api.move_account, SourceParentId=two, **move) == "SourceParentNotFoundException"
    api.move_account(SourceParentId=root, **move)
    assert error_of(api.move_account, SourceParentId=root, **move) == "DuplicateAccountException"

    new = {"Name": "p", "Description": "", "Type": SCP}
    assert reason_of(api.create_policy, Content=policy(deny()) + " " * 10_240, **new) == "POLICY_CONTENT_LIMIT_EXCEEDED"
    assert error_of(api.create_policy, Content=policy({"Effect": "Deny"}), **new) == "MalformedPolicyDocumentException"
    id = api.create_policy(Content=policy(deny()), **new)["Policy"]["PolicySummary"]["Id"]
    assert error_of(api.attach_policy, PolicyId=id, TargetId=one) == "PolicyTypeNotEnabledException"
    for _ in range(9):
        organization.attach_scp(one, policy(deny()))
    assert reason_of(api.attach_policy, PolicyId=id, TargetId=one) == "MAX_POLICY_TYPE_ATTACHMENT_LIMIT_EXCEEDED"
    last = {"PolicyId": "p-FullAWSAccess", "TargetId": two}
    assert reason_of(api.detach_policy, **last) == "MIN_POLICY_TYPE_ATTACHMENT_LIMIT_EXCEEDED"
    assert error_of(account("organizations").list_accounts) == "AccessDeniedException"


def test_sessions_need_a_trusting_role_and_keep_to_its_limits(aws, organization, account):
    sts, admin = aws.client("sts", organization.keys), f"arn:aws:iam::{account.id}:role/{ADMIN_ROLE}"
    ask = {"RoleArn": admin, "RoleSessionName": "ada"}
    assert error_of(sts.assume_role, **ask | {"RoleArn": admin + "x"}) == "AccessDenied"
    assert error_of(sts.assume_role, **ask, SourceIdentity="ada") == "AccessDenied"
    assert error_of(sts.assume_role, **ask | {"RoleSessionName": "zoë"}) == "ValidationError"
    assert error_of(sts.assume_role, **ask, DurationSeconds=3601) == "ValidationError"
    assert error_of(sts.assume_role, **ask, Policy=policy(deny()) + " " * 2048) == "PackedPolicyTooLarge"
    assert error_of(aws.client("sts", aws.organization().keys).assume_role, **ask) == "AccessDenied"

    trust = policy({"Effect": "Allow", "Principal": {"AWS": admin}, "Action": "sts:AssumeRole"})
    long = account("iam").create_role(RoleName="long", AssumeRolePolicyDocument=trust, MaxSessionDuration=7200)["Role"]
    chain, ask = aws.client("sts", sts.assume_role(**ask)["Credentials"]), ask | {"RoleArn": long["Arn"]}
    assert error_of(chain.assume_role, **ask, DurationSeconds=7200) == "ValidationError"
    keys = chain.assume_role(**ask)["Credentials"]

    session = {
        "sessionId": keys["AccessKeyId"],
        "sessionKey": keys["SecretAccessKey"],
        "sessionToken": keys["SessionToken"],
    }
    query = {"Action": "getSigninToken", "Session": json.dumps(session)}
    assert aws.http.get(f"{aws.url}/federation", params=query | {"SessionDuration": 900}).status_code == 400
    login = aws.http.get(f"{aws.url}/federation", params=query).json() | {"Action": "login", "Destination": "home"}
    assert "assumed-role/long/ada" in aws.http.get(f"{aws.url}/federation", params=login).text

    assert error_of(aws.client("sts", keys | {"SecretAccessKey": "x"}).get_caller_identity) == "SignatureDoesNotMatch"
    assert error_of(aws.client("sqs", keys, "af-south-1").list_queues) == "UnrecognizedClientException"
    account.expire_sessions()
    assert error_of(aws.client("sts", keys).get_caller_identity) == "ExpiredToken"


def test_policies_stop_live_sessions_and_keys(aws, organization, account):
    def allowed(keys):
        return error_of(aws.client("sqs", keys).list_queues) == ""

    organization.configure(enforce=True)
    iam, now = account("iam"), datetime.now(UTC)
    iam.create_user(UserName="robot")
    user = iam.create_access_key(UserName="robot")["AccessKey"]
    assert not allowed(user)
    iam.attach_user_policy(UserName="robot", PolicyArn=ADMINISTRATOR)
    assert allowed(user)

    for hours, expected in ((1, True), (-1, False)):
        ends = deny(DateGreaterThan={"aws:CurrentTime": (now + timedelta(hours=hours)).isoformat()})
        assert allowed(account.assume(Policy=policy({**deny(), "Effect": "Allow"}, ends))) == expected

    session, outer = account.assume(), organization.unit("outer")
    organization.attach_scp(outer, policy(deny(ArnNotLike={"aws:PrincipalArn": f"arn:aws:iam::*:role/{ADMIN_ROLE}"})))
    move = {"SourceParentId": organization.root, "DestinationParentId": organization.unit("inner", outer)}
    organization("organizations").move_account(AccountId=account.id, **move)
    assert allowed(session) and not allowed(user)
    assert account.calls("sqs:*")[-1].message.endswith("explicit deny in a service control policy")

    revoke = deny(DateLessThan={"aws:TokenIssueTime": (now + timedelta(hours=1)).isoformat()})
    iam.put_role_policy(RoleName=ADMIN_ROLE, PolicyName="revoke", PolicyDocument=policy(revoke))
    assert not allowed(session)
    assert account.calls("sqs:*")[-1].principal == f"arn:aws:sts::{account.id}:assumed-role/{ADMIN_ROLE}/test"


def test_only_a_root_session_undoes_a_deny_all_policy(aws, organization, account):
    bucket = messes.locked_bucket(account)
    assert error_of(aws.client("s3", account.assume()).delete_bucket_policy, Bucket=bucket) == "AccessDenied"
    sts = aws.client("sts", organization.keys)
    task = {
        "TargetPrincipal": account.id,
        "TaskPolicyArn": {"arn": "arn:aws:iam::aws:policy/root-task/S3UnlockBucketPolicy"},
    }
    assert error_of(sts.assume_root, **task) == "AccessDenied"
    organization.configure(root_access=True)
    root = aws.client("s3", sts.assume_root(**task)["Credentials"])
    root.delete_bucket_policy(Bucket=bucket)
    assert error_of(root.delete_bucket, Bucket=bucket) == "AccessDenied"


def test_teardown_runs_under_the_tenants_role(organization, account):
    organization.configure(enforce=True, interface_seconds=0)
    stack, function = messes.stack_with_a_role(account), messes.function_in_a_network(account)
    organization.attach_scp(account.id, policy(deny()))
    account("cloudformation").delete_stack(StackName=stack)
    assert account("cloudformation").describe_stacks()["Stacks"][0]["StackStatus"] == "DELETE_FAILED"
    account("lambda").delete_function(FunctionName=function)
    assert {found["Status"] for found in account("ec2").describe_network_interfaces()["NetworkInterfaces"]} == {
        "available"
    }


def test_budgets_and_cost_explorer_report_what_was_billed(organization, account):
    budgets, today = organization("budgets"), datetime.now(UTC).date()
    ours = {"Dimensions": {"Key": "LINKED_ACCOUNT", "Values": [account.id]}}
    gross = {"And": [ours, {"Not": {"Dimensions": {"Key": "RECORD_TYPE", "Values": ["Credit"]}}}]}
    budget = {
        "BudgetName": "b",
        "BudgetType": "COST",
        "TimeUnit": "MONTHLY",
        "BudgetLimit": {"Amount": "9", "Unit": "USD"},
    }
    budget |= {"FilterExpression": gross, "Metrics": ["UnblendedCost"]}
    owner = {"AccountId": organization.management.id}
    assert (
        error_of(budgets.create_budget, Budget=budget | {"CostTypes": {"IncludeTax": True}}, **owner)
        == "InvalidParameterException"
    )
    budgets.create_budget(Budget=budget, **owner)
    assert error_of(budgets.create_budget, Budget=budget, **owner) == "DuplicateRecordException"

    def spent():
        return float(
            budgets.describe_budget(BudgetName="b", **owner)["Budget"]["CalculatedSpend"]["ActualSpend"]["Amount"]
        )

    account.bill(7.5)
    account.bill(-7, record_type="Credit")
    assert spent() == 7.5
    budgets.update_budget(NewBudget=budget, **owner)
    assert spent() == 0

    query = {
        "Granularity": "DAILY",
        "Metrics": ["UnblendedCost"],
        "GroupBy": [{"Type": "DIMENSION", "Key": "LINKED_ACCOUNT"}],
    }
    costs = organization("ce").get_cost_and_usage
    assert error_of(costs, TimePeriod={"Start": str(today), "End": str(today)}, **query) == "ValidationException"
    query["TimePeriod"] = {"Start": str(today - timedelta(6)), "End": str(today + timedelta(1))}
    for days in range(1, 6):
        account.bill(1, days_ago=days)
    last = costs(**query, NextPageToken=costs(**query)["NextPageToken"])["ResultsByTime"][-1]
    assert last["Groups"] == [{"Keys": [account.id], "Metrics": {"UnblendedCost": {"Amount": "0.5", "Unit": "USD"}}}]


def test_prices_are_filtered_and_quotas_are_granted_late(organization, account):
    organization.price_instance("p4d.24xlarge", 32.77)
    wanted = {"instanceType": "p4d.24xlarge", "operatingSystem": "Windows"}
    filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()]
    [product] = organization("pricing").get_products(ServiceCode="AmazonEC2", Filters=filters)["PriceList"]
    assert '"USD": "65.54' in product

    quotas, quota = account("service-quotas"), {"ServiceCode": "ec2", "QuotaCode": "L-417A185B"}
    quotas.request_service_quota_increase(DesiredValue=96, **quota)
    until("the quota is raised", 60, lambda: quotas.get_service_quota(**quota)["Quota"]["Value"] == 96)
    assert error_of(quotas.request_service_quota_increase, DesiredValue=96, **quota) == "IllegalArgumentException"


def test_faults_touch_one_account_only(aws, organization, account):
    name, rds = messes.database(account), aws.client("rds", account.assume())
    with account.fault("rds:Describe*", error="throttled", times=1) as fault:
        assert error_of(aws.client("rds", organization.new_account().assume()).describe_db_instances) == ""
        assert [error_of(rds.describe_db_instances) for _ in range(2)] == ["Throttling", ""] and fault.fired == 1
    with account.fault("rds:*", empty_pages=2):
        pages = rds.get_paginator("describe_db_instances").paginate()
        assert [len(page["DBInstances"]) for page in pages] == [0, 0, 1]
    with account.fault("rds:*", hide=name):
        assert rds.describe_db_instances()["DBInstances"] == []

    account.fault("rds:DeleteDBInstance", takes=3600)
    rds.delete_db_instance(DBInstanceIdentifier=name, SkipFinalSnapshot=True)
    assert rds.describe_db_instances()["DBInstances"][0]["DBInstanceStatus"] == "deleting"
    assert error_of(rds.delete_db_instance, DBInstanceIdentifier=name) == "InvalidDBInstanceState"

    url, sqs, start = messes.queue(account), aws.client("sqs", account.assume()), time.time()
    account.fault("sqs:ListQueues", stale=3600)
    sqs.list_queues()
    sqs.delete_queue(QueueUrl=url)
    assert sqs.list_queues()["QueueUrls"] == [url]
    assert [call.name for call in account.calls(since=start)] == ["sqs:ListQueues", "sqs:DeleteQueue", "sqs:ListQueues"]


def test_the_proxy_connects_to_nothing(aws):
    with pytest.raises(requests.exceptions.ProxyError, match="403"):
        aws.http.get(aws.url.replace("http:", "https:"), proxies={"https": aws.url})
