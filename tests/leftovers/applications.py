"""Serverless applications: their APIs, sign-in, mail, events and alarms."""

import json
from datetime import UTC, datetime, timedelta

from harness.aws import Account
from harness.messes import group, network, role

from . import made, mess

SERVICES = "apigatewayv2 appsync cloudwatch cognito-identity cognito-idp events pipes scheduler ses sesv2".split()  # noqa: SIM905


def queue_arn(aws: Account) -> str:
    return f"arn:aws:sqs:{aws.region}:{aws.id}:{aws.name('jobs')}"


@mess
def http_api(aws: Account) -> None:
    gateway, domain, (vpc, subnets) = aws("apigatewayv2"), aws.name("api") + ".example.com", network(aws)
    link = gateway.create_vpc_link(Name="inside", SubnetIds=subnets, SecurityGroupIds=[group(aws, vpc)])["VpcLinkId"]
    made(aws, "apigatewayv2.vpc_link", link, "get_vpc_links", "Items[].VpcLinkId")
    api = gateway.create_api(Name="orders", ProtocolType="HTTP")["ApiId"]
    made(aws, "apigatewayv2.api", api, "get_apis", "Items[].ApiId")
    gateway.create_stage(ApiId=api, StageName="live")
    gateway.create_domain_name(DomainName=domain)
    made(aws, "apigatewayv2.domain_name", domain, "get_domain_names", "Items[].DomainName")
    mapping = gateway.create_api_mapping(ApiId=api, DomainName=domain, Stage="live", ApiMappingKey="v1")["ApiMappingId"]
    made(aws, "apigatewayv2.api_mapping", mapping, "get_api_mappings", "Items[].ApiMappingId", DomainName=domain)


@mess
def graphql(aws: Account) -> None:
    appsync = aws("appsync")
    api = appsync.create_graphql_api(name="orders", authenticationType="API_KEY")["graphqlApi"]["apiId"]
    made(aws, "appsync.graphql_api", api, "list_graphql_apis", "graphqlApis[].apiId")
    appsync.create_api_cache(apiId=api, ttl=60, apiCachingBehavior="FULL_REQUEST_CACHING", type="SMALL")
    made(aws, "appsync.api_cache", "SMALL", "get_api_cache", "[apiCache.type]", apiId=api)
    modes = ("authProviders", "connectionAuthModes", "defaultPublishAuthModes", "defaultSubscribeAuthModes")
    events = appsync.create_api(name="updates", eventConfig={mode: [{"authType": "API_KEY"}] for mode in modes})
    made(aws, "appsync.event_api", events["api"]["apiId"], "list_apis", "apis[].apiId")


@mess
def sign_in(aws: Account) -> None:
    cognito = aws("cognito-idp")
    pool = cognito.create_user_pool(PoolName="customers", DeletionProtection="ACTIVE")["UserPool"]["Id"]
    made(aws, "cognito-idp.user_pool", pool, "list_user_pools", "UserPools[].Id", MaxResults=60)
    cognito.create_user_pool_domain(UserPoolId=pool, Domain=aws.name("login"))
    cognito.admin_create_user(UserPoolId=pool, Username="first")
    pool = aws("cognito-identity").create_identity_pool(IdentityPoolName="app", AllowUnauthenticatedIdentities=True)
    pools = ("list_identity_pools", "IdentityPools[].IdentityPoolId")
    made(aws, "cognito-identity.identity_pool", pool["IdentityPoolId"], *pools, MaxResults=60)


@mess
def mail(aws: Account) -> None:
    ses, classic, name = aws("sesv2"), aws("ses"), aws.name("news")
    ses.create_email_identity(EmailIdentity="news@example.com")
    made(aws, "sesv2.identity", "news@example.com", "list_email_identities", "EmailIdentities[].IdentityName")
    ses.create_configuration_set(ConfigurationSetName=name)
    made(aws, "sesv2.configuration_set", name, "list_configuration_sets", "ConfigurationSets")
    ses.create_contact_list(ContactListName=name)
    made(aws, "sesv2.contact_list", name, "list_contact_lists", "ContactLists[].ContactListName")
    ses.create_dedicated_ip_pool(PoolName=name, ScalingMode="MANAGED")
    made(aws, "sesv2.dedicated_ip_pool", name, "list_dedicated_ip_pools", "DedicatedIpPools")
    classic.create_template(Template={"TemplateName": name, "SubjectPart": "News", "TextPart": "Hello"})
    made(aws, "sesv2.template", name, "list_email_templates", "TemplatesMetadata[].TemplateName")
    classic.create_receipt_rule_set(RuleSetName=name)
    classic.set_active_receipt_rule_set(RuleSetName=name)
    made(aws, "ses.receipt_rule_set", name, "list_receipt_rule_sets", "RuleSets[].Name")


def rule(aws: Account, bus: str, **trigger: str) -> str:
    events, name = aws("events"), aws.name("rule")
    events.put_rule(Name=name, EventBusName=bus, **trigger)
    events.put_targets(Rule=name, EventBusName=bus, Targets=[{"Id": "jobs", "Arn": queue_arn(aws)}])
    return made(aws, "events.rule", name, "list_rules", "Rules[].Name", EventBusName=bus)


@mess
def event_buses(aws: Account) -> None:
    events, name = aws("events"), aws.name("orders")
    bus = events.create_event_bus(Name=name)["EventBusArn"]
    made(aws, "events.event_bus", name, "list_event_buses", "EventBuses[].Name")
    aws.must_stay("default", "events", "list_event_buses", "EventBuses[].Name")
    rule(aws, name, EventPattern=json.dumps({"source": ["shop"]}))
    rule(aws, "default", ScheduleExpression="rate(5 minutes)")
    events.create_archive(ArchiveName=name, EventSourceArn=bus)  # with a managed rule
    made(aws, "events.archive", name, "list_archives", "Archives[].ArchiveName")
    events.put_permission(Action="events:PutEvents", Principal="111111111111", StatementId="outside")
    made(
        aws, "events.default_bus_policy", "true", "describe_event_bus", "[to_string(contains(Policy || '', 'outside'))]"
    )
    key = {"ApiKeyAuthParameters": {"ApiKeyName": "key", "ApiKeyValue": "not-a-secret"}}
    connection = events.create_connection(Name=name, AuthorizationType="API_KEY", AuthParameters=key)["ConnectionArn"]
    made(aws, "events.connection", name, "list_connections", "Connections[].Name")
    hook = {"InvocationEndpoint": "https://example.com/hook", "HttpMethod": "POST"}
    events.create_api_destination(Name=name, ConnectionArn=connection, **hook)
    made(aws, "events.api_destination", name, "list_api_destinations", "ApiDestinations[].Name")


@mess
def schedules(aws: Account) -> str:
    scheduler, name = aws("scheduler"), aws.name("nightly")
    scheduler.create_schedule_group(Name=name)
    made(aws, "scheduler.schedule_group", name, "list_schedule_groups", "ScheduleGroups[].Name")
    for home, start in (("default", {}), (name, {"StartDate": datetime.now(UTC) + timedelta(days=1)})):
        arn = scheduler.create_schedule(
            Name=name,
            GroupName=home,
            Description="Sends the report",
            ScheduleExpression="cron(0 2 * * ? *)",
            ScheduleExpressionTimezone="Europe/Paris",
            FlexibleTimeWindow={"Mode": "FLEXIBLE", "MaximumWindowInMinutes": 15},
            Target={"Arn": queue_arn(aws), "RoleArn": role(aws)["Arn"], "Input": "{}"},
            **start,
        )["ScheduleArn"]
        made(aws, "scheduler.schedule", arn, "list_schedules", "Schedules[].Arn")
    return name


@mess
def pipe(aws: Account) -> str:
    name = aws.name("pipe")
    aws("pipes").create_pipe(Name=name, Source=queue_arn(aws), Target=queue_arn(aws), RoleArn=role(aws)["Arn"])
    return made(aws, "pipes.pipe", name, "list_pipes", "Pipes[].Name")


@mess
def alarms_that_name_each_other(aws: Account) -> None:
    cloudwatch, errors = aws("cloudwatch"), aws.name("errors")
    metric = {"Namespace": "shop", "MetricName": "errors", "Statistic": "Sum", "Period": 60, "EvaluationPeriods": 1}
    cloudwatch.put_metric_alarm(AlarmName=errors, Threshold=1, ComparisonOperator="GreaterThanThreshold", **metric)
    made(aws, "cloudwatch.alarm", errors, "describe_alarms", "MetricAlarms[].AlarmName")
    pair = aws.name("outage"), aws.name("outage")
    for name, other in (pair, pair[::-1]):
        cloudwatch.put_composite_alarm(AlarmName=name, AlarmRule=f"ALARM({errors}) AND OK({other})")
        composites = ("describe_alarms", "CompositeAlarms[].AlarmName")
        made(aws, "cloudwatch.composite_alarm", name, *composites, AlarmTypes=["CompositeAlarm"])


@mess
def dashboards(aws: Account) -> None:
    cloudwatch, name = aws("cloudwatch"), aws.name("shop")
    cloudwatch.put_insight_rule(
        RuleName=name, RuleState="ENABLED", RuleDefinition='{"Schema": {"Name": "CloudWatchLogRule"}}'
    )
    made(aws, "cloudwatch.insight_rule", name, "describe_insight_rules", "InsightRules[].Name")
    cloudwatch.put_dashboard(DashboardName=name, DashboardBody='{"widgets": []}')
    made(aws, "cloudwatch.dashboard", name, "list_dashboards", "DashboardEntries[].DashboardName")
