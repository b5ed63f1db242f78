"""Things in networks, databases and at the edge that moto can make but not delete, or never finishes deleting."""

from typing import Any

from ..backend import from_moto, moto_backend
from ..call import Call, Refusal, handles
from ..models import Json

# The call, moto's table, and the parameter that holds the key.
PLAIN = {
    "ec2:DeleteTrafficMirrorFilter": ("traffic_mirror_filters", "TrafficMirrorFilterId"),
    "ec2:DeleteTrafficMirrorTarget": ("traffic_mirror_targets", "TrafficMirrorTargetId"),
    "rds:DeleteDBShardGroup": ("shard_groups", "DBShardGroupIdentifier"),
    "elasticache:DeleteCacheSubnetGroup": ("cache_subnet_groups", "CacheSubnetGroupName"),
    "workspaces:DeleteWorkspaceImage": ("workspace_images", "ImageId"),
    "route53resolver:DeleteResolverQueryLogConfig": ("resolver_query_log_configs", "ResolverQueryLogConfigId"),
}
UNFINISHED = {
    "elasticache:DeleteCacheCluster": ("cache_clusters", "CacheClusterId"),
    "elasticache:DeleteReplicationGroup": ("replication_groups", "ReplicationGroupId"),
    "elasticache:DeleteUser": ("users", "UserId"),
    "dsql:DeleteCluster": ("clusters", "identifier"),
}


def drop(table: dict[str, Any], **attributes: str) -> Json:
    keys = [key for key, item in table.items() if all(getattr(item, name) == attributes[name] for name in attributes)]
    if not keys:
        raise Refusal("ResourceNotFoundException", f"nothing has {attributes}")
    del table[keys[0]]
    return {}


@handles(*PLAIN, *UNFINISHED)
def delete_by_key(call: Call) -> Json:
    reply = from_moto(call) if call.name in UNFINISHED else {}
    table, parameter = (PLAIN | UNFINISHED)[call.name]
    if not getattr(moto_backend(call), table).pop(call.params[parameter], None):
        raise Refusal("ResourceNotFoundException", f"{call.params[parameter]} does not exist")
    return reply


@handles("dsql:DeleteStream")
def delete_stream(call: Call) -> Json:
    reply = from_moto(call)
    del moto_backend(call).clusters[call.params["clusterIdentifier"]].streams[call.params["streamIdentifier"]]
    return reply


@handles("opensearchserverless:DeleteSecurityPolicy")
def delete_search_policy(call: Call) -> Json:
    if call.params["type"] == "encryption" and moto_backend(call).collections:
        raise Refusal("ConflictException", "The policy is in use by a collection")
    return drop(moto_backend(call).security_policies, name=call.params["name"], type=call.params["type"])


@handles("opensearchserverless:ListVpcEndpoints")
def list_search_endpoints(call: Call) -> Json:
    return {"vpcEndpointSummaries": [endpoint.to_dict() for endpoint in moto_backend(call).os_endpoints.values()]}


@handles("opensearchserverless:DeleteVpcEndpoint")
def delete_search_endpoint(call: Call) -> Json:
    return drop(moto_backend(call).os_endpoints, id=call.params["id"])


@handles("cloudhsmv2:DeleteBackup")
def schedule_hsm_backup(call: Call) -> Json:
    moto_backend(call).backups[call.params["BackupId"]].backup_state = "PENDING_DELETION"
    return {}


@handles("route53resolver:DisassociateResolverQueryLogConfig")
def stop_query_logging(call: Call) -> Json:
    return drop(
        moto_backend(call).resolver_query_log_config_associations,
        resolver_query_log_config_id=call.params["ResolverQueryLogConfigId"],
        resource_id=call.params["ResourceId"],
    )


@handles("cloudfront:DeleteKeyGroup")
def delete_key_group(call: Call) -> Json:
    from moto.cloudfront.models import cloudfront_backends

    groups = cloudfront_backends[call.account]["aws"].key_groups
    if not call.params.get("IfMatch"):
        raise Refusal("InvalidIfMatchVersion")
    return drop(groups, id=call.params["Id"])


@handles("elasticbeanstalk:DescribeEnvironments")
def environments_have_ids(call: Call) -> None:
    for environment in moto_backend(call).describe_environments():
        environment.environment_id = f"e-{environment.environment_name}"


@handles("elasticbeanstalk:TerminateEnvironment")
def terminate_environment(call: Call) -> Json:
    for environment in moto_backend(call).describe_environments():
        if environment.environment_id == call.params["EnvironmentId"]:
            environment.status = "Terminated"
    return {}


def firewall(call: Call) -> Any:
    return moto_backend(call).describe_firewall(None, call.params["FirewallArn"])


def log_destinations(configuration: Json | None) -> int:
    return len((configuration or {}).get("LogDestinationConfigs", []))


@handles("network-firewall:UpdateFirewallDeleteProtection")
def protect_firewall(call: Call) -> Json:
    firewall(call).delete_protection = call.params["DeleteProtection"]
    return {}


@handles("network-firewall:UpdateLoggingConfiguration")
def one_destination_a_call(call: Call) -> None:
    before, after = firewall(call).logging_configs, call.params.get("LoggingConfiguration")
    if abs(log_destinations(before) - log_destinations(after)) > 1:
        raise Refusal("InvalidRequestException", "Only one log destination can be changed at a time")


@handles("network-firewall:DeleteFirewall")
def delete_firewall(call: Call) -> Json:
    if firewall(call).delete_protection or log_destinations(firewall(call).logging_configs):
        raise Refusal("InvalidOperationException", "The firewall is protected, or has a logging configuration")
    return drop(moto_backend(call).firewalls, arn=call.params["FirewallArn"])
