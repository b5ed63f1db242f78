"""Calls in the management account as IAM sees them: one question for each resource that a call touches.

Which resources those are, and which keys come with them, is from AWS's Service Authorization Reference.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from . import iam
from .aws import MANAGED_TAG, Json, Organization

RESOURCE_PARAMETERS = (
    "AccountId",
    "ChildId",
    "DestinationParentId",
    "ParentId",
    "PolicyId",
    "ResourceId",
    "RootId",
    "SourceParentId",
    "TargetId",
)
FULL_ACCESS = "p-FullAWSAccess"
MADE = {"CreateAccount": "account", "CreateOrganizationalUnit": "ou", "CreatePolicy": "policy"}


@dataclass(frozen=True)
class Question:
    action: str
    resource: str
    context: str = "{}"  # JSON
    # False where the evaluator cannot match the ARN to a published type: AWS's own policy, or what has no id yet.
    checked: bool = field(default=True, compare=False)


class Tree:
    """The organization as it was at each call: as it is when this is made, and then as `follow` is told."""

    def __init__(self, organization: Organization, role: str) -> None:
        self.organization, self.role, self.api = organization, role, organization("organizations")
        self.management = organization.management.id
        self.parents: dict[str, str] = {}
        self.foreign = {organization.root}  # ids without sandlot's tag
        self.walk(organization.root)
        policies = self.api.list_policies(Filter="SERVICE_CONTROL_POLICY")["Policies"]
        for id in [*self.parents, *(policy["Id"] for policy in policies)]:
            tags = [] if id == FULL_ACCESS else self.api.list_tags_for_resource(ResourceId=id)["Tags"]
            if {"Key": MANAGED_TAG, "Value": "true"} not in tags:
                self.foreign.add(id)

    def walk(self, parent: str) -> None:
        for kind in ("ACCOUNT", "ORGANIZATIONAL_UNIT"):
            for child in self.api.list_children(ParentId=parent, ChildType=kind)["Children"]:
                self.parents[child["Id"]] = parent
                self.walk(child["Id"])

    def follow(self, action: str, params: Json) -> None:
        if action == "organizations:MoveAccount":
            self.parents[params["AccountId"]] = params["DestinationParentId"]
        if action == "organizations:UntagResource" and MANAGED_TAG in params["TagKeys"]:
            self.foreign.add(params["ResourceId"])

    def path(self, node: str) -> str:
        """A new account starts in the root, and an OU never moves."""
        if node == self.organization.root:
            return f"{self.organization.id}/{node}/"
        if node.isdigit():
            return self.path(self.parents.get(node) or self.organization.root)
        if node not in self.parents:
            self.parents[node] = self.api.list_parents(ChildId=node)["Parents"][0]["Id"]
        return f"{self.path(self.parents[node])}{node}/"

    def arn(self, kind: str, id: str) -> str:
        if id == FULL_ACCESS:
            return f"arn:aws:organizations::aws:policy/service_control_policy/{id}"
        name = f"service_control_policy/{id}" if kind == "policy" else id
        return f"arn:aws:organizations::{self.management}:{kind}/{self.organization.id}/{name}"

    def questions(self, action: str, params: Json) -> list[Question]:
        if action.startswith("organizations:"):
            return list(self.about_the_organization(action, params))
        resource, context = "*", {}
        if action == "sts:AssumeRole":
            resource = params["RoleArn"]
        elif action == "sts:AssumeRoot":
            resource = f"arn:aws:iam::{params['TargetPrincipal']}:root"
            context = {"sts:TaskPolicyArn": params["TaskPolicyArn"]["arn"]}
        elif action.startswith("budgets:"):
            budget = params.get("Budget") or params.get("NewBudget") or params
            resource = f"arn:aws:budgets::{params['AccountId']}:budget/{budget['BudgetName']}"
        elif action == "servicequotas:GetServiceQuota":
            quota = f"{params['ServiceCode']}/{params['QuotaCode']}"
            resource = f"arn:aws:servicequotas:us-east-1:{self.management}:{quota}"
        elif action == "iam:SimulatePrincipalPolicy":
            resource = params["PolicySourceArn"]
        if action.startswith("sts:"):
            context["aws:ResourceOrgPaths"] = [self.path(resource.split(":")[4])]
        return [Question(action, resource, json.dumps(context))]

    def about_the_organization(self, action: str, params: Json) -> Iterator[Question]:
        keys = {f"aws:RequestTag/{tag['Key']}": tag["Value"] for tag in params.get("Tags", [])}
        if "PolicyType" in params:
            keys["organizations:PolicyType"] = params["PolicyType"]
        ids = [params[name] for name in RESOURCE_PARAMETERS if name in params]
        for id in ids:
            kind = {"r": "root", "ou": "ou", "p": "policy"}.get(id.split("-")[0], "account")
            own = {} if id in self.foreign else {f"aws:ResourceTag/{MANAGED_TAG}": "true"}
            yield Question(action, self.arn(kind, id), json.dumps(keys | own), id != FULL_ACCESS)
        made = MADE.get(action.split(":")[1])
        if not ids:
            yield Question(action, self.arn("policy", "*") if made == "policy" else "*", json.dumps(keys), not made)
        if made and params.get("Tags"):
            # AWS does not say which of these it asks about, so both have to be allowed.
            for resource in ("*", self.arn(made, "*")):
                yield Question("organizations:TagResource", resource, json.dumps(keys), checked=False)
        if made == "account":
            service = json.dumps({"iam:AWSServiceName": "organizations.amazonaws.com"})
            yield Question("iam:CreateServiceLinkedRole", "*", service, checked=False)

    def allows(self, cases: Iterable[tuple[list[Json], Question]]) -> list[bool]:
        """Whether each list of statements allows its question, where every role trusts the management account."""

        def request(statements: list[Json], asked: Question) -> Json:
            entered = asked.action.startswith("sts:") and asked.resource.split(":")[4]
            trusting = {"Effect": "Allow", "Action": asked.action, "Principal": {"AWS": self.management}}
            return {
                "principal": self.role,
                "action": asked.action,
                "resource": asked.resource,
                "owner": entered or self.management,
                "context": json.loads(asked.context),
                "checked": asked.checked,
                "identity": {"Version": "2012-10-17", "Statement": statements},
            } | ({"trust": {"Version": "2012-10-17", "Statement": [trusting]}} if entered else {})

        requests = [request(*case) for case in cases]
        results = iam.simulate(requests)
        verdicts = (iam.ALLOWED, iam.DENIED, "ImplicitlyDenied")
        answered = zip(requests, results, strict=True)
        unjudged = {(one["action"], one["resource"], result) for one, result in answered if result not in verdicts}
        assert not unjudged, unjudged
        return [result == iam.ALLOWED for result in results]
