"""AWS Organizations: accounts, OUs and tags, with the real limits, delays and errors."""

import re
import time
from typing import Any

from botocore import xform_name

from ..call import Call, Refusal, handles
from ..directory import ADMIN_ROLE, Member, Organization, organizations, random_id
from ..models import Json
from ..settings import later
from .paging import page

PAGE = 20
MAX_TAGS, MAX_DEPTH, MAX_CREATIONS, MAX_CLOSURES = 50, 5, 5, 3
EMAIL = re.compile(r"""(?!\.)[^\s"'()<>\[\]:;,\\|%&@]+@(?![-.])[A-Za-z0-9.-]+\.[A-Za-z0-9]+""", re.ASCII)


def violation(reason: str) -> Refusal:
    return Refusal("ConstraintViolationException", reason.replace("_", " ").capitalize(), Reason=reason)


def invalid(reason: str) -> Refusal:
    return Refusal("InvalidInputException", reason.replace("_", " ").capitalize(), Reason=reason)


class Part:
    """A group of operations. Each is a method named after it."""

    def __init__(self, call: Call) -> None:
        self.call, self.params = call, call.params
        self.org: Organization = organizations[call.account]

    @classmethod
    def answer(cls, call: Call) -> Json | None:
        operation = getattr(cls(call), xform_name(call.operation), None)
        if call.account != organizations[call.account].management and call.operation != "DescribeOrganization":
            raise call.denial("You don't have permissions to access this resource.")
        return (operation() or {}) if operation else None

    def page(self, key: str, items: list[Any]) -> Json:
        return page(self.call, key, items, PAGE)

    def arn(self, kind: str, id: str) -> str:
        return f"arn:aws:organizations::{self.org.management}:{kind}/{self.org.id}/{id}"

    def node(self, parameter: str, missing: str) -> str:
        """The id of a root, OU or account that exists."""
        id = self.params[parameter]
        if id != self.org.root and id not in self.org.parents:
            raise Refusal(missing, f"We can't find {id}.")
        return str(id)

    def new_tags(self, present: dict[str, str]) -> dict[str, str]:
        given = self.params.get("Tags", [])
        tags = {tag["Key"]: tag["Value"] for tag in given}
        if len(tags) < len(given):
            raise invalid("DUPLICATE_TAG_KEY")
        if any(key.lower().startswith("aws:") for key in tags):
            raise invalid("INVALID_SYSTEM_TAGS_PARAMETER")
        if len(present | tags) > MAX_TAGS:
            raise violation("MAX_TAG_LIMIT_EXCEEDED")
        return tags


class Accounts(Part):
    def member(self) -> Member:
        return self.org.members[self.node("AccountId", "AccountNotFoundException")]

    def view(self, member: Member) -> Json:
        return {
            "Id": member.id,
            "Arn": self.arn("account", member.id),
            "Email": member.email,
            "Name": member.name,
            "State": member.state,
            "Status": "SUSPENDED" if member.state == "CLOSED" else member.state,
            "JoinedMethod": "CREATED",
            "JoinedTimestamp": member.joined,
        }

    def describe_organization(self) -> Json:
        org = self.org
        return {
            "Organization": {
                "Id": org.id,
                "Arn": f"arn:aws:organizations::{org.management}:organization/{org.id}",
                "FeatureSet": "ALL",
                "MasterAccountId": org.management,
                "MasterAccountArn": self.arn("account", org.management),
                "MasterAccountEmail": org.members[org.management].email,
            }
        }

    def describe_account(self) -> Json:
        return {"Account": self.view(self.member())}

    def list_accounts(self) -> Json:
        return self.page("Accounts", [self.view(member) for member in self.org.members.values()])

    def list_accounts_for_parent(self) -> Json:
        parent = self.node("ParentId", "ParentNotFoundException")
        return self.page(
            "Accounts", [self.view(m) for m in self.org.members.values() if self.org.parents[m.id] == parent]
        )

    def create_account(self) -> Json:
        org, settings, tags = self.org, self.call.settings, self.new_tags({})
        name, email = self.params["AccountName"], self.params["Email"]
        if not (EMAIL.fullmatch(email) and email.isascii()):
            raise invalid("INVALID_EMAIL_ADDRESS_TARGET")
        under_way = [other for other in org.creations.values() if other["State"] == "IN_PROGRESS"]
        if len(under_way) >= MAX_CREATIONS:
            raise violation("ACCOUNT_CREATION_RATE_LIMIT_EXCEEDED")
        if len(org.members) + len(under_way) >= settings.max_accounts:
            raise violation("ACCOUNT_NUMBER_LIMIT_EXCEEDED")
        repeated = any(other["Email"] == email for other in under_way)
        status: Json = {"Id": f"car-{random_id(32)}", "AccountName": name, "Email": email}
        status |= {"State": "IN_PROGRESS", "RequestedTimestamp": time.time()}

        def finish() -> None:
            failure = settings.creation_failure
            if repeated:
                failure = "CONCURRENT_ACCOUNT_MODIFICATION"
            elif any(member.email.lower() == email.lower() for member in org.members.values()):
                failure = "EMAIL_ALREADY_EXISTS"
            status.update(State="FAILED" if failure else "SUCCEEDED", FailureReason=failure)
            status["CompletedTimestamp"] = time.time()
            if not failure:
                status["AccountId"] = org.create_member(name, email, self.params.get("RoleName", ADMIN_ROLE))
                org.tags[status["AccountId"]] = tags

        org.creations[status["Id"]] = status
        later(settings.creation_seconds, finish)
        return {"CreateAccountStatus": status}

    def describe_create_account_status(self) -> Json:
        if self.params["CreateAccountRequestId"] not in self.org.creations:
            raise Refusal("CreateAccountStatusNotFoundException")
        return {"CreateAccountStatus": self.org.creations[self.params["CreateAccountRequestId"]]}

    def list_create_account_status(self) -> Json:
        states = self.params.get("States")
        found = [status for status in self.org.creations.values() if not states or status["State"] in states]
        return self.page("CreateAccountStatuses", found)

    def close_account(self) -> None:
        member = self.member()
        if member.id == self.org.management:
            raise violation("CANNOT_CLOSE_MANAGEMENT_ACCOUNT")
        if member.state != "ACTIVE":
            raise Refusal("AccountAlreadyClosedException")
        if sum(other.state == "PENDING_CLOSURE" for other in self.org.members.values()) >= MAX_CLOSURES:
            raise violation("CLOSE_ACCOUNT_REQUESTS_LIMIT_EXCEEDED")
        member.state = "PENDING_CLOSURE"
        later(self.call.settings.creation_seconds, lambda: setattr(member, "state", "CLOSED"))

    def move_account(self) -> None:
        member = self.member()
        source = self.node("SourceParentId", "SourceParentNotFoundException")
        destination = self.node("DestinationParentId", "DestinationParentNotFoundException")
        if self.org.parents[member.id] == destination:
            raise Refusal("DuplicateAccountException", "That account is already present at the specified destination.")
        if self.org.parents[member.id] != source:
            raise Refusal("SourceParentNotFoundException", "The account is not in the specified source.")
        self.org.parents[member.id] = destination
        member.moved_from = (source, time.time() + self.call.settings.move_seconds)

    def list_aws_service_access_for_organization(self) -> Json:
        enabled = [{"ServicePrincipal": "iam.amazonaws.com"}] * self.call.settings.root_access
        return {"EnabledServicePrincipals": enabled}


class Tree(Part):
    def view(self, unit: str) -> Json:
        return {"Id": unit, "Arn": self.arn("ou", unit), "Name": self.org.units[unit]}

    def unit(self) -> str:
        return self.node("OrganizationalUnitId", "OrganizationalUnitNotFoundException")

    def children(self, parent: str) -> list[str]:
        return [child for child, above in self.org.parents.items() if above == parent]

    def list_roots(self) -> Json:
        types = [{"Type": kind, "Status": status} for kind, status in self.org.policy_types.items()]
        root = {"Id": self.org.root, "Arn": self.arn("root", self.org.root), "Name": "Root", "PolicyTypes": types}
        return self.page("Roots", [root])

    def create_organizational_unit(self) -> Json:
        parent, tags = self.node("ParentId", "ParentNotFoundException"), self.new_tags({})
        if self.params["Name"] in map(self.org.units.get, self.children(parent)):
            raise Refusal("DuplicateOrganizationalUnitException", "An OU with the same name already exists.")
        if len(self.org.path(parent)) > MAX_DEPTH:
            raise violation("OU_DEPTH_LIMIT_EXCEEDED")
        unit = f"ou-{self.org.root[2:]}-{random_id(8)}"
        self.org.units[unit], self.org.tags[unit] = self.params["Name"], tags
        self.org.place(unit, parent)
        return {"OrganizationalUnit": self.view(unit)}

    def describe_organizational_unit(self) -> Json:
        return {"OrganizationalUnit": self.view(self.unit())}

    def update_organizational_unit(self) -> Json:
        self.org.units[self.unit()] = self.params.get("Name", self.org.units[self.unit()])
        return self.describe_organizational_unit()

    def delete_organizational_unit(self) -> None:
        unit = self.unit()
        if self.children(unit):
            raise Refusal("OrganizationalUnitNotEmptyException")
        del self.org.units[unit], self.org.parents[unit], self.org.attached[unit]

    def list_organizational_units_for_parent(self) -> Json:
        children = self.children(self.node("ParentId", "ParentNotFoundException"))
        return self.page("OrganizationalUnits", [self.view(child) for child in children if child in self.org.units])

    def list_children(self) -> Json:
        kind, children = self.params["ChildType"], self.children(self.node("ParentId", "ParentNotFoundException"))
        return self.page(
            "Children", [{"Id": id, "Type": kind} for id in children if id.isdigit() == (kind == "ACCOUNT")]
        )

    def list_parents(self) -> Json:
        parent = self.org.parents[self.node("ChildId", "ChildNotFoundException")]
        return self.page(
            "Parents", [{"Id": parent, "Type": "ROOT" if parent == self.org.root else "ORGANIZATIONAL_UNIT"}]
        )


class Tags(Part):
    def tags(self) -> dict[str, str]:
        id = self.params["ResourceId"]
        return self.org.tags[id if id in self.org.policies else self.node("ResourceId", "TargetNotFoundException")]

    def tag_resource(self) -> None:
        self.tags().update(self.new_tags(self.tags()))

    def untag_resource(self) -> None:
        for key in self.params["TagKeys"]:
            self.tags().pop(key, None)

    def list_tags_for_resource(self) -> Json:
        return self.page("Tags", [{"Key": key, "Value": value} for key, value in self.tags().items()])


for part in (Accounts, Tree, Tags):
    handles("organizations:*")(part.answer)
