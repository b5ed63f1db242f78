"""Bedrock's data sources, and Comprehend."""

import uuid
from datetime import UTC, datetime

from ..backend import ask, from_moto, moto_backend
from ..call import Call, Refusal, handles
from ..models import Json
from ..shelves import shelf


@handles("bedrock-agent:CreateKnowledgeBase")
def knowledge_bases_take_vector_buckets(call: Call) -> Json | None:
    store = call.params.get("storageConfiguration", {})
    if store.get("type") != "S3_VECTORS":
        return None
    made = ask(call, call.name, **call.params | {"storageConfiguration": {"type": "RDS"}})
    moto_backend(call).knowledge_bases[made["knowledgeBase"]["knowledgeBaseId"]].storage_configuration = store
    return made


def data_source(call: Call) -> Json:
    if (found := shelf(call, "data source").get(call.params["dataSourceId"])) is None:
        raise Refusal("ResourceNotFoundException", status=404)
    return found


@handles("bedrock-agent:CreateDataSource")
def create_data_source(call: Call) -> Json:
    made: Json = {"dataSourceId": uuid.uuid4().hex[:10], "status": "AVAILABLE", "updatedAt": datetime.now(UTC)}
    made = {"dataDeletionPolicy": "DELETE"} | call.params | made
    shelf(call, "data source")[made["dataSourceId"]] = made
    return {"dataSource": made}


@handles("bedrock-agent:ListDataSources")
def list_data_sources(call: Call) -> Json:
    sources, base = shelf(call, "data source").values(), call.params["knowledgeBaseId"]
    return {"dataSourceSummaries": [source for source in sources if source["knowledgeBaseId"] == base]}


@handles("bedrock-agent:GetDataSource")
def get_data_source(call: Call) -> Json:
    return {"dataSource": data_source(call)}


@handles("bedrock-agent:UpdateDataSource")
def update_data_source(call: Call) -> Json:
    source = data_source(call)
    if source.get("vectorIngestionConfiguration") != call.params.get("vectorIngestionConfiguration"):
        raise Refusal("ValidationException", "The chunking configuration cannot be updated once created.")
    source.update(call.params)
    return {"dataSource": source}


@handles("bedrock-agent:DeleteDataSource")
def delete_data_source(call: Call) -> Json:
    """The worst case: the vector store is out of reach, so only a source that leaves it alone can go."""
    source = data_source(call)
    if source["dataDeletionPolicy"] == "RETAIN":
        del shelf(call, "data source")[source["dataSourceId"]]
    else:
        source["status"] = "DELETE_UNSUCCESSFUL"
    return source | {"status": "DELETING"}


@handles("comprehend:StopTrainingDocumentClassifier")
def classifiers_stop(call: Call) -> Json:
    moto_backend(call).classifiers[call.params["DocumentClassifierArn"]].status = "STOPPED"
    return {}


DETECTIONS = ("DominantLanguage", "Entities", "KeyPhrases", "PiiEntities", "Sentiment", "TargetedSentiment")


@handles(*(f"comprehend:Stop{kind}DetectionJob" for kind in DETECTIONS))
def detections_stop(call: Call) -> Json:
    """moto leaves them in STOP_REQUESTED for ever."""
    requested = from_moto(call)
    moto_backend(call).jobs[call.params["JobId"]].job_status = "STOPPED"
    return requested


@handles("bedrock:StopModelCustomizationJob", "bedrock:DeleteCustomModel")
def jobs_and_models_go_by_arn_too(call: Call) -> Json | None:
    names = {key: value.rpartition("/")[2] for key, value in call.params.items()}
    return None if names == call.params else ask(call, call.name, **names)
