"""Machines, their disks, and what balances and scales them."""

from harness.aws import Account
from harness.messes import IMAGE, balancer, group, instance, network, role

from . import made, mess
from ._default_vpc import altered_default_vpc as altered_default_vpc
from ._network import address, interface, listed
from ._network import default_group_that_names_another as default_group_that_names_another
from ._network import joined_networks as joined_networks
from ._network import mirrored_traffic as mirrored_traffic
from ._network import network_with_every_part as network_with_every_part
from ._network import site_to_site_vpn as site_to_site_vpn

SERVICES = ["ec2", "elb", "elbv2", "autoscaling"]
MACHINE = {"ImageId": IMAGE, "InstanceType": "t3.micro"}
LIVE_INSTANCES = "Reservations[].Instances[?State.Name!='terminated'][].InstanceId"


def launch_template(aws: Account) -> dict[str, str]:
    name = aws.name("template")
    aws("ec2").create_launch_template(LaunchTemplateName=name, LaunchTemplateData=MACHINE)
    listed(aws, "launch_template", name, "launch_templates", "LaunchTemplates[].LaunchTemplateName")
    return {"LaunchTemplateName": name, "Version": "1"}


def scaling_group(aws: Account, subnet: str, **launch: object) -> str:
    name = aws.name("group")
    aws("autoscaling").create_auto_scaling_group(
        AutoScalingGroupName=name, MinSize=1, MaxSize=2, VPCZoneIdentifier=subnet, **launch
    )
    names = "AutoScalingGroups[].AutoScalingGroupName"
    return made(aws, "autoscaling.group", name, "describe_auto_scaling_groups", names)


def classic_balancer(aws: Account, subnets: list[str], firewall: str) -> None:
    name = aws.name("classic")
    listener = {"Protocol": "tcp", "LoadBalancerPort": 80, "InstancePort": 80}
    aws("elb").create_load_balancer(
        LoadBalancerName=name, Listeners=[listener], Subnets=subnets, SecurityGroups=[firewall]
    )
    made(aws, "elb.load_balancer", name, "describe_load_balancers", "LoadBalancerDescriptions[].LoadBalancerName")


@mess
def protected_machine_with_attachments(aws: Account) -> None:
    ec2, (_, subnets), key = aws("ec2"), network(aws), aws.name("key")
    ec2.create_key_pair(KeyName=key, KeyType="ed25519")
    listed(aws, "key_pair", key, "key_pairs", "KeyPairs[].KeyName")
    machine = instance(aws, subnets[0], KeyName=key, DisableApiTermination=True, DisableApiStop=True)
    listed(aws, "instance", machine, "instances", LIVE_INSTANCES)
    ec2.attach_network_interface(NetworkInterfaceId=interface(aws, subnets[0]), InstanceId=machine, DeviceIndex=1)
    ec2.associate_address(AllocationId=address(aws), InstanceId=machine)
    disk = ec2.create_volume(AvailabilityZone=aws.region + "a", Size=10)["VolumeId"]
    ec2.attach_volume(VolumeId=disk, InstanceId=machine, Device="/dev/sdf")
    listed(aws, "volume", disk, "volumes", "Volumes[].VolumeId")
    image = ec2.create_image(InstanceId=machine, Name=aws.name("image"))["ImageId"]
    made(aws, "ec2.image", image, "describe_images", "Images[].ImageId", Owners=["self"])
    behind = ec2.describe_images(ImageIds=[image])["Images"][0]["BlockDeviceMappings"][0]["Ebs"]["SnapshotId"]
    for snapshot in (behind, ec2.create_snapshot(VolumeId=disk)["SnapshotId"]):
        made(aws, "ec2.snapshot", snapshot, "describe_snapshots", "Snapshots[].SnapshotId", OwnerIds=[aws.id])


@mess
def relaunchers(aws: Account) -> None:
    ec2, (_, subnets) = aws("ec2"), network(aws)
    template, machine = launch_template(aws), MACHINE | {"SubnetId": subnets[0]}
    scaling_group(aws, subnets[0], LaunchTemplate=template)
    old = aws.name("configuration")
    aws("autoscaling").create_launch_configuration(LaunchConfigurationName=old, **MACHINE)
    names = "LaunchConfigurations[].LaunchConfigurationName"
    made(aws, "autoscaling.launch_configuration", old, "describe_launch_configurations", names)
    scaling_group(aws, subnets[1], LaunchConfigurationName=old)
    fleet = ec2.create_fleet(
        LaunchTemplateConfigs=[{"LaunchTemplateSpecification": template}],
        TargetCapacitySpecification={"TotalTargetCapacity": 1, "DefaultTargetCapacityType": "on-demand"},
        Type="maintain",
    )
    listed(aws, "fleet", fleet["FleetId"], "fleets", "Fleets[?!starts_with(FleetState, 'deleted')].FleetId")
    config = {
        "IamFleetRole": role(aws)["Arn"],
        "TargetCapacity": 1,
        "AllocationStrategy": "lowestPrice",
        "LaunchSpecifications": [machine],
    }
    spot_fleet = ec2.request_spot_fleet(SpotFleetRequestConfig=config)["SpotFleetRequestId"]
    live = "SpotFleetRequestConfigs[?SpotFleetRequestState=='active'].SpotFleetRequestId"
    listed(aws, "spot_fleet", spot_fleet, "spot_fleet_requests", live)
    request = ec2.request_spot_instances(Type="persistent", LaunchSpecification=machine)["SpotInstanceRequests"][0]
    live = "SpotInstanceRequests[?State!='cancelled'].SpotInstanceRequestId"
    listed(aws, "spot_request", request["SpotInstanceRequestId"], "spot_instance_requests", live)
    for reservation in ec2.describe_instances()["Reservations"]:
        for launched in reservation["Instances"]:
            listed(aws, "instance", launched["InstanceId"], "instances", LIVE_INSTANCES)


@mess
def dedicated_host(aws: Account) -> None:
    host = aws("ec2").allocate_hosts(AvailabilityZone=aws.region + "a", InstanceType="m5.large", Quantity=1)
    listed(aws, "host", host["HostIds"][0], "hosts", "Hosts[?State!='released'].HostId")


@mess
def balancers(aws: Account) -> None:
    elb, (vpc, subnets) = aws("elbv2"), network(aws)
    classic_balancer(aws, subnets, group(aws, vpc))
    arn = balancer(aws, vpc, subnets)
    protection = [{"Key": "deletion_protection.enabled", "Value": "true"}]
    elb.modify_load_balancer_attributes(LoadBalancerArn=arn, Attributes=protection)
    made(aws, "elbv2.load_balancer", arn, "describe_load_balancers", "LoadBalancers[].LoadBalancerArn")
    targets = elb.describe_target_groups(LoadBalancerArn=arn)["TargetGroups"][0]["TargetGroupArn"]
    made(aws, "elbv2.target_group", targets, "describe_target_groups", "TargetGroups[].TargetGroupArn")

    behind = elb.create_load_balancer(Name=aws.name("nlb"), Type="network", Subnets=subnets)["LoadBalancers"][0]
    offered = aws("ec2").create_vpc_endpoint_service_configuration(NetworkLoadBalancerArns=[behind["LoadBalancerArn"]])
    service, ids = offered["ServiceConfiguration"]["ServiceId"], "ServiceConfigurations[].ServiceId"
    listed(aws, "endpoint_service", service, "vpc_endpoint_service_configurations", ids)
