"""CloudWatch, CloudTrail, Cognito, SES, AppConfig and the build and deployment services."""

import re

from ..backend import ask, moto_backend
from ..call import Call, Refusal, handles
from ..models import Json
from ..shelves import deletes

deletes("codedeploy:DeleteApplication", "applications", "applicationName", "ApplicationDoesNotExistException")


@handles("cloudwatch:PutCompositeAlarm")
def put_composite_alarm(call: Call) -> Json:
    name = call.params["AlarmName"]
    ask(call, "cloudwatch:PutMetricAlarm", AlarmName=name, EvaluationPeriods=1)
    moto_backend(call).alarms[name].rule = call.params["AlarmRule"]
    return {}


@handles("cloudwatch:DeleteAlarms")
def alarms_in_a_rule_refuse(call: Call) -> None:
    rules = {name: alarm.rule for name, alarm in moto_backend(call).alarms.items() if alarm.rule}
    doomed = set(call.params["AlarmNames"])
    if len(doomed & rules.keys()) > 1:
        raise Refusal("ValidationError", "No more than one composite alarm can be deleted at a time.")
    if named := doomed & {name for rule in rules.values() for name in re.findall(r"\((.+?)\)", rule)}:
        raise Refusal("ValidationError", f"Cannot delete {named} as there are composite alarm(s) depending on it.")


@handles("cognito-idp:DeleteUserPool")
def pools_with_a_domain_refuse(call: Call) -> None:
    pool = ask(call, "cognito-idp:DescribeUserPool", UserPoolId=call.params["UserPoolId"])["UserPool"]
    if pool.get("Domain") or pool.get("CustomDomain"):
        raise Refusal("InvalidParameterException", "User pool cannot be deleted. It has a domain configured.")
    if pool.get("DeletionProtection") == "ACTIVE":
        raise Refusal("InvalidParameterException", "The user pool cannot be deleted: deletion protection is activated.")


@handles("sesv2:ListEmailTemplates")
def list_email_templates(call: Call) -> Json:
    return {"TemplatesMetadata": [{"TemplateName": name} for name in moto_backend(call, "ses").templates]}


@handles("sesv2:DeleteEmailTemplate")
def delete_email_template(call: Call) -> Json:
    return ask(call, "ses:DeleteTemplate", TemplateName=call.params["TemplateName"])


@handles("appconfig:ListApplications")
def list_applications(call: Call) -> Json:
    return {"Items": [application.to_json() for application in moto_backend(call).applications.values()]}


@handles("appconfig:ListHostedConfigurationVersions")
def list_hosted_versions(call: Call) -> Json:
    application = moto_backend(call).get_application(call.params["ApplicationId"])
    versions = application.config_profiles[call.params["ConfigurationProfileId"]].config_versions
    return {"Items": [{"VersionNumber": number} for number in versions]}


@handles("appconfig:DeleteConfigurationProfile")
def profiles_with_versions_refuse(call: Call) -> None:
    if list_hosted_versions(call)["Items"]:  # type: ignore[index]
        raise Refusal("BadRequestException", "Cannot delete a profile that has hosted configuration versions.")


def builds(call: Call) -> list[Json]:
    return [build for history in moto_backend(call).build_metadata_history.values() for build in history]


@handles("codebuild:BatchGetBuilds")
def get_builds(call: Call) -> Json:
    """moto ends a build when it is looked at."""
    return {"builds": [build for build in builds(call) if build["id"] in call.params["ids"]]}


@handles("codebuild:BatchDeleteBuilds")
def delete_builds(call: Call) -> Json:
    running = {build["id"] for build in builds(call) if build["buildStatus"] == "IN_PROGRESS"}
    deleted = set(call.params["ids"]) - running
    for history in moto_backend(call).build_history.values():
        history[:] = [build for build in history if build not in deleted]
    refused = [{"id": build, "statusCode": "BUILD_IN_PROGRESS"} for build in running & set(call.params["ids"])]
    return {"buildsDeleted": sorted(deleted), "buildsNotDeleted": refused}


@handles("cloudtrail:DeleteTrail")
def trails_go_by_arn_too(call: Call) -> Json:
    moto_backend(call).delete_trail(call.params["Name"].rpartition("/")[2])
    return {}
