"""AWS Organizations: SCPs and RCPs."""

from ..call import Refusal, handles
from ..directory import FULL_ACCESS, RCP, SCP, Policy, random_id
from ..models import Json
from ..policy import listed, statements, well_formed
from ..settings import later
from .organizations import Part, invalid, violation

MAX_SIZE = {SCP: 10_240, RCP: 5_120}
MAX_ATTACHED = {SCP: 10, RCP: 5}


class Policies(Part):
    def policy(self) -> Policy:
        if self.params["PolicyId"] not in self.org.policies:
            raise Refusal("PolicyNotFoundException")
        return self.org.policies[self.params["PolicyId"]]

    def own_policy(self) -> Policy:
        if self.policy().id in FULL_ACCESS.values():
            raise invalid("IMMUTABLE_POLICY")
        return self.policy()

    def summary(self, policy: Policy) -> Json:
        return {
            "Id": policy.id,
            "Arn": self.arn("policy", f"{policy.type.lower()}/{policy.id}"),
            "Name": policy.name,
            "Description": policy.description,
            "Type": policy.type,
            "AwsManaged": policy.id in FULL_ACCESS.values(),
        }

    def view(self, policy: Policy) -> Json:
        return {"Policy": {"PolicySummary": self.summary(policy), "Content": policy.content}}

    def targets(self, policy: Policy) -> list[str]:
        return [target for target, ids in self.org.attached.items() if policy.id in ids]

    def store(self, policy: Policy) -> Json:
        if len(policy.content) > MAX_SIZE[policy.type]:
            raise violation("POLICY_CONTENT_LIMIT_EXCEEDED")
        if not well_formed(policy.content, principals=policy.type == RCP) or (
            policy.type == RCP and not all(map(fits_an_rcp, statements(policy.content)))
        ):
            raise Refusal(
                "MalformedPolicyDocumentException", "The provided policy document does not meet the requirements."
            )
        others = (other for other in self.org.policies.values() if other.id != policy.id)
        if any((other.name, other.type) == (policy.name, policy.type) for other in others):
            raise Refusal("DuplicatePolicyException", "A policy with the specified name and type already exists.")
        self.org.policies[policy.id] = policy
        return self.view(policy)

    def enable_policy_type(self) -> Json:
        org, kind = self.org, self.params["PolicyType"]
        self.node("RootId", "RootNotFoundException")
        if kind in org.policy_types:
            pending = org.policy_types[kind] == "PENDING_ENABLE"
            raise Refusal("ConcurrentModificationException" if pending else "PolicyTypeAlreadyEnabledException")

        def finish() -> None:
            org.policy_types[kind] = "ENABLED"
            for node in (org.root, *org.parents):
                org.attached[node].append(FULL_ACCESS[kind])

        org.policy_types[kind] = "PENDING_ENABLE"
        later(self.call.settings.creation_seconds, finish)
        return {"Root": {"Id": org.root, "Name": "Root", "PolicyTypes": [{"Type": kind, "Status": "PENDING_ENABLE"}]}}

    def create_policy(self) -> Json:
        params, tags = self.params, self.new_tags({})
        policy = Policy(f"p-{random_id(8)}", params["Type"], params["Name"], params["Description"], params["Content"])
        self.org.tags[policy.id] = tags
        return self.store(policy)

    def update_policy(self) -> Json:
        old, given = self.own_policy(), self.params.get
        name, description = given("Name", old.name), given("Description", old.description)
        return self.store(Policy(old.id, old.type, name, description, given("Content", old.content)))

    def delete_policy(self) -> None:
        if self.targets(self.own_policy()):
            raise Refusal("PolicyInUseException")
        del self.org.policies[self.policy().id]

    def describe_policy(self) -> Json:
        return self.view(self.policy())

    def list_policies(self) -> Json:
        found = [policy for policy in self.org.policies.values() if policy.type == self.params["Filter"]]
        return self.page("Policies", list(map(self.summary, found)))

    def list_policies_for_target(self) -> Json:
        found = self.org.policies_on(self.node("TargetId", "TargetNotFoundException"), self.params["Filter"])
        return self.page("Policies", list(map(self.summary, found)))

    def list_targets_for_policy(self) -> Json:
        kinds = {"r": "ROOT", "o": "ORGANIZATIONAL_UNIT"}
        found = [{"TargetId": id, "Type": kinds.get(id[0], "ACCOUNT")} for id in self.targets(self.policy())]
        return self.page("Targets", found)

    def attach_policy(self) -> None:
        policy, target = self.policy(), self.node("TargetId", "TargetNotFoundException")
        if self.org.policy_types.get(policy.type) != "ENABLED":
            raise Refusal("PolicyTypeNotEnabledException", "This policy type is not enabled in this root.")
        if policy.id in self.org.attached[target]:
            raise Refusal("DuplicatePolicyAttachmentException")
        if len(self.org.policies_on(target, policy.type)) >= MAX_ATTACHED[policy.type]:
            raise violation("MAX_POLICY_TYPE_ATTACHMENT_LIMIT_EXCEEDED")
        self.org.attached[target].append(policy.id)

    def detach_policy(self) -> None:
        policy, target = self.policy(), self.node("TargetId", "TargetNotFoundException")
        if policy.id not in self.org.attached[target]:
            raise Refusal("PolicyNotAttachedException")
        if policy.id == FULL_ACCESS[RCP]:
            raise invalid("NON_DETACHABLE_POLICY")
        if len(self.org.policies_on(target, policy.type)) == 1:
            raise violation("MIN_POLICY_TYPE_ATTACHMENT_LIMIT_EXCEEDED")
        self.org.attached[target].remove(policy.id)


def fits_an_rcp(statement: Json) -> bool:
    """An RCP only denies, everyone, actions of named services."""
    named = "Action" in statement and "*" not in listed(statement["Action"])
    return named and statement["Effect"] == "Deny" and statement["Principal"] == "*"


handles("organizations:*")(Policies.answer)
