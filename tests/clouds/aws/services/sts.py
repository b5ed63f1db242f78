"""STS: sessions only for roles that exist and trust the caller, within the real limits."""

import time
from datetime import UTC, datetime

from .. import access, identity, policy
from ..backend import iam
from ..call import Call, Principal, Refusal, command, handles
from ..directory import document, organizations, scopes
from ..models import Json
from ..settings import settings_for

CHAINED_SECONDS, ROOT_SECONDS = 3600, 900
MAX_POLICY_SIZE, MAX_POLICY_ARNS = 2048, 10
ROOT_TASKS = {
    "arn:aws:iam::aws:policy/root-task/S3UnlockBucketPolicy": [
        "s3:DeleteBucketPolicy",
        "s3:PutBucketPolicy",
        "s3:GetBucketPolicy",
        "s3:ListAllMyBuckets",
    ],
    "arn:aws:iam::aws:policy/root-task/SQSUnlockQueuePolicy": [
        "sqs:SetQueueAttributes",
        "sqs:GetQueueAttributes",
        "sqs:ListQueues",
        "sqs:GetQueueUrl",
    ],
}


@handles("sts:GetCallerIdentity")
def get_caller_identity(call: Call) -> Json:
    caller = call.principal
    return {
        "Account": caller.account,
        "Arn": caller.caller_arn,
        "UserId": f"{caller.id}:{caller.session_name}".rstrip(":"),
    }


def begin(session: Principal, seconds: int) -> Json:
    settings = settings_for(scopes(session.account))
    session.issued = time.time()
    session.expires = session.issued + min(seconds, settings.session_seconds or seconds)
    told = session.expires if settings.session_expiry_told else session.issued + seconds
    credentials = identity.issue(session) | {"Expiration": datetime.fromtimestamp(int(told), UTC)}
    return {"Credentials": credentials, "SourceIdentity": session.source_identity}


def session_policies(params: Json, account: str) -> list[str]:
    inline, arns = params.get("Policy", ""), [named["arn"] for named in params.get("PolicyArns", [])]
    if len(arns) > MAX_POLICY_ARNS:
        raise Refusal("ValidationError", f"At most {MAX_POLICY_ARNS} managed session policies are allowed.")
    if len(inline) + sum(map(len, arns)) > MAX_POLICY_SIZE:
        raise Refusal("PackedPolicyTooLarge", "Packed policy consumes more than 100% of allotted space.")
    if inline and not policy.well_formed(inline, principals=False):
        raise Refusal("MalformedPolicyDocument", "Syntax errors in policy.")
    if any(arn not in iam(account).managed_policies for arn in arns):
        raise Refusal("MalformedPolicyDocument", "At least one policy ARN does not match an existing policy.")
    return [inline] * bool(inline) + [access.managed_document(account, arn) for arn in arns]


@handles("sts:AssumeRole")
def assume_role(call: Call) -> Json:
    params, caller, arn = call.params, call.principal, call.params["RoleArn"]
    role, source = access.role_at(arn), params.get("SourceIdentity", caller.source_identity)
    tags = {tag["Key"].lower(): tag["Value"] for tag in params.get("Tags", [])}
    if len(tags) < len(params.get("Tags", [])):
        raise Refusal("InvalidParameterValue", "Duplicate tag keys found. Tag keys are case insensitive.")
    if caller.source_identity not in (None, source):
        raise Refusal("ValidationError", "The source identity is already set for this assume role session")

    age = time.time() - role.create_date.replace(tzinfo=UTC).timestamp() if role else -1
    usable = role and age >= settings_for(scopes(role.account_id)).role_seconds
    usable = usable and organizations[role.account_id].members[role.account_id].state == "ACTIVE"
    trust = [role.assume_role_policy_document] if usable else []
    keys: policy.Context = {"sts:externalid": params.get("ExternalId"), "sts:sourceidentity": source}
    keys["sts:rolesessionname"] = params["RoleSessionName"]
    for action in ["sts:AssumeRole"] + ["sts:TagSession"] * bool(tags) + ["sts:SetSourceIdentity"] * bool(source):
        asked = access.question(caller, action, arn, call.region, keys)
        trusted = policy.allows(trust, asked) and not policy.denies(trust, asked)
        if not (usable and caller.observer) and (
            not trusted or (call.settings.enforce and access.objection(caller, asked))
        ):
            raise call.denial(access.not_authorized(caller, asked))

    seconds = params.get("DurationSeconds", 3600)
    if seconds > int(role.max_session_duration or 3600):
        raise Refusal(
            "ValidationError", "The requested DurationSeconds exceeds the MaxSessionDuration set for this role."
        )
    if caller.session_name and seconds > CHAINED_SECONDS:
        raise Refusal(
            "ValidationError",
            "The requested DurationSeconds exceeds the 1 hour session limit for roles assumed by role chaining.",
        )
    session = Principal(role.account_id, arn, role.id, session_name=params["RoleSessionName"], source_identity=source)
    session.tags = {tag["Key"].lower(): tag["Value"] for tag in role.tags} | tags
    session.session_policies, session.chained = session_policies(params, role.account_id), bool(caller.session_name)
    user = {"Arn": session.caller_arn, "AssumedRoleId": f"{role.id}:{session.session_name}"}
    return begin(session, seconds) | {"AssumedRoleUser": user}


@handles("sts:AssumeRoot")
def assume_root(call: Call) -> Json:
    organization, task = organizations[call.account], call.params["TaskPolicyArn"].get("arn")
    target = call.params["TargetPrincipal"].removeprefix("arn:aws:iam::").removesuffix(":root")
    is_member = target in organization.members and target != organization.management
    if not (call.settings.root_access and call.account == organization.management and is_member):
        raise call.denial(access.not_authorized(call.principal, access.question_for(call)))
    if task not in ROOT_TASKS:
        raise Refusal("ValidationError", f"{task} is not a root task policy.")
    policies = [document(Action=ROOT_TASKS[task], Resource="*")]
    session = Principal(target, f"arn:aws:iam::{target}:root", target, session_policies=policies)
    return begin(session, call.params.get("DurationSeconds", ROOT_SECONDS))


@handles("iam:ListOrganizationsFeatures")
def list_organizations_features(call: Call) -> Json:
    if not call.settings.root_access:
        raise Refusal("ServiceAccessNotEnabledException", "Trusted Access for IAM not enabled by organization.")
    features = ["RootCredentialsManagement", "RootSessions"]
    return {"OrganizationId": organizations[call.account].id, "EnabledFeatures": features}


@command
def expire_sessions(scope: str) -> None:
    for session in identity.principals.values():
        if session.expires and scope in scopes(session.account):
            session.expires = time.time()
