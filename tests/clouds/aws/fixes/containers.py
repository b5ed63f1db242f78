"""ECS and EKS: what their listings leave out, and what keeps a cluster from going."""

from typing import Any

from ..backend import ask, from_moto, moto_backend
from ..call import Call, Refusal, handles
from ..models import Json


@handles("ecs:ListClusters")
def active_clusters(call: Call) -> Json:
    return {"clusterArns": [found.arn for found in moto_backend(call).clusters.values() if found.status != "INACTIVE"]}


@handles("ecs:ListServices")
def active_services(call: Call) -> Json:
    ended = {service.arn for service in moto_backend(call).services.values() if service.status == "INACTIVE"}
    return {"serviceArns": [arn for arn in from_moto(call)["serviceArns"] if arn not in ended]}


@handles("ecs:DescribeCapacityProviders")
def all_capacity_providers(call: Call) -> Json | None:
    if "capacityProviders" in call.params:
        return None
    own = from_moto(call.another(call.name, {"capacityProviders": list(moto_backend(call).capacity_providers)}))
    built_in = [{"name": name, "status": "ACTIVE"} for name in ("FARGATE", "FARGATE_SPOT")]
    return {"capacityProviders": built_in + own["capacityProviders"]}


@handles("ecs:DeleteCluster")
def only_empty_clusters_go(call: Call) -> None:
    cluster = call.params["cluster"]
    if ask(call, "ecs:ListServices", cluster=cluster)["serviceArns"]:
        raise Refusal("ClusterContainsServicesException")
    if ask(call, "ecs:ListTasks", cluster=cluster, desiredStatus="RUNNING")["taskArns"]:
        raise Refusal("ClusterContainsTasksException")
    if ask(call, "ecs:ListContainerInstances", cluster=cluster)["containerInstanceArns"]:
        raise Refusal("ClusterContainsContainerInstancesException")


def kubernetes_cluster(call: Call) -> Any:
    name = call.params.get("clusterName") or call.params["name"]
    if name not in moto_backend(call).clusters:
        raise Refusal("ResourceNotFoundException", f"No cluster found for name: {name}.", 404)
    return moto_backend(call).clusters[name]


def is_protected(call: Call) -> bool:
    return getattr(kubernetes_cluster(call), "deletion_protection", False)


@handles("eks:ListNodegroups", "eks:ListFargateProfiles")
def cluster_must_exist(call: Call) -> None:
    kubernetes_cluster(call)


@handles("eks:CreateCluster", "eks:UpdateClusterConfig")
def set_protection(call: Call) -> Json | None:
    if "deletionProtection" not in call.params:
        return None
    reply = from_moto(call)
    kubernetes_cluster(call).deletion_protection = call.params["deletionProtection"]
    return reply


@handles("eks:DescribeCluster")
def show_protection(call: Call) -> Json:
    return {"cluster": from_moto(call)["cluster"] | {"deletionProtection": is_protected(call)}}


@handles("eks:DeleteCluster")
def protected_clusters_refuse(call: Call) -> None:
    if is_protected(call):
        raise Refusal("InvalidRequestException", "The cluster has deletion protection enabled")
