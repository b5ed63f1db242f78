"""EC2: interfaces that belong to other services, and defaults that moto lacks."""

from ..backend import from_moto, moto_backend
from ..call import Call, Refusal, handles
from ..models import Json


@handles("ec2:DeleteVpcEndpoints")
def endpoints_are_gateways_by_default(call: Call) -> None:
    for endpoint in moto_backend(call).vpc_end_points.values():
        endpoint.vpc_endpoint_type = endpoint.vpc_endpoint_type or "Gateway"


@handles("ec2:TerminateInstances")
def terminating_twice_is_harmless(call: Call) -> None:
    for instance in moto_backend(call).all_instances():
        if instance.state == "terminated":
            instance._spot_fleet_id = instance._fleet_id = None
            for interface in instance.nics.values():
                interface.delete_on_termination = False


@handles("ds:CreateDirectory", "ds:CreateMicrosoftAD", "route53resolver:CreateResolverEndpoint")
def services_own_their_interfaces(call: Call) -> Json:
    interfaces = moto_backend(call, "ec2").enis
    before, reply = set(interfaces), from_moto(call)
    for id in interfaces.keys() - before:
        interfaces[id].requester_managed, interfaces[id].status = True, "in-use"
    return reply


@handles("ec2:DeleteNetworkInterface")
def owned_interfaces_refuse(call: Call) -> None:
    interface = moto_backend(call).enis.get(call.params["NetworkInterfaceId"])
    if interface and interface.requester_managed and interface.status == "in-use":
        raise Refusal("InvalidParameterValue", f"Network interface '{interface.id}' is currently in use.")
