"""Refusals on which cleaners get stuck in real accounts."""

from ..backend import moto_backend
from ..call import Call, Refusal, handles
from ..models import Json


@handles("rds:DeleteDBCluster", "rds:ModifyDBCluster", "rds:DeleteDBInstance")
def stopped_clusters_refuse(call: Call) -> None:
    rds = moto_backend(call)
    member = rds.databases.get(call.params.get("DBInstanceIdentifier", ""))
    name = member.db_cluster_identifier if member else call.params.get("DBClusterIdentifier")
    if name and name in rds.clusters and rds.clusters[name].status == "stopped":
        raise Refusal("InvalidDBClusterStateFault", f"Db cluster {name} is in stopped state")


@handles("bedrock-agent:DeleteKnowledgeBase")
def knowledge_bases_need_their_store(call: Call) -> Json | None:
    base = moto_backend(call).knowledge_bases.get(call.params["knowledgeBaseId"])
    store = base and (base.storage_configuration or {}).get("opensearchServerlessConfiguration")
    if not store:
        return None
    collection = store["collectionArn"].rpartition("/")[2]
    made = moto_backend(call, "opensearchserverless").collections
    if collection in made or f":{call.account}:" not in store["collectionArn"]:
        return None
    base.status = "DELETE_UNSUCCESSFUL"
    return {"knowledgeBaseId": base.knowledge_base_id, "status": "DELETING"}


@handles("events:DeleteRule", "events:RemoveTargets")
def managed_rules_need_force(call: Call) -> None:
    bus = moto_backend(call).event_buses.get(call.params.get("EventBusName", "default"))
    rule = bus and bus.rules.get(call.params.get("Name") or call.params["Rule"])
    if rule and rule.managed_by and not call.params.get("Force"):
        raise Refusal(
            "ManagedRuleException", f"{rule.name} is a managed rule. Set 'force' parameter to true to override."
        )
