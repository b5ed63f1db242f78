"""EC2: enabled regions, and the dependencies that block a delete."""

from typing import Any

from ..backend import from_moto, moto_backend
from ..call import Call, Refusal, handles
from ..models import Json


def live_instances(ec2: Any) -> list[Any]:
    return [instance for instance in ec2.all_instances() if instance.state != "terminated"]


def groups(ec2: Any) -> list[Any]:
    return [group for vpc in ec2.groups.values() for group in vpc.values()]


def refuse_if(in_use: bool, id: str) -> None:
    if in_use:
        raise Refusal("DependencyViolation", f"resource {id} has a dependent object")


@handles("ec2:DeleteSecurityGroup")
def group_in_use(call: Call) -> None:
    ec2, id = moto_backend(call), call.params.get("GroupId", "")
    rules = [rule for other in groups(ec2) if other.id != id for rule in (*other.ingress_rules, *other.egress_rules)]
    refuse_if(any(rule.source_group and rule.source_group.get("GroupId") == id for rule in rules), id)
    refuse_if(any(group.id == id for instance in live_instances(ec2) for group in instance.dynamic_group_list), id)


@handles("ec2:DeleteSubnet")
def subnet_in_use(call: Call) -> None:
    ec2, id = moto_backend(call), call.params["SubnetId"]
    gateways = [nat for nat in ec2.nat_gateways.values() if nat.state != "deleted"]
    refuse_if(any(user.subnet_id == id for user in (*live_instances(ec2), *gateways)), id)


@handles("ec2:DeleteVpc")
def vpc_in_use(call: Call) -> None:
    ec2, id = moto_backend(call), call.params["VpcId"]
    refuse_if(any(group.vpc_id == id and group.name != "default" for group in groups(ec2)), id)
    refuse_if(any(gateway.vpc and gateway.vpc.id == id for gateway in ec2.internet_gateways.values()), id)


@handles("ec2:*", "autoscaling:*", "cloudformation:*")
def release_primary_interfaces(call: Call) -> None:
    """AWS deletes an instance's first network interface with it; moto leaves it, undeletable."""
    if not call.reads:
        ec2 = moto_backend(call, "ec2")
        for instance in live_instances(ec2):
            for index, interface in instance.nics.items():
                interface.delete_on_termination = index == 0 and interface.id in ec2.enis


@handles("ec2:DescribeRegions")
def enabled_regions(call: Call) -> Json:
    """moto has over thirty regions enabled, and scanning them all would only time moto."""
    regions = from_moto(call.another(call.name, {"AllRegions": True}))["Regions"]
    for region in regions:
        region["OptInStatus"] = (
            "opt-in-not-required" if region["RegionName"] in call.settings.regions else "not-opted-in"
        )
    return {"Regions": [r for r in regions if call.params.get("AllRegions") or r["OptInStatus"] != "not-opted-in"]}
