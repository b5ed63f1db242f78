"""Functions, and what calls them, feeds them and records them."""

from harness.aws import Account
from harness.messes import ALLOW, function, role
from leftovers import made, mess

SERVICES = ["apigateway", "kinesis", "lambda", "logs", "sns", "sqs", "stepfunctions"]


@mess
def function_on_a_queue(aws: Account) -> None:
    name = made(aws, "lambda.function", function(aws, role(aws)["Arn"]), "list_functions", "Functions[].FunctionName")
    url = made(aws, "sqs.queue", aws("sqs").create_queue(QueueName="jobs")["QueueUrl"], "list_queues", "QueueUrls")
    arn = aws("sqs").get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    mapping = aws("lambda").create_event_source_mapping(FunctionName=name, EventSourceArn=arn)["UUID"]
    made(aws, "lambda.event_source_mapping", mapping, "list_event_source_mappings", "EventSourceMappings[].UUID")
    for _ in range(2):
        layer = aws("lambda").publish_layer_version(LayerName="shared", Content={"ZipFile": b"x"})["LayerVersionArn"]
        versions = "LayerVersions[].LayerVersionArn"
        made(aws, "lambda.layer_version", layer, "list_layer_versions", versions, LayerName="shared")

    sns = aws("sns")
    topic = made(aws, "sns.topic", sns.create_topic(Name="news")["TopicArn"], "list_topics", "Topics[].TopicArn")
    subscription = sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn)["SubscriptionArn"]
    made(aws, "sns.subscription", subscription, "list_subscriptions", "Subscriptions[].SubscriptionArn")


@mess
def push_application(aws: Account) -> None:
    arn = aws("sns").create_platform_application(Name="app", Platform="GCM", Attributes={})["PlatformApplicationArn"]
    arns = "PlatformApplications[].PlatformApplicationArn"
    made(aws, "sns.platform_application", arn, "list_platform_applications", arns)


@mess
def more_streams_than_a_page(aws: Account) -> None:
    for number in range(12):
        aws("kinesis").create_stream(StreamName=f"events-{number}", ShardCount=1)
        made(aws, "kinesis.stream", f"events-{number}", "list_streams", "StreamNames", Limit=100)


@mess
def running_state_machine(aws: Account) -> None:
    flows, definition = aws("stepfunctions"), '{"StartAt":"a","States":{"a":{"Type":"Succeed"}}}'
    arn = flows.create_state_machine(name="flow", roleArn=role(aws)["Arn"], definition=definition)["stateMachineArn"]
    flows.start_execution(stateMachineArn=arn)
    made(aws, "stepfunctions.state_machine", arn, "list_state_machines", "stateMachines[].stateMachineArn")
    arn = flows.create_activity(name="review")["activityArn"]
    made(aws, "stepfunctions.activity", arn, "list_activities", "activities[].activityArn")


@mess
def api_with_a_plan(aws: Account) -> None:
    gateway, ids = aws("apigateway"), "items[].id"
    made(aws, "apigateway.rest_api", gateway.create_rest_api(name="api")["id"], "get_rest_apis", ids)
    made(aws, "apigateway.api_key", gateway.create_api_key(name="key")["id"], "get_api_keys", ids)
    made(aws, "apigateway.usage_plan", gateway.create_usage_plan(name="plan")["id"], "get_usage_plans", ids)
    made(aws, "apigateway.vpc_link", gateway.create_vpc_link(name="link", targetArns=["x"])["id"], "get_vpc_links", ids)
    gateway.create_domain_name(domainName="api.example.com")
    made(aws, "apigateway.domain_name", "api.example.com", "get_domain_names", "items[].domainName")
    arn = role(aws)["Arn"]
    gateway.update_account(patchOperations=[{"op": "replace", "path": "/cloudwatchRoleArn", "value": arn}])
    made(aws, "apigateway.log_role", arn, "get_account", "[cloudwatchRoleArn]")


@mess
def logs_and_their_deliveries(aws: Account) -> None:
    logs = aws("logs")
    logs.create_log_group(logGroupName="/app")
    made(aws, "logs.log_group", "/app", "describe_log_groups", "logGroups[].logGroupName")
    logs.put_resource_policy(policyName="writers", policyDocument=ALLOW)
    made(aws, "logs.resource_policy", "writers", "describe_resource_policies", "resourcePolicies[].policyName")
    stream = f"arn:aws:kinesis:{aws.region}:{aws.id}:stream/events-0"
    logs.put_destination(destinationName="feed", targetArn=stream, roleArn=role(aws)["Arn"])
    made(aws, "logs.destination", "feed", "describe_destinations", "destinations[].destinationName")

    site = f"arn:aws:cloudfront::{aws.id}:distribution/E1"
    logs.put_delivery_source(name="site", resourceArn=site, logType="ACCESS_LOGS")
    bucket = {"destinationResourceArn": "arn:aws:s3:::archive"}
    archive = logs.put_delivery_destination(name="archive", deliveryDestinationConfiguration=bucket)
    delivery = logs.create_delivery(
        deliverySourceName="site", deliveryDestinationArn=archive["deliveryDestination"]["arn"]
    )
    made(aws, "logs.delivery_source", "site", "describe_delivery_sources", "deliverySources[].name")
    made(aws, "logs.delivery_destination", "archive", "describe_delivery_destinations", "deliveryDestinations[].name")
    made(aws, "logs.delivery", delivery["delivery"]["id"], "describe_deliveries", "deliveries[].id")
