"""Organizations as data: who is in which, under which OU and which policies."""

import json
import random
import string
import time
from collections import defaultdict
from dataclasses import dataclass, field

from .backend import iam
from .models import Json
from .settings import EVERYONE

SCP, RCP = "SERVICE_CONTROL_POLICY", "RESOURCE_CONTROL_POLICY"
ADMIN_ROLE = "OrganizationAccountAccessRole"
FULL_ACCESS = {SCP: "p-FullAWSAccess", RCP: "p-RCPFullAWSAccess"}


def random_id(length: int, alphabet: str = string.ascii_lowercase + string.digits) -> str:
    return "".join(random.choices(alphabet, k=length))


def document(**statement: object) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


@dataclass
class Policy:
    id: str
    type: str
    name: str
    description: str
    content: str


@dataclass
class Member:
    id: str
    name: str
    email: str
    state: str = "ACTIVE"
    joined: float = field(default_factory=time.time)
    moved_from: tuple[str, float] | None = None  # the parent whose SCPs still bind it, and until when


class Organization:
    def __init__(self) -> None:
        self.id, self.root = f"o-{random_id(10)}", f"r-{random_id(4)}"
        self.members: dict[str, Member] = {}
        self.units: dict[str, str] = {}  # names by id
        self.parents: dict[str, str] = {}
        self.tags: dict[str, dict[str, str]] = defaultdict(dict)
        self.policy_types: dict[str, str] = {}  # statuses
        self.policies = {
            id: Policy(id, kind, id[2:], "Allows access to every operation", document(Action="*", Resource="*"))
            for kind, id in FULL_ACCESS.items()
        }
        self.attached: dict[str, list[str]] = defaultdict(list)
        self.creations: dict[str, Json] = {}
        self.management = self.admit("management", "management@example.com")

    def admit(self, name: str, email: str) -> str:
        account = "1" + random_id(11, string.digits)
        self.members[account] = Member(account, name, email)
        self.place(account, self.root)
        organizations[account] = self
        return account

    def create_member(self, name: str, email: str, role: str = ADMIN_ROLE) -> str:
        account = self.admit(name, email)
        trust = document(Principal={"AWS": f"arn:aws:iam::{self.management}:root"}, Action="sts:AssumeRole")
        iam(account).create_role(role, trust, "/", None, "", [], "3600")
        iam(account).attach_role_policy("arn:aws:iam::aws:policy/AdministratorAccess", role)
        return account

    def place(self, child: str, parent: str) -> None:
        self.parents[child] = parent
        self.attached[child] = [FULL_ACCESS[kind] for kind in FULL_ACCESS if self.policy_types.get(kind) == "ENABLED"]

    def path(self, node: str) -> list[str]:
        """From the root down to `node`."""
        return [*self.path(self.parents[node]), node] if node in self.parents else [node]

    def policies_on(self, target: str, kind: str) -> list[Policy]:
        return [self.policies[id] for id in self.attached[target] if self.policies[id].type == kind]

    def binding(self, account: str) -> list[list[Policy]]:
        """The SCPs of each level above a member account, its own included."""
        if account == self.management or self.policy_types.get(SCP) != "ENABLED":
            return []
        moved = self.members[account].moved_from
        parent = moved[0] if moved and time.time() < moved[1] else self.parents[account]
        return [self.policies_on(level, SCP) for level in (*self.path(parent), account)]


organizations: dict[str, Organization] = {}  # by the id of each account in them


def scopes(account: str) -> list[str]:
    """Whose settings and faults apply to an account, the widest first."""
    return [EVERYONE, organizations[account].id, account]
