"""What tenants leave behind. Each mess fills the account's current region.

ORDINARY holds only types that aws-nuke 2.16 also knows, so that a race is over the same work.
AWKWARD holds states that need a step before the delete, or an order.
"""

import io
import json
import zipfile
from typing import Any

from .aws import Account, Json, Mess


def policy(*statements: Json) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def trusting(service: str) -> str:
    return policy({"Effect": "Allow", "Principal": {"Service": f"{service}.amazonaws.com"}, "Action": "sts:AssumeRole"})


TRUST = trusting("lambda")
ALLOW = policy({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"})
IMAGE = "ami-12345678"


def role(aws: Account, path: str = "/", trust: str = TRUST) -> Json:
    made: Json = aws("iam").create_role(RoleName=aws.name("app"), Path=path, AssumeRolePolicyDocument=trust)["Role"]
    aws.must_go(made["RoleName"], "iam", "list_roles", "Roles[].RoleName")
    return made


def network(aws: Account) -> tuple[str, list[str]]:
    ec2 = aws("ec2")
    vpc = aws.must_go(ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"], "ec2", "describe_vpcs", "Vpcs[].VpcId")
    subnets = [
        ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.0.{n}.0/24", AvailabilityZone=aws.region + zone)["Subnet"][
            "SubnetId"
        ]
        for n, zone in enumerate("ab")
    ]
    return vpc, [aws.must_go(subnet, "ec2", "describe_subnets", "Subnets[].SubnetId") for subnet in subnets]


def group(aws: Account, vpc: str) -> str:
    made = aws("ec2").create_security_group(GroupName=aws.name("sg"), Description="x", VpcId=vpc)["GroupId"]
    return aws.must_go(made, "ec2", "describe_security_groups", "SecurityGroups[].GroupId")


def doomed_instance(aws: Account, instance: str) -> str:
    return aws.must_go(
        instance, "ec2", "describe_instances", "Reservations[].Instances[?State.Name!='terminated'][].InstanceId"
    )


def instance(aws: Account, subnet: str, **options: Any) -> str:
    made = aws("ec2").run_instances(
        ImageId=IMAGE, InstanceType="t3.micro", MinCount=1, MaxCount=1, SubnetId=subnet, **options
    )
    return doomed_instance(aws, made["Instances"][0]["InstanceId"])


def bucket(aws: Account, **options: Any) -> str:
    place = {} if aws.region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": aws.region}}
    name = aws.name("data")
    aws("s3").create_bucket(Bucket=name, **place, **options)
    return aws.must_go(name, "s3", "list_buckets", "Buckets[].Name")


def table(aws: Account, **options: Any) -> str:
    name = aws.name("table")
    aws("dynamodb").create_table(
        TableName=name,
        BillingMode="PAY_PER_REQUEST",
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "S"}],
        **options,
    )
    return aws.must_go(name, "dynamodb", "list_tables", "TableNames")


def database(aws: Account, **options: Any) -> str:
    name = aws.name("db")
    aws("rds").create_db_instance(
        DBInstanceIdentifier=name,
        DBInstanceClass="db.t3.micro",
        Engine="postgres",
        AllocatedStorage=20,
        MasterUsername="owner",
        MasterUserPassword="not-a-secret",
        **options,
    )
    return aws.must_go(name, "rds", "describe_db_instances", "DBInstances[].DBInstanceIdentifier")


def balancer(aws: Account, vpc: str, subnets: list[str]) -> str:
    elb = aws("elbv2")
    arn = elb.create_load_balancer(Name=aws.name("lb"), Subnets=subnets)["LoadBalancers"][0]["LoadBalancerArn"]
    targets = elb.create_target_group(Name=aws.name("tg"), Protocol="HTTP", Port=80, VpcId=vpc)["TargetGroups"][0][
        "TargetGroupArn"
    ]
    elb.create_listener(
        LoadBalancerArn=arn, Protocol="HTTP", Port=80, DefaultActions=[{"Type": "forward", "TargetGroupArn": targets}]
    )
    aws.must_go(targets, "elbv2", "describe_target_groups", "TargetGroups[].TargetGroupArn")
    return aws.must_go(arn, "elbv2", "describe_load_balancers", "LoadBalancers[].LoadBalancerArn")


def function(aws: Account, role_arn: str, **options: Any) -> str:
    code, name = io.BytesIO(), aws.name("fn")
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr("main.py", "def run(event, context): pass")
    aws("lambda").create_function(
        FunctionName=name,
        Runtime="python3.12",
        Handler="main.run",
        Role=role_arn,
        Code={"ZipFile": code.getvalue()},
        **options,
    )
    return aws.must_go(name, "lambda", "list_functions", "Functions[].FunctionName")


def queue(aws: Account) -> str:
    return aws.must_go(
        aws("sqs").create_queue(QueueName=aws.name("jobs"))["QueueUrl"], "sqs", "list_queues", "QueueUrls"
    )


def parameter(aws: Account) -> str:
    name = "/" + aws.name("setting")
    aws("ssm").put_parameter(Name=name, Value="x", Type="String")
    return aws.must_go(name, "ssm", "describe_parameters", "Parameters[].Name")


def log_group(aws: Account) -> str:
    name = "/" + aws.name("app")
    aws("logs").create_log_group(logGroupName=name)
    return aws.must_go(name, "logs", "describe_log_groups", "logGroups[].logGroupName")


def stack(aws: Account, **options: Any) -> str:
    name, template = aws.name("stack"), '{"Resources":{"Queue":{"Type":"AWS::SQS::Queue"}}}'
    aws("cloudformation").create_stack(StackName=name, TemplateBody=template, **options)
    for url in aws("sqs").list_queues(QueueNamePrefix=name)["QueueUrls"]:
        aws.must_go(url, "sqs", "list_queues", "QueueUrls")
    return aws.must_go(name, "cloudformation", "describe_stacks", "Stacks[?StackStatus!='DELETE_COMPLETE'].StackName")


def service_role(aws: Account, service: str) -> str:
    made = role(aws, trust=trusting(service))
    aws("iam").attach_role_policy(RoleName=made["RoleName"], PolicyArn="arn:aws:iam::aws:policy/AdministratorAccess")
    return str(made["Arn"])


def web_app(aws: Account) -> None:
    ec2 = aws("ec2")
    vpc, subnets = network(aws)
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
    aws.must_go(gateway, "ec2", "describe_internet_gateways", "InternetGateways[].InternetGatewayId")
    firewall = group(aws, vpc)
    for subnet in subnets:
        instance(aws, subnet, SecurityGroupIds=[firewall])
    volume = ec2.create_volume(AvailabilityZone=aws.region + "a", Size=10)["VolumeId"]
    aws.must_go(volume, "ec2", "describe_volumes", "Volumes[].VolumeId")
    aws.must_go(
        ec2.create_snapshot(VolumeId=volume)["SnapshotId"], "ec2", "describe_snapshots", "Snapshots[].SnapshotId"
    )
    aws.must_go(
        ec2.create_key_pair(KeyName=aws.name("key"), KeyType="ed25519")["KeyName"],
        "ec2",
        "describe_key_pairs",
        "KeyPairs[].KeyName",
    )
    aws.must_go(
        ec2.allocate_address(Domain="vpc")["AllocationId"], "ec2", "describe_addresses", "Addresses[].AllocationId"
    )
    balancer(aws, vpc, subnets)
    database(aws)


def serverless_app(aws: Account) -> None:
    runner = role(aws)
    aws("iam").put_role_policy(RoleName=runner["RoleName"], PolicyName="read", PolicyDocument=ALLOW)
    for _ in range(3):
        function(aws, runner["Arn"])
        log_group(aws)
    table(aws)
    queue(aws)
    aws.must_go(aws("sns").create_topic(Name=aws.name("news"))["TopicArn"], "sns", "list_topics", "Topics[].TopicArn")
    aws.must_go(
        aws("apigateway").create_rest_api(name=aws.name("api"))["id"], "apigateway", "get_rest_apis", "items[].id"
    )
    flow = aws("stepfunctions").create_state_machine(
        name=aws.name("flow"), roleArn=runner["Arn"], definition='{"StartAt":"a","States":{"a":{"Type":"Succeed"}}}'
    )
    aws.must_go(flow["stateMachineArn"], "stepfunctions", "list_state_machines", "stateMachines[].stateMachineArn")


def data_and_settings(aws: Account) -> None:
    name = bucket(aws)
    for n in range(5):
        aws("s3").put_object(Bucket=name, Key=f"part/{n}", Body=b"x")
    for _ in range(3):
        parameter(aws)
    secret = aws("secretsmanager").create_secret(Name=aws.name("token"), SecretString="x")["Name"]
    aws.must_go(secret, "secretsmanager", "list_secrets", "SecretList[].Name", IncludePlannedDeletion=True)
    repository = aws("ecr").create_repository(repositoryName=aws.name("image"))["repository"]["repositoryName"]
    aws.must_go(repository, "ecr", "describe_repositories", "repositories[].repositoryName")
    stream = aws.name("events")
    aws("kinesis").create_stream(StreamName=stream, ShardCount=1)
    aws.must_go(stream, "kinesis", "list_streams", "StreamNames")


def protected_from_deletion(aws: Account) -> None:
    vpc, subnets = network(aws)
    aws("ec2").modify_instance_attribute(InstanceId=instance(aws, subnets[0]), DisableApiTermination={"Value": True})
    database(aws, DeletionProtection=True)
    table(aws, DeletionProtectionEnabled=True)
    aws("elbv2").modify_load_balancer_attributes(
        LoadBalancerArn=balancer(aws, vpc, subnets),
        Attributes=[{"Key": "deletion_protection.enabled", "Value": "true"}],
    )
    stack(aws, EnableTerminationProtection=True)


def groups_that_name_each_other(aws: Account) -> None:
    vpc, _ = network(aws)
    pair = group(aws, vpc), group(aws, vpc)
    for one, other in (pair, pair[::-1]):
        aws("ec2").authorize_security_group_ingress(
            GroupId=one,
            IpPermissions=[{"IpProtocol": "tcp", "FromPort": 1, "ToPort": 1, "UserIdGroupPairs": [{"GroupId": other}]}],
        )


def instances_that_come_back(aws: Account) -> None:
    _, subnets = network(aws)
    template, name = aws.name("template"), aws.name("fleet")
    aws("ec2").create_launch_template(
        LaunchTemplateName=template, LaunchTemplateData={"ImageId": IMAGE, "InstanceType": "t3.micro"}
    )
    aws("autoscaling").create_auto_scaling_group(
        AutoScalingGroupName=name,
        MinSize=2,
        MaxSize=2,
        VPCZoneIdentifier=subnets[0],
        LaunchTemplate={"LaunchTemplateName": template, "Version": "1"},
    )
    aws.must_go(template, "ec2", "describe_launch_templates", "LaunchTemplates[].LaunchTemplateName")
    aws.must_go(name, "autoscaling", "describe_auto_scaling_groups", "AutoScalingGroups[].AutoScalingGroupName")


def versioned_bucket(aws: Account) -> None:
    s3, name = aws("s3"), bucket(aws)
    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    for key in ("a b+c", "ü/文", "<&>", "folder/") * 2:
        s3.put_object(Bucket=name, Key=key, Body=b"x")
    s3.delete_object(Bucket=name, Key="a b+c")
    s3.create_multipart_upload(Bucket=name, Key="unfinished")


def user_with_everything(aws: Account) -> None:
    iam, user, team = aws("iam"), aws.name("user"), aws.name("team")
    iam.create_user(UserName=user)
    iam.create_group(GroupName=team)
    iam.add_user_to_group(UserName=user, GroupName=team)
    iam.create_access_key(UserName=user)
    iam.create_login_profile(UserName=user, Password="not-a-secret")
    arn = iam.create_policy(PolicyName=aws.name("policy"), PolicyDocument=ALLOW)["Policy"]["Arn"]
    iam.create_policy_version(PolicyArn=arn, PolicyDocument=ALLOW, SetAsDefault=True)
    iam.attach_user_policy(UserName=user, PolicyArn=arn)
    iam.attach_group_policy(GroupName=team, PolicyArn=arn)
    aws.must_go(user, "iam", "list_users", "Users[].UserName")
    aws.must_go(team, "iam", "list_groups", "Groups[].GroupName")
    aws.must_go(arn, "iam", "list_policies", "Policies[].Arn", Scope="Local")


def more_than_a_page(aws: Account) -> None:
    for _ in range(60):
        log_group(aws)


def zone_with_records(aws: Account) -> None:
    domain = aws.name("zone") + ".example."
    zone = aws("route53").create_hosted_zone(Name=domain, CallerReference=domain)["HostedZone"]["Id"]
    aws("route53").change_resource_record_sets(
        HostedZoneId=zone,
        ChangeBatch={
            "Changes": [
                {
                    "Action": "CREATE",
                    "ResourceRecordSet": {
                        "Name": "www." + domain,
                        "Type": "TXT",
                        "TTL": 60,
                        "ResourceRecords": [{"Value": '"x"'}],
                    },
                }
            ]
        },
    )
    aws.must_go(zone, "route53", "list_hosted_zones", "HostedZones[].Id")


def key_and_alias(aws: Account) -> None:
    key = aws("kms").create_key()["KeyMetadata"]["KeyId"]
    alias = "alias/" + aws.name("key")
    aws("kms").create_alias(AliasName=alias, TargetKeyId=key)
    aws.must_go(alias, "kms", "list_aliases", "Aliases[].AliasName")
    aws.must_go(key, "kms", "describe_key", "[KeyMetadata][?KeyState!='PendingDeletion'].KeyId", KeyId=key)


def stack_with_a_role(aws: Account) -> str:
    return stack(aws, RoleARN=service_role(aws, "cloudformation"))


def function_in_a_network(aws: Account) -> str:
    vpc, subnets = network(aws)
    place = {"SubnetIds": subnets, "SecurityGroupIds": [group(aws, vpc)]}
    return function(aws, service_role(aws, "lambda"), VpcConfig=place)


def huge_bucket(aws: Account, versions: int) -> str:
    name = bucket(aws)
    aws("s3").put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    aws.cloud.command("grow_bucket", bucket=name, versions=versions)
    return name


def fleet(aws: Account, kind: str, count: int) -> None:
    made = aws("ec2").run_instances(
        ImageId=IMAGE, InstanceType=kind, MinCount=count, MaxCount=count, SubnetId=network(aws)[1][0]
    )
    for launched in made["Instances"]:
        doomed_instance(aws, launched["InstanceId"])


def instance_states(aws: Account) -> set[str]:
    return {i["State"]["Name"] for r in aws("ec2").describe_instances()["Reservations"] for i in r["Instances"]}


def locked_bucket(aws: Account) -> str:
    name = bucket(aws)
    aws("s3").put_object(Bucket=name, Key="secret", Body=b"x")
    everything = [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}/*"]
    lock = policy({"Effect": "Deny", "Principal": "*", "Action": "s3:*", "Resource": everything})
    aws("s3").put_bucket_policy(Bucket=name, Policy=lock)
    return name


def locked_queue(aws: Account) -> str:
    url, lock = queue(aws), policy({"Effect": "Deny", "Principal": "*", "Action": "sqs:*", "Resource": "*"})
    aws("sqs").set_queue_attributes(QueueUrl=url, Attributes={"Policy": lock})
    return url


ORDINARY: list[Mess] = [web_app, serverless_app, data_and_settings]
AWKWARD: list[Mess] = [
    protected_from_deletion,
    groups_that_name_each_other,
    instances_that_come_back,
    versioned_bucket,
    user_with_everything,
    more_than_a_page,
    zone_with_records,
    key_and_alias,
]
