"""Glue, Athena, Lake Formation, S3 Tables, EMR and Flink."""

from ..backend import ask, from_moto, moto_backend
from ..call import Call, Refusal, handles
from ..models import Json
from ..shelves import deletes, shelf

deletes("glue:DeleteConnection", "connections", "ConnectionName", "EntityNotFoundException")
deletes("athena:DeleteDataCatalog", "data_catalogs", "Name", "InvalidRequestException")
deletes("athena:DeleteNamedQuery", "named_queries", "NamedQueryId", "InvalidRequestException")
deletes("athena:DeletePreparedStatement", "prepared_statements", "StatementName", "ResourceNotFoundException")


@handles("glue:GetJobRuns")
def runs_go_on_until_stopped(call: Call) -> Json:
    runs, stopped = from_moto(call)["JobRuns"], shelf(call, "stopped run")
    return {"JobRuns": [run | {"JobRunState": "STOPPED" if run["Id"] in stopped else "RUNNING"} for run in runs]}


@handles("glue:BatchStopJobRun")
def stop_runs(call: Call) -> Json:
    runs = {run: {"JobName": call.params["JobName"], "JobRunId": run} for run in call.params["JobRunIds"]}
    shelf(call, "stopped run").update(runs)
    return {"SuccessfulSubmissions": list(runs.values()), "Errors": []}


@handles("glue:StopCrawler")
def crawlers_stop(call: Call) -> Json:
    """moto moves on from STOPPING only when its crawls are listed."""
    from_moto(call)
    moto_backend(call).crawlers[call.params["Name"]].crawls[-1].status = "STOPPED"
    return {}


@handles("glue:DeleteCrawler")
def running_crawlers_refuse(call: Call) -> None:
    crawler = moto_backend(call).crawlers.get(call.params["Name"])
    if crawler and crawler.status == "RUNNING":
        raise Refusal("CrawlerRunningException")


def is_hidden(call: Call, database: str) -> bool:
    """A database made without IAM's default grant is for data lake administrators alone."""
    admins = moto_backend(call, "lakeformation").settings[call.account]["DataLakeAdmins"]
    is_admin = call.principal.observer or {"DataLakePrincipalIdentifier": call.principal.arn} in admins
    return database in shelf(call, "hidden database") and not is_admin


@handles("glue:CreateDatabase")
def databases_take_the_default_grants(call: Call) -> None:
    if not moto_backend(call, "lakeformation").settings[call.account].get("CreateDatabaseDefaultPermissions"):
        shelf(call, "hidden database")[call.params["DatabaseInput"]["Name"]] = {}


@handles("glue:GetDatabases")
def lake_formation_hides_databases(call: Call) -> Json:
    found = from_moto(call)
    return found | {"DatabaseList": [one for one in found["DatabaseList"] if not is_hidden(call, one["Name"])]}


@handles("lakeformation:GrantPermissions")
def granting_to_iam_shows_a_database(call: Call) -> None:
    name = call.params["Resource"].get("Database", {}).get("Name", "")
    if is_hidden(call, name):
        raise Refusal("AccessDeniedException", "Resource does not exist or requester is not authorized.")
    if call.params["Principal"] == {"DataLakePrincipalIdentifier": "IAM_ALLOWED_PRINCIPALS"}:
        shelf(call, "hidden database").pop(name, None)


@handles("athena:ListPreparedStatements")
def list_prepared_statements(call: Call) -> Json:
    statements = moto_backend(call).prepared_statements
    names = [name for name, statement in statements.items() if statement.workgroup == call.params["WorkGroup"]]
    return {"PreparedStatements": [{"StatementName": name} for name in names]}


@handles("athena:UpdateWorkGroup")
def update_work_group(call: Call) -> Json:
    def apply(target: Json, updates: Json) -> None:
        for key, value in updates.items():
            if key.endswith("Updates"):
                apply(target.setdefault(key.removesuffix("Updates"), {}), value)
            elif not key.startswith("Remove"):
                target[key] = value
            elif value:
                target.pop(key.removeprefix("Remove"), None)

    group = moto_backend(call).work_groups[call.params["WorkGroup"]]
    group.state = call.params.get("State", group.state)
    apply(group.configuration, call.params.get("ConfigurationUpdates", {}))
    return {}


@handles("s3tables:DeleteNamespace")
def namespaces_with_tables_refuse(call: Call) -> None:
    if ask(call, "s3tables:ListTables", **call.params)["tables"]:
        raise Refusal("ConflictException", "The namespace that you tried to delete is not empty.", 409)


@handles("emr:ListSecurityConfigurations")
def list_security_configurations(call: Call) -> Json:
    return {"SecurityConfigurations": [{"Name": name} for name in moto_backend(call).security_configurations]}


@handles("emr:PutBlockPublicAccessConfiguration")
def public_access_can_be_unblocked(call: Call) -> Json:
    from_moto(call)
    stored = moto_backend(call).block_public_access_configuration["block_public_access_configuration"]
    wanted = call.params["BlockPublicAccessConfiguration"]
    stored["block_public_security_group_rules"] = wanted["BlockPublicSecurityGroupRules"]
    return {}


@handles("emr-serverless:StartJobRun")
def serverless_runs_go_on_until_cancelled(call: Call) -> Json:
    started = from_moto(call)
    moto_backend(call).job_runs[call.params["applicationId"]][-1].state = "RUNNING"
    return started


@handles("emr-serverless:StopApplication")
def busy_applications_refuse(call: Call) -> None:
    if any(run.state == "RUNNING" for run in moto_backend(call).job_runs.get(call.params["applicationId"], [])):
        raise Refusal("ValidationException", "All jobs must be completed or cancelled before stopping.")


@handles("kinesisanalyticsv2:DescribeApplication")
def flink_times_are_numbers(call: Call) -> Json:
    """moto writes them as text, which botocore forgives."""
    return from_moto(call)


@handles("kinesisanalyticsv2:DeleteApplication")
def delete_flink_application(call: Call) -> Json:
    described = ask(call, "kinesisanalyticsv2:DescribeApplication", ApplicationName=call.params["ApplicationName"])
    if (
        abs(described["ApplicationDetail"]["CreateTimestamp"].timestamp() - call.params["CreateTimestamp"].timestamp())
        > 0.001
    ):
        raise Refusal("InvalidArgumentException", "The CreateTimestamp is not the application's.")
    del moto_backend(call).applications[call.params["ApplicationName"]]
    return {}
