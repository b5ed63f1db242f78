"""Buckets, tables, images, parameters, zones and stacks."""

import json

from harness.aws import Account
from harness.messes import bucket, policy, table
from leftovers import made, mess

SERVICES = ["cloudformation", "dynamodb", "ecr", "route53", "s3", "ssm"]


@mess
def bucket_with_awkward_keys(aws: Account) -> None:
    s3, name = aws("s3"), made(aws, "s3.bucket", bucket(aws), "list_buckets", "Buckets[].Name")
    s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    for key in ("a b+c", "100%25", "ü/文", "<&>\"'", " padded "):
        s3.put_object(Bucket=name, Key=key, Body=b"x")
        s3.delete_object(Bucket=name, Key=key)


@mess
def bucket_under_governance_and_a_hold(aws: Account) -> None:
    name = bucket(aws, ObjectLockEnabledForBucket=True)
    aws("s3").put_object(Bucket=name, Key="held", Body=b"x", ObjectLockLegalHoldStatus="ON")
    retention = {"ObjectLockMode": "GOVERNANCE", "ObjectLockRetainUntilDate": "2100-01-01T00:00:00Z"}
    aws("s3").put_object(Bucket=name, Key="retained", Body=b"x", **retention)


@mess
def table_with_a_backup(aws: Account) -> None:
    name = made(aws, "dynamodb.table", table(aws, DeletionProtectionEnabled=True), "list_tables", "TableNames")
    arn = aws("dynamodb").create_backup(TableName=name, BackupName="nightly")["BackupDetails"]["BackupArn"]
    made(aws, "dynamodb.backup", arn, "list_backups", "BackupSummaries[].BackupArn")


@mess
def registry(aws: Account) -> None:
    ecr = aws("ecr")
    ecr.create_repository(repositoryName="team/app")
    manifest = {"schemaVersion": 2, "mediaType": "application/vnd.oci.image.manifest.v1+json", "layers": []}
    ecr.put_image(repositoryName="team/app", imageManifest=json.dumps(manifest), imageTag="latest")
    made(aws, "ecr.repository", "team/app", "describe_repositories", "repositories[].repositoryName")
    rule = {"destinations": [{"region": "eu-west-1", "registryId": aws.id}]}
    ecr.put_replication_configuration(replicationConfiguration={"rules": [rule]})
    regions = "replicationConfiguration.rules[].destinations[].region"
    made(aws, "ecr.replication", "eu-west-1", "describe_registry", regions)
    text = policy({"Effect": "Allow", "Principal": {"AWS": aws.id}, "Action": "ecr:ReplicateImage", "Resource": "*"})
    ecr.put_registry_policy(policyText=text)
    made(aws, "ecr.registry_policy", text, "get_registry_policy", "[policyText]")


@mess
def fleet_management(aws: Account) -> None:
    ssm = aws("ssm")
    for number in range(12):
        ssm.put_parameter(Name=f"/app/{number}", Value="x", Type="String")
        made(aws, "ssm.parameter", f"/app/{number}", "describe_parameters", "Parameters[].Name")
    step = {"action": "aws:runShellScript", "name": "run", "inputs": {"runCommand": ["true"]}}
    content = json.dumps({"schemaVersion": "2.2", "mainSteps": [step]})
    ssm.create_document(Name="patch", DocumentType="Command", Content=content)
    own = [{"Key": "Owner", "Values": ["Self"]}]
    made(aws, "ssm.document", "patch", "list_documents", "DocumentIdentifiers[].Name", Filters=own)
    times = {"Schedule": "rate(1 day)", "Duration": 2, "Cutoff": 1}
    window = ssm.create_maintenance_window(Name="nightly", AllowUnassociatedTargets=True, **times)["WindowId"]
    made(aws, "ssm.maintenance_window", window, "describe_maintenance_windows", "WindowIdentities[].WindowId")
    baseline = ssm.create_patch_baseline(Name="strict", OperatingSystem="UBUNTU")["BaselineId"]
    made(aws, "ssm.patch_baseline", baseline, "describe_patch_baselines", "BaselineIdentities[].BaselineId")


@mess
def zone_with_a_delegation(aws: Account) -> None:
    dns = aws("route53")
    servers = dns.create_reusable_delegation_set(CallerReference="servers")["DelegationSet"]["Id"]
    zone = dns.create_hosted_zone(Name="example.com.", CallerReference="zone", DelegationSetId=servers)["HostedZone"]
    check = dns.create_health_check(CallerReference="check", HealthCheckConfig={"Type": "TCP", "Port": 1})
    records = [("a", "NS", "ns.example.net."), *((f"host{number}", "A", "192.0.2.1") for number in range(150))]
    sets = [
        {"Name": f"{name}.example.com.", "Type": kind, "TTL": 60, "ResourceRecords": [{"Value": value}]}
        for name, kind, value in records
    ]
    changes = [{"Action": "CREATE", "ResourceRecordSet": one} for one in sets]
    dns.change_resource_record_sets(HostedZoneId=zone["Id"], ChangeBatch={"Changes": changes})
    made(aws, "route53.hosted_zone", zone["Id"], "list_hosted_zones", "HostedZones[].Id")
    made(aws, "route53.health_check", check["HealthCheck"]["Id"], "list_health_checks", "HealthChecks[].Id")
    made(aws, "route53.delegation_set", servers, "list_reusable_delegation_sets", "DelegationSets[].Id")


@mess
def stack_and_stack_set(aws: Account) -> None:
    stacks = aws("cloudformation")
    parameter = {"Type": "AWS::SSM::Parameter", "Properties": {"Name": "from-stack", "Type": "String", "Value": "x"}}
    template = json.dumps({"Resources": {"Parameter": parameter}})
    stacks.create_stack(StackName="app", TemplateBody=template, EnableTerminationProtection=True)
    made(aws, "cloudformation.stack", "app", "describe_stacks", "Stacks[?StackStatus!='DELETE_COMPLETE'].StackName")
    stacks.create_stack_set(StackSetName="everywhere", TemplateBody=template)
    active = "Summaries[?Status=='ACTIVE'].StackSetName"
    made(aws, "cloudformation.stack_set", "everywhere", "list_stack_sets", active)
