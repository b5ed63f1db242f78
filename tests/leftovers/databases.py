"""Relational databases and warehouses, and what moves data between them."""

from harness.aws import Account
from harness.messes import database, group, network, role

from . import made, mess

SERVICES = ["rds", "redshift", "dsql", "dms"]
OWNER = {"MasterUsername": "owner", "MasterUserPassword": "not-a-secret-1A"}


def db_subnet_group(aws: Account, subnets: list[str]) -> str:
    name = aws.name("subnets")
    aws("rds").create_db_subnet_group(DBSubnetGroupName=name, DBSubnetGroupDescription="x", SubnetIds=subnets)
    return made(aws, "rds.subnet_group", name, "describe_db_subnet_groups", "DBSubnetGroups[].DBSubnetGroupName")


def aurora(aws: Account, members: int = 1, **options: object) -> str:
    rds, name = aws("rds"), aws.name("aurora")
    rds.create_db_cluster(DBClusterIdentifier=name, Engine="aurora-postgresql", **OWNER, **options)
    for _ in range(members):
        member = aws.name("member")
        rds.create_db_instance(
            DBInstanceIdentifier=member,
            DBClusterIdentifier=name,
            DBInstanceClass="db.r6g.large",
            Engine="aurora-postgresql",
        )
        made(aws, "rds.instance", member, "describe_db_instances", "DBInstances[].DBInstanceIdentifier")
    return made(aws, "rds.cluster", name, "describe_db_clusters", "DBClusters[].DBClusterIdentifier")


def proxy(aws: Account, subnets: list[str]) -> str:
    name = aws.name("proxy")
    aws("rds").create_db_proxy(
        DBProxyName=name,
        EngineFamily="POSTGRESQL",
        Auth=[{"IAMAuth": "REQUIRED"}],
        RoleArn=role(aws)["Arn"],
        VpcSubnetIds=subnets,
    )
    return made(aws, "rds.proxy", name, "describe_db_proxies", "DBProxies[].DBProxyName")


@mess
def protected_database_with_its_groups(aws: Account) -> None:
    rds, (vpc, subnets), name = aws("rds"), network(aws), aws.name("own")
    rds.create_db_parameter_group(DBParameterGroupName=name, DBParameterGroupFamily="postgres16", Description="x")
    made(aws, "rds.parameter_group", name, "describe_db_parameter_groups", "DBParameterGroups[].DBParameterGroupName")
    rds.create_option_group(
        OptionGroupName=name, EngineName="mysql", MajorEngineVersion="8.0", OptionGroupDescription="x"
    )
    made(aws, "rds.option_group", name, "describe_option_groups", "OptionGroupsList[].OptionGroupName")
    source = database(
        aws,
        DeletionProtection=True,
        DBParameterGroupName=name,
        DBSubnetGroupName=db_subnet_group(aws, subnets),
        VpcSecurityGroupIds=[group(aws, vpc)],
    )
    rds.create_db_instance_read_replica(DBInstanceIdentifier=name, SourceDBInstanceIdentifier=source)
    made(aws, "rds.instance", name, "describe_db_instances", "DBInstances[].DBInstanceIdentifier")
    rds.create_db_snapshot(DBSnapshotIdentifier=name, DBInstanceIdentifier=source)
    made(aws, "rds.snapshot", name, "describe_db_snapshots", "DBSnapshots[].DBSnapshotIdentifier")
    rds.create_event_subscription(SubscriptionName=name, SnsTopicArn=f"arn:aws:sns:{aws.region}:{aws.id}:events")
    names = "EventSubscriptionsList[].CustSubscriptionId"
    made(aws, "rds.event_subscription", name, "describe_event_subscriptions", names)
    proxy(aws, subnets)


@mess
def database_in_an_upgrade(aws: Account) -> None:
    rds = aws("rds")
    source = rds.describe_db_instances(DBInstanceIdentifier=database(aws))["DBInstances"][0]["DBInstanceArn"]
    upgrade = rds.create_blue_green_deployment(BlueGreenDeploymentName=aws.name("upgrade"), Source=source)
    upgrade = upgrade["BlueGreenDeployment"]
    ids = "BlueGreenDeployments[].BlueGreenDeploymentIdentifier"
    made(
        aws,
        "rds.blue_green_deployment",
        upgrade["BlueGreenDeploymentIdentifier"],
        "describe_blue_green_deployments",
        ids,
    )
    made(aws, "rds.instance", upgrade["Target"], "describe_db_instances", "DBInstances[].DBInstanceArn")


@mess
def backup_kept_after_its_database(aws: Account) -> None:
    rds, name = aws("rds"), aws.name("former")
    rds.create_db_instance(DBInstanceIdentifier=name, DBInstanceClass="db.t3.micro", Engine="postgres", **OWNER)
    rds.delete_db_instance(DBInstanceIdentifier=name, SkipFinalSnapshot=True, DeleteAutomatedBackups=False)
    names = "DBInstanceAutomatedBackups[].DBInstanceIdentifier"
    made(aws, "rds.retained_backup", name, "describe_db_instance_automated_backups", names)


@mess
def stopped_and_protected_cluster(aws: Account) -> None:
    rds, name = aws("rds"), aws.name("own")
    rds.create_db_cluster_parameter_group(
        DBClusterParameterGroupName=name, DBParameterGroupFamily="aurora-postgresql16", Description="x"
    )
    names = "DBClusterParameterGroups[].DBClusterParameterGroupName"
    made(aws, "rds.cluster_parameter_group", name, "describe_db_cluster_parameter_groups", names)
    cluster = aurora(aws, 2, DeletionProtection=True, DBClusterParameterGroupName=name)
    rds.create_db_cluster_snapshot(DBClusterSnapshotIdentifier=name, DBClusterIdentifier=cluster)
    names = "DBClusterSnapshots[].DBClusterSnapshotIdentifier"
    made(aws, "rds.cluster_snapshot", name, "describe_db_cluster_snapshots", names)
    rds.stop_db_cluster(DBClusterIdentifier=cluster)


@mess
def global_and_sharded_clusters(aws: Account) -> None:
    rds, name = aws("rds"), aws.name("global")
    rds.create_global_cluster(GlobalClusterIdentifier=name, Engine="aurora-postgresql", DeletionProtection=True)
    made(aws, "rds.global_cluster", name, "describe_global_clusters", "GlobalClusters[].GlobalClusterIdentifier")
    aurora(aws, GlobalClusterIdentifier=name)
    rds.create_db_shard_group(DBShardGroupIdentifier=name, DBClusterIdentifier=aurora(aws, 0), MaxACU=16)
    made(aws, "rds.shard_group", name, "describe_db_shard_groups", "DBShardGroups[].DBShardGroupIdentifier")


@mess
def paused_warehouse(aws: Account) -> None:
    redshift, name = aws("redshift"), aws.name("warehouse")
    redshift.create_cluster_subnet_group(ClusterSubnetGroupName=name, Description="x", SubnetIds=network(aws)[1])
    redshift.create_cluster_parameter_group(
        ParameterGroupName=name, ParameterGroupFamily="redshift-2.0", Description="x"
    )
    redshift.create_snapshot_copy_grant(SnapshotCopyGrantName=name)
    redshift.create_cluster(
        ClusterIdentifier=name,
        NodeType="ra3.large",
        ClusterSubnetGroupName=name,
        ClusterParameterGroupName=name,
        **OWNER,
    )
    redshift.create_cluster_snapshot(SnapshotIdentifier=name, ClusterIdentifier=name)
    redshift.pause_cluster(ClusterIdentifier=name)
    for kind, operation, path in (
        ("cluster", "clusters", "Clusters[].ClusterIdentifier"),
        ("snapshot", "cluster_snapshots", "Snapshots[].SnapshotIdentifier"),
        ("subnet_group", "cluster_subnet_groups", "ClusterSubnetGroups[].ClusterSubnetGroupName"),
        ("parameter_group", "cluster_parameter_groups", "ParameterGroups[].ParameterGroupName"),
        ("snapshot_copy_grant", "snapshot_copy_grants", "SnapshotCopyGrants[].SnapshotCopyGrantName"),
    ):
        made(aws, f"redshift.{kind}", name, f"describe_{operation}", path)


@mess
def distributed_database(aws: Account) -> None:
    cluster = aws("dsql").create_cluster(deletionProtectionEnabled=True)["identifier"]
    made(aws, "dsql.cluster", cluster, "list_clusters", "clusters[].identifier")
    target = {"streamArn": f"arn:aws:kinesis:{aws.region}:{aws.id}:stream/changes", "roleArn": role(aws)["Arn"]}
    stream = aws("dsql").create_stream(
        clusterIdentifier=cluster, targetDefinition={"kinesis": target}, ordering="UNORDERED", format="JSON"
    )
    ids = "streams[].streamIdentifier"
    made(aws, "dsql.stream", stream["streamIdentifier"], "list_streams", ids, clusterIdentifier=cluster)


@mess
def running_migration(aws: Account) -> None:
    dms, name = aws("dms"), aws.name("migration")
    dms.create_replication_subnet_group(
        ReplicationSubnetGroupIdentifier=name, ReplicationSubnetGroupDescription="x", SubnetIds=network(aws)[1]
    )
    machine = dms.create_replication_instance(
        ReplicationInstanceIdentifier=name,
        ReplicationInstanceClass="dms.t3.micro",
        ReplicationSubnetGroupIdentifier=name,
    )["ReplicationInstance"]["ReplicationInstanceArn"]
    source, target = (
        dms.create_endpoint(EndpointIdentifier=aws.name(end), EndpointType=end, EngineName="postgres")["Endpoint"]
        for end in ("source", "target")
    )
    task = dms.create_replication_task(
        ReplicationTaskIdentifier=name,
        SourceEndpointArn=source["EndpointArn"],
        TargetEndpointArn=target["EndpointArn"],
        ReplicationInstanceArn=machine,
        MigrationType="cdc",
        TableMappings="{}",
    )["ReplicationTask"]["ReplicationTaskArn"]
    dms.start_replication_task(ReplicationTaskArn=task, StartReplicationTaskType="start-replication")
    groups, machines = "ReplicationSubnetGroups[].ReplicationSubnetGroupIdentifier", "ReplicationInstances[]"
    made(aws, "dms.subnet_group", name, "describe_replication_subnet_groups", groups)
    made(
        aws, "dms.replication_instance", machine, "describe_replication_instances", f"{machines}.ReplicationInstanceArn"
    )
    made(aws, "dms.task", task, "describe_replication_tasks", "ReplicationTasks[].ReplicationTaskArn")
    for end in (source, target):
        made(aws, "dms.endpoint", end["EndpointArn"], "describe_endpoints", "Endpoints[].EndpointArn")
