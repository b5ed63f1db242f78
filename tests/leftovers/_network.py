"""EC2's networks."""

from harness.aws import Account
from harness.messes import bucket, group, network

from . import made, mess


def listed(aws: Account, kind: str, value: str, operation: str, path: str) -> str:
    return made(aws, f"ec2.{kind}", value, f"describe_{operation}", path)


def internet_gateway(aws: Account, vpc: str) -> str:
    gateway = aws("ec2").create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    aws("ec2").attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
    return listed(aws, "internet_gateway", gateway, "internet_gateways", "InternetGateways[].InternetGatewayId")


def address(aws: Account) -> str:
    allocation = aws("ec2").allocate_address(Domain="vpc")["AllocationId"]
    return listed(aws, "address", allocation, "addresses", "Addresses[].AllocationId")


def route_table(aws: Account, vpc: str, subnet: str, destination: str = "0.0.0.0/0", **target: str) -> str:
    table = aws("ec2").create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    aws("ec2").associate_route_table(RouteTableId=table, SubnetId=subnet)
    aws("ec2").create_route(RouteTableId=table, DestinationCidrBlock=destination, **target)
    return listed(aws, "route_table", table, "route_tables", "RouteTables[].RouteTableId")


def routed_network(aws: Account) -> tuple[str, list[str]]:
    """A public and a private subnet, as Terraform's and the CDK's VPCs have them."""
    vpc, subnets = network(aws)
    nat = aws("ec2").create_nat_gateway(SubnetId=subnets[0], AllocationId=address(aws))["NatGateway"]["NatGatewayId"]
    listed(aws, "nat_gateway", nat, "nat_gateways", "NatGateways[?State!='deleted'].NatGatewayId")
    route_table(aws, vpc, subnets[0], GatewayId=internet_gateway(aws, vpc))
    route_table(aws, vpc, subnets[1], NatGatewayId=nat)
    return vpc, subnets


def other_network(aws: Account) -> tuple[str, str]:
    vpc = aws("ec2").create_vpc(CidrBlock="10.1.0.0/16")["Vpc"]["VpcId"]
    subnet = aws("ec2").create_subnet(VpcId=vpc, CidrBlock="10.1.0.0/24")["Subnet"]["SubnetId"]
    listed(aws, "vpc", vpc, "vpcs", "Vpcs[].VpcId")
    return vpc, listed(aws, "subnet", subnet, "subnets", "Subnets[].SubnetId")


def peering(aws: Account, vpc: str, other: str, other_region: str) -> str:
    asked = aws("ec2").create_vpc_peering_connection(VpcId=vpc, PeerVpcId=other, PeerRegion=other_region)
    link = asked["VpcPeeringConnection"]["VpcPeeringConnectionId"]
    aws("ec2", other_region).accept_vpc_peering_connection(VpcPeeringConnectionId=link)
    live = "VpcPeeringConnections[?Status.Code!='deleted'].VpcPeeringConnectionId"
    return listed(aws, "peering_connection", link, "vpc_peering_connections", live)


def transit_gateway(aws: Account, networks: dict[str, str]) -> str:
    ec2 = aws("ec2")
    hub = ec2.create_transit_gateway()["TransitGateway"]["TransitGatewayId"]
    for vpc, subnet in networks.items():
        attached = ec2.create_transit_gateway_vpc_attachment(TransitGatewayId=hub, VpcId=vpc, SubnetIds=[subnet])
        spoke = attached["TransitGatewayVpcAttachment"]["TransitGatewayAttachmentId"]
        live = "TransitGatewayAttachments[?State!='deleted'].TransitGatewayAttachmentId"
        listed(aws, "transit_attachment", spoke, "transit_gateway_attachments", live)
    live = "TransitGateways[?State!='deleted'].TransitGatewayId"
    return listed(aws, "transit_gateway", hub, "transit_gateways", live)


def interface(aws: Account, subnet: str) -> str:
    card = aws("ec2").create_network_interface(SubnetId=subnet)["NetworkInterface"]["NetworkInterfaceId"]
    return listed(aws, "network_interface", card, "network_interfaces", "NetworkInterfaces[].NetworkInterfaceId")


@mess
def network_with_every_part(aws: Account) -> None:
    ec2 = aws("ec2")
    vpc, subnets = routed_network(aws)
    acl = ec2.create_network_acl(VpcId=vpc)["NetworkAcl"]["NetworkAclId"]
    old = ec2.describe_network_acls(Filters=[{"Name": "association.subnet-id", "Values": subnets[:1]}])["NetworkAcls"]
    ec2.replace_network_acl_association(
        AssociationId=old[0]["Associations"][0]["NetworkAclAssociationId"], NetworkAclId=acl
    )
    listed(aws, "network_acl", acl, "network_acls", "NetworkAcls[].NetworkAclId")
    options = ec2.create_dhcp_options(DhcpConfigurations=[{"Key": "domain-name", "Values": ["team.example"]}])
    ec2.associate_dhcp_options(DhcpOptionsId=options["DhcpOptions"]["DhcpOptionsId"], VpcId=vpc)
    listed(aws, "dhcp_options", options["DhcpOptions"]["DhcpOptionsId"], "dhcp_options", "DhcpOptions[].DhcpOptionsId")
    egress = ec2.create_egress_only_internet_gateway(VpcId=vpc)["EgressOnlyInternetGateway"]
    ids = "EgressOnlyInternetGateways[].EgressOnlyInternetGatewayId"
    listed(aws, "egress_only_gateway", egress["EgressOnlyInternetGatewayId"], "egress_only_internet_gateways", ids)
    carrier = ec2.create_carrier_gateway(VpcId=vpc)["CarrierGateway"]["CarrierGatewayId"]
    listed(aws, "carrier_gateway", carrier, "carrier_gateways", "CarrierGateways[].CarrierGatewayId")
    log = ec2.create_flow_logs(
        ResourceIds=[vpc],
        ResourceType="VPC",
        TrafficType="ALL",
        LogDestinationType="s3",
        LogDestination=f"arn:aws:s3:::{bucket(aws)}",
    )
    listed(aws, "flow_log", log["FlowLogIds"][0], "flow_logs", "FlowLogs[].FlowLogId")
    for service, options in (("s3", {}), ("ssm", {"VpcEndpointType": "Interface", "SubnetIds": subnets})):
        door = ec2.create_vpc_endpoint(VpcId=vpc, ServiceName=f"com.amazonaws.{aws.region}.{service}", **options)
        live = "VpcEndpoints[?State!='deleted'].VpcEndpointId"
        listed(aws, "vpc_endpoint", door["VpcEndpoint"]["VpcEndpointId"], "vpc_endpoints", live)


@mess
def default_group_that_names_another(aws: Account) -> None:
    ec2 = aws("ec2")
    vpc, _ = network(aws)
    named = listed(aws, "security_group", group(aws, vpc), "security_groups", "SecurityGroups[].GroupId")
    filters = [{"Name": "vpc-id", "Values": [vpc]}, {"Name": "group-name", "Values": ["default"]}]
    default = ec2.describe_security_groups(Filters=filters)["SecurityGroups"][0]["GroupId"]
    permission = {"IpProtocol": "tcp", "FromPort": 1, "ToPort": 1, "UserIdGroupPairs": [{"GroupId": named}]}
    rule = ec2.authorize_security_group_ingress(GroupId=default, IpPermissions=[permission])["SecurityGroupRules"][0]
    ids = "SecurityGroupRules[].SecurityGroupRuleId"
    listed(aws, "default_group_rule", rule["SecurityGroupRuleId"], "security_group_rules", ids)
    offices = ec2.create_managed_prefix_list(PrefixListName=aws.name("offices"), MaxEntries=1, AddressFamily="IPv4")
    live = "PrefixLists[?State!='delete-complete'].PrefixListId"
    listed(aws, "prefix_list", offices["PrefixList"]["PrefixListId"], "managed_prefix_lists", live)


@mess
def joined_networks(aws: Account) -> None:
    ec2 = aws("ec2")
    (vpc, subnets), (other, subnet) = network(aws), other_network(aws)
    route_table(aws, vpc, subnets[0], "10.1.0.0/16", VpcPeeringConnectionId=peering(aws, vpc, other, aws.region))
    hub = transit_gateway(aws, {vpc: subnets[1], other: subnet})
    table = ec2.create_transit_gateway_route_table(TransitGatewayId=hub)["TransitGatewayRouteTable"]
    live = "TransitGatewayRouteTables[?State!='deleted'].TransitGatewayRouteTableId"
    listed(aws, "transit_route_table", table["TransitGatewayRouteTableId"], "transit_gateway_route_tables", live)


@mess
def site_to_site_vpn(aws: Account) -> None:
    ec2 = aws("ec2")
    near = ec2.create_vpn_gateway(Type="ipsec.1")["VpnGateway"]["VpnGatewayId"]
    ec2.attach_vpn_gateway(VpnGatewayId=near, VpcId=other_network(aws)[0])
    far = ec2.create_customer_gateway(Type="ipsec.1", PublicIp="198.51.100.7", BgpAsn=65000)["CustomerGateway"]
    far = far["CustomerGatewayId"]
    vpn = ec2.create_vpn_connection(Type="ipsec.1", VpnGatewayId=near, CustomerGatewayId=far)["VpnConnection"]
    listed(aws, "vpn_gateway", near, "vpn_gateways", "VpnGateways[?State!='deleted'].VpnGatewayId")
    listed(aws, "customer_gateway", far, "customer_gateways", "CustomerGateways[?State!='deleted'].CustomerGatewayId")
    live = "VpnConnections[?State!='deleted'].VpnConnectionId"
    listed(aws, "vpn_connection", vpn["VpnConnectionId"], "vpn_connections", live)


@mess
def mirrored_traffic(aws: Account) -> None:
    ec2, (_, subnet) = aws("ec2"), other_network(aws)
    rules = ec2.create_traffic_mirror_filter()["TrafficMirrorFilter"]["TrafficMirrorFilterId"]
    target = ec2.create_traffic_mirror_target(NetworkInterfaceId=interface(aws, subnet))["TrafficMirrorTarget"]
    session = ec2.create_traffic_mirror_session(
        NetworkInterfaceId=interface(aws, subnet),
        TrafficMirrorTargetId=target["TrafficMirrorTargetId"],
        TrafficMirrorFilterId=rules,
        SessionNumber=1,
    )["TrafficMirrorSession"]["TrafficMirrorSessionId"]
    for noun, value in (("Filter", rules), ("Target", target["TrafficMirrorTargetId"]), ("Session", session)):
        ids = f"TrafficMirror{noun}s[].TrafficMirror{noun}Id"
        listed(aws, f"mirror_{noun.lower()}", value, f"traffic_mirror_{noun.lower()}s", ids)
