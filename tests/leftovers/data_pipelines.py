"""A data lake, and what fills and reads it."""

from harness.aws import Account
from harness.messes import ALLOW, bucket, network, role

from . import made, mess

SERVICES = ["athena", "emr", "emr-serverless", "firehose", "glue", "kinesisanalyticsv2", "lakeformation", "s3tables"]
SCRIPT = {"Name": "glueetl", "ScriptLocation": "s3://scripts/clean.py"}


def database(aws: Account) -> str:
    name = aws.name("lake")
    aws("glue").create_database(DatabaseInput={"Name": name})
    aws("glue").create_table(DatabaseName=name, TableInput={"Name": "clicks"})
    return made(aws, "glue.database", name, "get_databases", "DatabaseList[].Name")


@mess
def streams(aws: Account) -> None:
    name, runner = aws.name("clicks"), role(aws)["Arn"]
    lake = {"RoleARN": runner, "BucketARN": f"arn:aws:s3:::{bucket(aws)}"}
    aws("firehose").create_delivery_stream(DeliveryStreamName=name, ExtendedS3DestinationConfiguration=lake)
    made(aws, "firehose.delivery_stream", name, "list_delivery_streams", "DeliveryStreamNames")
    flink = aws("kinesisanalyticsv2")
    flink.create_application(ApplicationName=name, RuntimeEnvironment="FLINK-1_20", ServiceExecutionRole=runner)
    made(aws, "kinesisanalyticsv2.application", name, "list_applications", "ApplicationSummaries[].ApplicationName")


@mess
def nightly_etl(aws: Account) -> str:
    glue, name, runner = aws("glue"), aws.name("etl"), role(aws)["Arn"]
    glue.create_connection(ConnectionInput={"Name": name, "ConnectionType": "NETWORK", "ConnectionProperties": {}})
    made(aws, "glue.connection", name, "get_connections", "ConnectionList[].Name")
    glue.create_security_configuration(Name=name, EncryptionConfiguration={})
    made(aws, "glue.security_configuration", name, "get_security_configurations", "SecurityConfigurations[].Name")
    glue.create_job(Name=name, Role=runner, Command=SCRIPT, Connections={"Connections": [name]})
    made(aws, "glue.job", name, "get_jobs", "Jobs[].Name")
    run = glue.start_job_run(JobName=name)["JobRunId"]
    made(aws, "glue.job_run", run, "get_job_runs", "JobRuns[?JobRunState == 'RUNNING'].Id", JobName=name)
    glue.create_workflow(Name=name)
    made(aws, "glue.workflow", name, "list_workflows", "Workflows")
    nightly = {"Type": "SCHEDULED", "Schedule": "cron(0 2 * * ? *)", "StartOnCreation": True}
    glue.create_trigger(Name=name, WorkflowName=name, Actions=[{"JobName": name}], **nightly)
    made(aws, "glue.trigger", name, "get_triggers", "Triggers[].Name")
    glue.create_crawler(Name=name, Role=runner, DatabaseName=database(aws), Targets={"S3Targets": [{"Path": "s3://a"}]})
    glue.start_crawler(Name=name)
    return made(aws, "glue.crawler", name, "get_crawlers", "Crawlers[].Name")


@mess
def glue_workbench(aws: Account) -> None:
    glue, name, runner = aws("glue"), aws.name("bench"), role(aws)["Arn"]
    glue.create_session(Id=name, Role=runner, Command={"Name": "glueetl"})
    made(aws, "glue.session", name, "list_sessions", "Ids")
    glue.create_registry(RegistryName=name)
    made(aws, "glue.registry", name, "list_registries", "Registries[].RegistryName")
    tables, matches = [{"DatabaseName": database(aws), "TableName": "clicks"}], {"TransformType": "FIND_MATCHES"}
    glue.create_ml_transform(Name=name, InputRecordTables=tables, Parameters=matches, Role=runner)
    made(aws, "glue.ml_transform", name, "get_ml_transforms", "Transforms[].Name")


@mess
def catalog_settings(aws: Account) -> None:
    glue = aws("glue")
    glue.put_resource_policy(PolicyInJson=ALLOW)
    made(aws, "glue.catalog_policy", ALLOW, "get_resource_policy", "[PolicyInJson]")
    encryption = {"EncryptionAtRest": {"CatalogEncryptionMode": "SSE-KMS", "SseAwsKmsKeyId": "alias/lake"}}
    glue.put_data_catalog_encryption_settings(DataCatalogEncryptionSettings=encryption)
    mode = "[DataCatalogEncryptionSettings.EncryptionAtRest.CatalogEncryptionMode]"
    made(aws, "glue.catalog_encryption", "SSE-KMS", "get_data_catalog_encryption_settings", mode)


@mess
def queries(aws: Account) -> None:
    athena, name = aws("athena"), aws.name("reports").replace("-", "_")
    athena.create_work_group(Name=name)
    made(aws, "athena.workgroup", name, "list_work_groups", "WorkGroups[].Name")
    query = athena.create_named_query(Name=name, Database="lake", QueryString="SELECT 1", WorkGroup="primary")
    made(aws, "athena.named_query", query["NamedQueryId"], "list_named_queries", "NamedQueryIds")
    athena.create_prepared_statement(StatementName=name, WorkGroup="primary", QueryStatement="SELECT ?")
    statements = ("list_prepared_statements", "PreparedStatements[].StatementName")
    made(aws, "athena.prepared_statement", name, *statements, WorkGroup="primary")
    athena.create_data_catalog(Name=name, Type="GLUE", Parameters={"catalog-id": aws.id})
    made(aws, "athena.data_catalog", name, "list_data_catalogs", "DataCatalogsSummary[].CatalogName")
    results = {"ResultConfigurationUpdates": {"OutputLocation": "s3://results/"}}
    athena.update_work_group(WorkGroup="primary", State="DISABLED", ConfigurationUpdates=results)
    for value in ("DISABLED", "s3://results/"):
        settings = ("get_work_group", "WorkGroup.[State, Configuration.ResultConfiguration.OutputLocation]")
        made(aws, "athena.primary_workgroup", value, *settings, WorkGroup="primary")
    aws.must_stay("primary", "athena", "list_work_groups", "WorkGroups[].Name")


@mess
def spark(aws: Account) -> None:
    emr, name, (_, subnets) = aws("emr"), aws.name("spark"), network(aws)
    emr.create_security_configuration(Name=name, SecurityConfiguration="{}")
    made(aws, "emr.security_configuration", name, "list_security_configurations", "SecurityConfigurations[].Name")
    nodes = {"MasterInstanceType": "m5.xlarge", "SlaveInstanceType": "m5.xlarge", "InstanceCount": 2}
    nodes |= {"KeepJobFlowAliveWhenNoSteps": True, "TerminationProtected": True, "Ec2SubnetId": subnets[0]}
    roles = {"JobFlowRole": "nodes", "ServiceRole": role(aws)["RoleName"]}
    cluster = emr.run_job_flow(Name=name, ReleaseLabel="emr-7.1.0", Instances=nodes, **roles)["JobFlowId"]
    made(aws, "emr.cluster", cluster, "list_clusters", "Clusters[?Status.State != 'TERMINATED'].Id")
    emr.put_block_public_access_configuration(BlockPublicAccessConfiguration={"BlockPublicSecurityGroupRules": False})
    blocks = "[to_string(BlockPublicAccessConfiguration.BlockPublicSecurityGroupRules)]"
    made(aws, "emr.block_public_access", "false", "get_block_public_access_configuration", blocks)


@mess
def serverless_spark(aws: Account) -> str:
    emr = aws("emr-serverless")
    app = emr.create_application(name=aws.name("spark"), releaseLabel="emr-7.1.0", type="SPARK")["applicationId"]
    emr.start_application(applicationId=app)
    driver = {"sparkSubmit": {"entryPoint": SCRIPT["ScriptLocation"]}}
    run = emr.start_job_run(applicationId=app, executionRoleArn=role(aws)["Arn"], jobDriver=driver)["jobRunId"]
    made(aws, "emr-serverless.job_run", run, "list_job_runs", "jobRuns[?state != 'CANCELLED'].id", applicationId=app)
    return made(aws, "emr-serverless.application", app, "list_applications", "applications[?state != 'TERMINATED'].id")


@mess
def iceberg_tables(aws: Account) -> None:
    tables = aws("s3tables")
    arn = tables.create_table_bucket(name=aws.name("tables"))["arn"]
    made(aws, "s3tables.table_bucket", arn, "list_table_buckets", "tableBuckets[].arn")
    tables.create_namespace(tableBucketARN=arn, namespace=["web"])
    made(aws, "s3tables.namespace", "web", "list_namespaces", "namespaces[].namespace[]", tableBucketARN=arn)
    tables.create_table(tableBucketARN=arn, namespace="web", name="clicks", format="ICEBERG")
    made(aws, "s3tables.table", "clicks", "list_tables", "tables[].name", tableBucketARN=arn)


@mess
def governed_lake(aws: Account) -> None:
    """The tenant is the lake's only administrator, so the cleaner does not even see the database."""
    lake, admin, location = aws("lakeformation"), role(aws)["Arn"], f"arn:aws:s3:::{bucket(aws)}"
    lake.register_resource(ResourceArn=location, RoleArn=admin)
    made(aws, "lakeformation.location", location, "list_resources", "ResourceInfoList[].ResourceArn")
    admins = [{"DataLakePrincipalIdentifier": admin}]
    lake.put_data_lake_settings(DataLakeSettings={"DataLakeAdmins": admins, "CreateDatabaseDefaultPermissions": []})
    any_admin = "DataLakeSettings.DataLakeAdmins[].to_string(`true`)"
    made(aws, "lakeformation.settings", "true", "get_data_lake_settings", any_admin)
    lake.create_lf_tag(TagKey="tier", TagValues=["gold"])
    aws.must_go("tier", "lakeformation", "list_lf_tags", "LFTags[].TagKey")
    database(aws)
