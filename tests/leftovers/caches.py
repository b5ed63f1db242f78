"""Caches, search engines and message brokers."""

import json

from harness.aws import Account
from harness.messes import network

from . import made, mess

SERVICES = ["elasticache", "memorydb", "opensearch", "opensearchserverless", "kafka", "mq"]
PASSWORD = "not-a-secret-at-all"


@mess
def caches(aws: Account) -> None:
    cache, name, alone = aws("elasticache"), aws.name("cache"), aws.name("alone")
    cache.create_cache_subnet_group(
        CacheSubnetGroupName=name, CacheSubnetGroupDescription="x", SubnetIds=network(aws)[1]
    )
    machine = {"Engine": "redis", "CacheNodeType": "cache.t4g.micro", "CacheSubnetGroupName": name}
    cache.create_replication_group(
        ReplicationGroupId=name, ReplicationGroupDescription="x", NumCacheClusters=2, **machine
    )
    cache.create_cache_cluster(CacheClusterId=alone, NumCacheNodes=1, **machine)
    cache.create_snapshot(SnapshotName=name, CacheClusterId=alone)
    cache.create_user(UserId=name, UserName=name, Engine="redis", AccessString="on ~* +@all", Passwords=[PASSWORD])
    made(aws, "elasticache.cluster", alone, "describe_cache_clusters", "CacheClusters[].CacheClusterId")
    for kind, operation, path in (
        ("subnet_group", "cache_subnet_groups", "CacheSubnetGroups[].CacheSubnetGroupName"),
        ("replication_group", "replication_groups", "ReplicationGroups[].ReplicationGroupId"),
        ("snapshot", "snapshots", "Snapshots[].SnapshotName"),
        ("user", "users", "Users[].UserId"),
    ):
        made(aws, f"elasticache.{kind}", name, f"describe_{operation}", path)
    aws.must_stay("default", "elasticache", "describe_users", "Users[].UserId")


@mess
def durable_cache(aws: Account) -> None:
    memory, name = aws("memorydb"), aws.name("memory")
    memory.create_subnet_group(SubnetGroupName=name, SubnetIds=network(aws)[1])
    memory.create_cluster(ClusterName=name, NodeType="db.t4g.small", ACLName="open-access", SubnetGroupName=name)
    memory.create_snapshot(ClusterName=name, SnapshotName=name)
    login = {"Type": "password", "Passwords": [PASSWORD]}
    memory.create_user(UserName=name, AccessString="on ~* +@all", AuthenticationMode=login)
    for kind in ("subnet_group", "cluster", "snapshot", "user"):
        made(aws, f"memorydb.{kind}", name, f"describe_{kind}s", f"{kind.title().replace('_', '')}s[].Name")


@mess
def search_domain(aws: Account) -> None:
    name = aws.name("search")
    aws("opensearch").create_domain(DomainName=name)
    made(aws, "opensearch.domain", name, "list_domain_names", "DomainNames[].DomainName")


@mess
def search_collection(aws: Account) -> None:
    search, name, (vpc, subnets) = aws("opensearchserverless"), aws.name("vectors"), network(aws)
    policy = {"Rules": [{"ResourceType": "collection", "Resource": [f"collection/{name}"]}], "KmsARN": "alias/search"}
    search.create_security_policy(name=name, type="encryption", policy=json.dumps(policy))
    names = "securityPolicySummaries[].name"
    made(aws, "opensearchserverless.security_policy", name, "list_security_policies", names, type="encryption")
    search.create_collection(name=name)
    made(aws, "opensearchserverless.collection", name, "list_collections", "collectionSummaries[].name")
    search.create_vpc_endpoint(name=name, vpcId=vpc, subnetIds=subnets)
    made(aws, "opensearchserverless.vpc_endpoint", name, "list_vpc_endpoints", "vpcEndpointSummaries[].name")


@mess
def kafka_clusters(aws: Account) -> None:
    _, subnets = network(aws)
    brokers = {"InstanceType": "kafka.m5.large", "ClientSubnets": subnets}
    for shape in (
        {"Provisioned": {"BrokerNodeGroupInfo": brokers, "KafkaVersion": "3.7.x", "NumberOfBrokerNodes": 2}},
        {"Serverless": {"VpcConfigs": [{"SubnetIds": subnets}]}},
    ):
        arn = aws("kafka").create_cluster_v2(ClusterName=aws.name("events"), **shape)["ClusterArn"]
        made(aws, "kafka.cluster", arn, "list_clusters_v2", "ClusterInfoList[].ClusterArn")


@mess
def message_broker(aws: Account) -> None:
    mq, name = aws("mq"), aws.name("broker")
    engine = {"EngineType": "ACTIVEMQ", "EngineVersion": "5.18"}
    settings = mq.create_configuration(Name=name, **engine)["Id"]
    made(aws, "mq.configuration", settings, "list_configurations", "Configurations[].Id")
    broker = mq.create_broker(
        BrokerName=name,
        DeploymentMode="SINGLE_INSTANCE",
        HostInstanceType="mq.t3.micro",
        PubliclyAccessible=False,
        Users=[{"Username": "owner", "Password": PASSWORD}],
        Configuration={"Id": settings, "Revision": 1},
        **engine,
    )
    made(aws, "mq.broker", broker["BrokerId"], "list_brokers", "BrokerSummaries[].BrokerId")
