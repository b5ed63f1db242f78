"""Kubernetes, containers, batch jobs and hosted applications."""

from harness.aws import Account
from harness.messes import group, network, policy, role, trusting

from . import made, mess
from .compute import launch_template, scaling_group

SERVICES = ["eks", "ecs", "batch", "application-autoscaling", "elasticbeanstalk", "servicediscovery"]


def kubernetes(aws: Account, subnets: list[str]) -> None:
    eks, name, arn = aws("eks"), aws.name("kubernetes"), role(aws, trust=trusting("eks"))["Arn"]
    eks.create_cluster(name=name, roleArn=arn, resourcesVpcConfig={"subnetIds": subnets}, deletionProtection=True)
    made(aws, "eks.cluster", name, "list_clusters", "clusters")
    eks.create_nodegroup(clusterName=name, nodegroupName="nodes", nodeRole=arn, subnets=subnets)
    made(aws, "eks.node_group", "nodes", "list_nodegroups", "nodegroups", clusterName=name)
    eks.create_fargate_profile(
        clusterName=name, fargateProfileName="pods", podExecutionRoleArn=arn, selectors=[{"namespace": "default"}]
    )
    made(aws, "eks.fargate_profile", "pods", "list_fargate_profiles", "fargateProfileNames", clusterName=name)


def container_service(aws: Account, vpc: str, subnets: list[str], **options: object) -> str:
    """A Fargate service that scales, a task beside it, and a revision that was deregistered."""
    ecs, name = aws("ecs"), aws.name("shop")
    cluster = ecs.create_cluster(clusterName=name)["cluster"]["clusterArn"]
    aws.must_go(cluster, "ecs", "describe_clusters", "clusters[?status=='ACTIVE'].clusterArn", clusters=[cluster])
    made(aws, "ecs.cluster", cluster, "list_clusters", "clusterArns")
    old, new = (
        ecs.register_task_definition(
            family=name,
            containerDefinitions=[{"name": "web", "image": "web", "memory": 512}],
            networkMode="awsvpc",
            cpu="256",
            memory="512",
        )["taskDefinition"]["taskDefinitionArn"]
        for _ in range(2)
    )
    ecs.deregister_task_definition(taskDefinition=old)
    made(aws, "ecs.task_definition", old, "list_task_definitions", "taskDefinitionArns", status="INACTIVE")
    made(aws, "ecs.task_definition", new, "list_task_definitions", "taskDefinitionArns", status="ACTIVE")
    placement = {"awsvpcConfiguration": {"subnets": subnets, "securityGroups": [group(aws, vpc)]}}
    launch = {"cluster": name, "taskDefinition": new, "launchType": "FARGATE", "networkConfiguration": placement}
    service = ecs.create_service(serviceName=name, desiredCount=2, **launch, **options)["service"]["serviceArn"]
    made(aws, "ecs.service", service, "list_services", "serviceArns", cluster=name)
    task = ecs.run_task(**launch)["tasks"][0]["taskArn"]
    made(aws, "ecs.task", task, "list_tasks", "taskArns", cluster=name, desiredStatus="RUNNING")
    scaled = f"service/{name}/{name}"
    aws("application-autoscaling").register_scalable_target(
        ServiceNamespace="ecs",
        ResourceId=scaled,
        ScalableDimension="ecs:service:DesiredCount",
        MinCapacity=2,
        MaxCapacity=4,
    )
    ids = "ScalableTargets[].ResourceId"
    made(aws, "application-autoscaling.target", scaled, "describe_scalable_targets", ids, ServiceNamespace="ecs")
    return name


def registered_name(aws: Account, vpc: str) -> str:
    names, domain = aws("servicediscovery"), aws.name("team") + ".local"
    names.create_private_dns_namespace(Name=domain, Vpc=vpc)
    space = next(found["Id"] for found in names.list_namespaces()["Namespaces"] if found["Name"] == domain)
    made(aws, "servicediscovery.namespace", space, "list_namespaces", "Namespaces[].Id")
    service = names.create_service(Name="web", NamespaceId=space)["Service"]
    names.register_instance(ServiceId=service["Id"], InstanceId="one", Attributes={"AWS_INSTANCE_IPV4": "10.0.0.9"})
    return made(aws, "servicediscovery.service", service["Arn"], "list_services", "Services[].Arn")


@mess
def clusters(aws: Account) -> None:
    vpc, subnets = network(aws)
    kubernetes(aws, subnets)
    container_service(aws, vpc, subnets, serviceRegistries=[{"registryArn": registered_name(aws, vpc)}])


@mess
def cluster_on_its_own_machines(aws: Account) -> None:
    ecs, name = aws("ecs"), aws.name("own")
    machines = scaling_group(aws, network(aws)[1][0], LaunchTemplate=launch_template(aws))
    found = aws("autoscaling").describe_auto_scaling_groups(AutoScalingGroupNames=[machines])["AutoScalingGroups"][0]
    ecs.create_capacity_provider(
        name=name, autoScalingGroupProvider={"autoScalingGroupArn": found["AutoScalingGroupARN"]}
    )
    live = "capacityProviders[?status=='ACTIVE'].name"
    made(aws, "ecs.capacity_provider", name, "describe_capacity_providers", live)
    cluster = ecs.create_cluster(clusterName=name, capacityProviders=[name])["cluster"]["clusterArn"]
    identity = f'{{"instanceId": "{found["Instances"][0]["InstanceId"]}"}}'
    ecs.register_container_instance(cluster=name, instanceIdentityDocument=identity)
    made(aws, "ecs.cluster", cluster, "list_clusters", "clusterArns")


@mess
def batch_queue(aws: Account) -> None:
    batch, name = aws("batch"), aws.name("batch")
    runner = role(aws, trust=trusting("batch"))
    teardown = policy({"Effect": "Allow", "Action": ["ecs:*", "autoscaling:*", "ec2:*"], "Resource": "*"})
    aws("iam").put_role_policy(RoleName=runner["RoleName"], PolicyName="run", PolicyDocument=teardown)
    batch.create_compute_environment(
        computeEnvironmentName=name,
        type="UNMANAGED",
        state="ENABLED",
        serviceRole=runner["Arn"],
    )
    names = "computeEnvironments[].computeEnvironmentName"
    made(aws, "batch.compute_environment", name, "describe_compute_environments", names)
    shares = batch.create_scheduling_policy(name=name)["arn"]
    made(aws, "batch.scheduling_policy", shares, "list_scheduling_policies", "schedulingPolicies[].arn")
    order = [
        {
            "order": 1,
            "computeEnvironment": batch.describe_compute_environments()["computeEnvironments"][0][
                "computeEnvironmentArn"
            ],
        }
    ]
    batch.create_job_queue(
        jobQueueName=name, state="ENABLED", priority=1, computeEnvironmentOrder=order, schedulingPolicyArn=shares
    )
    made(aws, "batch.job_queue", name, "describe_job_queues", "jobQueues[].jobQueueName")
    container = {"image": "job", "vcpus": 1, "memory": 512}
    batch.register_job_definition(jobDefinitionName=name, type="container", containerProperties=container)
    names = "jobDefinitions[].jobDefinitionName"
    made(aws, "batch.job_definition", name, "describe_job_definitions", names, status="ACTIVE")


@mess
def hosted_application(aws: Account) -> None:
    beanstalk, name = aws("elasticbeanstalk"), aws.name("site")
    beanstalk.create_application(ApplicationName=name)
    made(aws, "elasticbeanstalk.application", name, "describe_applications", "Applications[].ApplicationName")
    beanstalk.create_environment(ApplicationName=name, EnvironmentName=name)
    live = "Environments[?Status!='Terminated'].EnvironmentName"
    made(aws, "elasticbeanstalk.environment", name, "describe_environments", live)
