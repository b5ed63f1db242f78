"""RDS and Redshift: listings that moto gets wrong, and what guards a cluster."""

from ..backend import from_moto, moto_backend
from ..call import Call, Refusal, handles
from ..models import Json


@handles("rds:DescribeOptionGroups")
def all_option_groups(call: Call) -> Json | None:
    if call.params.get("OptionGroupName"):
        return None
    names = ["default:postgres-16", *moto_backend(call).option_groups]
    return {"OptionGroupsList": [{"OptionGroupName": name} for name in names]}


@handles("rds:DescribeDBInstanceAutomatedBackups")
def backups_are_retained_after_their_instance(call: Call) -> Json:
    backups = from_moto(call).get("DBInstanceAutomatedBackups", [])
    for backup in backups:
        name = backup["DBInstanceIdentifier"]
        backup["Status"] = "active" if name in moto_backend(call).databases else "retained"
        backup["DBInstanceAutomatedBackupsArn"] = f"arn:aws:rds:{call.region}:{call.account}:auto-backup:{name}"
    return {"DBInstanceAutomatedBackups": backups}


@handles("rds:DeleteDBInstanceAutomatedBackup")
def delete_retained_backup(call: Call) -> Json:
    rds, name = moto_backend(call), call.params["DBInstanceAutomatedBackupsArn"].rpartition(":")[2]
    for key, snapshot in list(rds.database_snapshots.items()):
        if (snapshot.db_instance_identifier, snapshot.snapshot_type) == (name, "automated"):
            del rds.database_snapshots[key]
    return {}


@handles("rds:ModifyGlobalCluster")
def protect_global_cluster(call: Call) -> Json:
    cluster = moto_backend(call).global_clusters[call.params["GlobalClusterIdentifier"]]
    cluster.deletion_protection = call.params.get("DeletionProtection", cluster.deletion_protection)
    return {}


@handles("rds:DeleteGlobalCluster")
def protected_global_clusters_refuse(call: Call) -> None:
    cluster = moto_backend(call).global_clusters.get(call.params["GlobalClusterIdentifier"])
    if not cluster:
        raise Refusal("GlobalClusterNotFoundFault", status=404)
    if cluster.deletion_protection:
        raise Refusal("InvalidParameterCombination", "Cannot delete protected Global Cluster")


@handles("redshift:DescribeClusterSnapshots")
def snapshots_of_one_kind(call: Call) -> Json:
    wanted = call.params.get("SnapshotType")
    return {"Snapshots": [found for found in from_moto(call)["Snapshots"] if wanted in (None, found["SnapshotType"])]}
