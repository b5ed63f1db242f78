"""Bedrock: an agent with a knowledge base, tuned models, and AgentCore."""

from harness.aws import Account
from harness.messes import bucket, role

from . import made, mess

SERVICES = ["bedrock", "bedrock-agent", "bedrock-agentcore-control", "s3vectors"]
MODEL = "arn:aws:bedrock:us-east-1::foundation-model/amazon.titan-embed-text-v2:0"


def vector_index(aws: Account) -> str:
    vectors, store = aws("s3vectors"), {"vectorBucketName": aws.name("vectors")}
    vectors.create_vector_bucket(**store)
    buckets = ("list_vector_buckets", "vectorBuckets[].vectorBucketName")
    made(aws, "s3vectors.vector_bucket", store["vectorBucketName"], *buckets)
    vectors.create_index(indexName="manuals", dataType="float32", dimension=2, distanceMetric="cosine", **store)
    vectors.put_vectors(indexName="manuals", vectors=[{"key": "a", "data": {"float32": [0.5, 1]}}], **store)
    index = vectors.get_index(indexName="manuals", **store)["index"]["indexArn"]
    return made(aws, "s3vectors.index", index, "list_indexes", "indexes[].indexArn", **store)


@mess
def agent_with_a_knowledge_base(aws: Account) -> None:
    agents, runner = aws("bedrock-agent"), role(aws)["Arn"]
    base = agents.create_knowledge_base(
        name=aws.name("manuals"),
        roleArn=runner,
        knowledgeBaseConfiguration={"type": "VECTOR", "vectorKnowledgeBaseConfiguration": {"embeddingModelArn": MODEL}},
        storageConfiguration={"type": "S3_VECTORS", "s3VectorsConfiguration": {"indexArn": vector_index(aws)}},
    )["knowledgeBase"]["knowledgeBaseId"]
    made(aws, "bedrock-agent.knowledge_base", base, "list_knowledge_bases", "knowledgeBaseSummaries[].knowledgeBaseId")
    source = agents.create_data_source(
        knowledgeBaseId=base,
        name="pages",
        dataSourceConfiguration={"type": "S3", "s3Configuration": {"bucketArn": f"arn:aws:s3:::{bucket(aws)}"}},
        vectorIngestionConfiguration={"chunkingConfiguration": {"chunkingStrategy": "NONE"}},
    )["dataSource"]["dataSourceId"]
    sources = ("list_data_sources", "dataSourceSummaries[].dataSourceId")
    made(aws, "bedrock-agent.data_source", source, *sources, knowledgeBaseId=base)
    agent = agents.create_agent(agentName=aws.name("helper"), agentResourceRoleArn=runner)["agent"]["agentId"]
    made(aws, "bedrock-agent.agent", agent, "list_agents", "agentSummaries[].agentId")


@mess
def tuned_model_and_logging(aws: Account) -> None:
    bedrock, name, data = aws("bedrock"), aws.name("tuned"), bucket(aws)
    bedrock.create_model_customization_job(
        jobName=name,
        customModelName=name,
        roleArn=role(aws)["Arn"],
        baseModelIdentifier="amazon.titan-text-express-v1",
        trainingDataConfig={"s3Uri": f"s3://{data}/in"},
        outputDataConfig={"s3Uri": f"s3://{data}/out"},
        hyperParameters={"epochCount": "1"},
    )
    running = "modelCustomizationJobSummaries[?status == 'InProgress'].jobName"
    made(aws, "bedrock.customization_job", name, "list_model_customization_jobs", running)
    made(aws, "bedrock.custom_model", name, "list_custom_models", "modelSummaries[].modelName")
    bedrock.put_model_invocation_logging_configuration(loggingConfig={"s3Config": {"bucketName": data}})
    logging = ("get_model_invocation_logging_configuration", "[loggingConfig.s3Config.bucketName]")
    made(aws, "bedrock.invocation_logging", data, *logging)


@mess
def hosted_agent(aws: Account) -> None:
    core, runner = aws("bedrock-agentcore-control"), role(aws)["Arn"]

    def listed(kind: str, value: str, operation: str, path: str, **arguments: str) -> str:
        return made(aws, f"bedrock-agentcore-control.{kind}", value, operation, path, **arguments)

    runtime = core.create_agent_runtime(
        agentRuntimeName="helper",
        agentRuntimeArtifact={"containerConfiguration": {"containerUri": "public.ecr.aws/example/helper:1"}},
        roleArn=runner,
        networkConfiguration={"networkMode": "PUBLIC"},
    )["agentRuntimeId"]
    listed("agent_runtime", runtime, "list_agent_runtimes", "agentRuntimes[].agentRuntimeId")
    core.create_agent_runtime_endpoint(agentRuntimeId=runtime, name="live")
    endpoints = ("list_agent_runtime_endpoints", "runtimeEndpoints[].name")
    listed("agent_runtime_endpoint", "live", *endpoints, agentRuntimeId=runtime)
    gateway = core.create_gateway(name="tools", roleArn=runner, protocolType="MCP", authorizerType="AWS_IAM")
    gateway = listed("gateway", gateway["gatewayId"], "list_gateways", "items[].gatewayId")
    server = {"mcp": {"mcpServer": {"endpoint": "https://tools.example.com/mcp"}}}
    core.create_gateway_target(gatewayIdentifier=gateway, name="search", targetConfiguration=server)
    listed("gateway_target", "search", "list_gateway_targets", "items[].name", gatewayIdentifier=gateway)
    memory = core.create_memory(name="chats", eventExpiryDuration=30)["memory"]["id"]
    listed("memory", memory, "list_memories", "memories[].id")
