"""Builds and deployments, configuration, trails, groups, and the account's side of S3."""

from typing import Any

from harness.aws import Account
from harness.messes import bucket, role, trusting

from . import made, mess

SERVICES = ["appconfig", "cloudtrail", "codebuild", "codedeploy", "codepipeline", "resource-groups", "s3control"]


@mess
def delivery_pipeline(aws: Account) -> None:
    name, artifacts = aws.name("shop"), bucket(aws)
    aws("codebuild").create_project(
        name=name,
        source={"type": "S3", "location": f"{artifacts}/source.zip"},
        artifacts={"type": "NO_ARTIFACTS"},
        environment={"type": "LINUX_CONTAINER", "image": "standard:7.0", "computeType": "BUILD_GENERAL1_SMALL"},
        serviceRole=role(aws, path="/service-role/")["Arn"],
    )
    made(aws, "codebuild.project", name, "list_projects", "projects")
    made(aws, "codebuild.build", aws("codebuild").start_build(projectName=name)["build"]["id"], "list_builds", "ids")
    aws("codedeploy").create_application(applicationName=name, computePlatform="Lambda")
    made(aws, "codedeploy.application", name, "list_applications", "applications")
    stages = [
        {"name": step, "actions": [{"name": step, "actionTypeId": {"category": step, "owner": "AWS", **action}}]}
        for step, action in {
            "Source": {"provider": "S3", "version": "1"},
            "Build": {"provider": "CodeBuild", "version": "1"},
        }.items()
    ]
    runner, store = role(aws, trust=trusting("codepipeline"))["Arn"], {"type": "S3", "location": artifacts}
    aws("codepipeline").create_pipeline(
        pipeline={"name": name, "roleArn": runner, "artifactStore": store, "stages": stages}
    )
    made(aws, "codepipeline.pipeline", name, "list_pipelines", "pipelines[].name")


@mess
def feature_flags(aws: Account) -> None:
    config = aws("appconfig")
    app = made(
        aws, "appconfig.application", config.create_application(Name="shop")["Id"], "list_applications", "Items[].Id"
    )
    profile = config.create_configuration_profile(ApplicationId=app, Name="flags", LocationUri="hosted")["Id"]
    made(
        aws, "appconfig.configuration_profile", profile, "list_configuration_profiles", "Items[].Id", ApplicationId=app
    )
    config.create_hosted_configuration_version(
        ApplicationId=app, ConfigurationProfileId=profile, Content=b"{}", ContentType="application/json"
    )


@mess
def trails(aws: Account) -> None:
    cloudtrail, own, theirs = aws("cloudtrail"), aws.name("trail"), aws.name("organization")
    cloudtrail.create_trail(Name=own, S3BucketName=bucket(aws), IsMultiRegionTrail=True)
    cloudtrail.start_logging(Name=own)
    made(aws, "cloudtrail.trail", own, "describe_trails", "trailList[].Name")
    aws("s3").create_bucket(Bucket=theirs)
    cloudtrail.create_trail(Name=theirs, S3BucketName=theirs, IsOrganizationTrail=True)
    aws.must_stay(theirs, "cloudtrail", "describe_trails", "trailList[].Name")
    aws.must_stay(theirs, "s3", "list_buckets", "Buckets[].Name")


@mess
def resource_group(aws: Account) -> None:
    groups, name = aws("resource-groups"), aws.name("shop")
    query = {
        "Type": "TAG_FILTERS_1_0",
        "Query": '{"ResourceTypeFilters": ["AWS::AllSupported"], "TagFilters": [{"Key": "app", "Values": ["shop"]}]}',
    }
    arn = groups.create_group(Name=name, ResourceQuery=query)["Group"]["GroupArn"]
    made(aws, "resource-groups.group", name, "list_groups", "GroupIdentifiers[].GroupName")
    task = groups.start_tag_sync_task(Group=arn, TagKey="app", TagValue="shop", RoleArn=role(aws)["Arn"])["TaskArn"]
    made(aws, "resource-groups.tag_sync_task", task, "list_tag_sync_tasks", "TagSyncTasks[].TaskArn")


def s3control(aws: Account) -> Any:
    """botocore puts the account before the host name even of a loopback endpoint."""

    def plain_host(request: Any, **_: object) -> None:
        request.url = request.url.replace(f"//{aws.id}.", "//")

    aws("s3control").meta.events.register("before-sign", plain_host, unique_id="plain-host")
    return aws("s3control")


@mess
def access_points(aws: Account) -> None:
    control, name, data, account = s3control(aws), aws.name("point"), bucket(aws), {"AccountId": aws.id}
    control.create_access_point(Name=name, Bucket=data, **account)
    made(aws, "s3control.access_point", name, "list_access_points", "AccessPointList[].Name", **account)
    lens = {"Id": name, "AccountLevel": {"BucketLevel": {}}, "IsEnabled": True}
    control.put_storage_lens_configuration(ConfigId=name, StorageLensConfiguration=lens, **account)
    lenses = ("list_storage_lens_configurations", "StorageLensConfigurationList[].Id")
    made(aws, "s3control.storage_lens", name, *lenses, **account)
    details = {"Name": name, "Regions": [{"Bucket": data}]}
    region, aws.region = aws.region, "us-west-2"
    s3control(aws).create_multi_region_access_point(Details=details, **account)
    points = ("list_multi_region_access_points", "AccessPoints[].Name")
    made(aws, "s3control.multi_region_access_point", name, *points, **account)
    aws.region = region
