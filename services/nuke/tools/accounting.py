"""Finds the calls of a service that might leave something behind and that nobody has decided about."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from sources import entry, model, qualify, services

# Listing the harmless verbs, not the creating ones, means that a new verb needs a decision.
READS = "Check Count Describe Discover Download Estimate Filter Get Head List Lookup Preview Query Read Retrieve Scan \
Search Select Simulate Test Validate View"
REMOVES = "Abort Cancel Delete Deprovision Deregister Detach Disassociate Purge Reboot Reject Release Remove Reset \
Revoke Stop Terminate Unassign Unsubscribe Untag Withdraw"
CHANGES = "Deactivate Disable Modify Tag Update"
# A change to one resource goes with it. A change to the whole account stays.
ACCOUNT_WIDE = re.compile("Account|Default|Region|Setting")


def needs_decision(call: str) -> bool:
    verb = re.findall("[A-Z][a-z]*", re.sub("^(Batch|Admin)(?=[A-Z])", "", call))[0]
    if verb in CHANGES.split():
        return bool(ACCOUNT_WIDE.search(call))
    return verb not in READS.split() + REMOVES.split()


def allowed(service: str) -> set[str]:
    """The calls that some type cleans up after, or that leave nothing."""
    claims = [
        qualify(owner, call)
        for owner in services()
        for kind in entry(owner).get("types", {}).values()
        for call in (*kind.get("creates", []), *kind.get("parts", []))
    ]
    transient = entry(service).get("service", {}).get("transient", [])
    return {call for owner, call in claims if owner == service} | set(transient)


def denied(service: str, pattern: str) -> set[str]:
    return {call for call in model(service).operation_names if fnmatchcase(call, pattern)}


def denial_patterns(service: str) -> list[str]:
    return [pattern for rule in entry(service).get("denied", []) for pattern in rule.get("calls", [])]


def unaccounted(service: str) -> list[str]:
    decided = allowed(service).union(*(denied(service, pattern) for pattern in denial_patterns(service)))
    return [call for call in model(service).operation_names if needs_decision(call) and call not in decided]


def mistakes(service: str) -> Iterator[str]:
    permitted = allowed(service)
    for call in sorted(permitted - set(model(service).operation_names)):
        yield f"{call} is accounted for, but is not in the model"
    for pattern in denial_patterns(service):
        if not denied(service, pattern):
            yield f"denied: {pattern} matches no call"
        if both := denied(service, pattern) & permitted:
            yield f"denied: {pattern} also denies {', '.join(sorted(both))}"
    if left := unaccounted(service):
        yield f"calls not accounted for: {' '.join(left)}"
