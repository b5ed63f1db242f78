"""Runs a cleaner on an account, as a whole process."""

import json
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .aws import ADMIN_ROLE, REGIONS, Account, Json, RecordedCall
from .process import SANDLOT, clean_environment, peak_megabytes

REAL_CLOUD: Json = {"latency": 0.1, "limits": True}

# The services that the messes use.
SERVICES = """apigateway autoscaling cloudformation dynamodb ec2 ecr elbv2 iam kinesis kms lambda logs rds route53 s3
    secretsmanager sns sqs ssm stepfunctions""".split()  # noqa: SIM905

# aws-nuke is given only the types of the ordinary messes, so it lists far less than sandlot does.
PEER_TYPES = """EC2Instance EC2Volume EC2Snapshot EC2KeyPair EC2Address EC2SecurityGroup EC2Subnet EC2VPC
    EC2InternetGateway EC2InternetGatewayAttachment ELBv2 ELBv2TargetGroup RDSInstance LambdaFunction
    CloudWatchLogsLogGroup DynamoDBTable SQSQueue SNSTopic APIGatewayRestAPI SFNStateMachine SSMParameter
    SecretsManagerSecret ECRRepository KinesisStream S3Bucket IAMRole IAMRolePolicy""".split()  # noqa: SIM905
PEER_PAUSE = 3  # the shortest wait that it accepts before scanning and again before deleting


@dataclass
class Outcome:
    seconds: float
    status: int
    stdout: str
    stderr: str
    peak_megabytes: float
    calls: list[RecordedCall]

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def json(self) -> Any:
        return json.loads(self.stdout)


def run(command: Sequence[str | Path], env: dict[str, str], limit: float) -> Outcome:
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/1", "w+") as out, open(f"{folder}/2", "w+") as err:
        start = time.monotonic()
        process = subprocess.Popen(
            command, cwd=folder, env=clean_environment() | env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        peak = 0.0
        try:
            while process.poll() is None and time.monotonic() < start + limit:
                peak = max(peak, peak_megabytes(process.pid))
                time.sleep(0.02)
        finally:
            process.kill()
        seconds, stdout, stderr = time.monotonic() - start, Path(out.name).read_text(), Path(err.name).read_text()
    assert seconds < limit, f"{command[0]} was still running after {limit} s:\n{stdout[-2000:]}{stderr[-2000:]}"
    return Outcome(seconds, process.wait(), stdout, stderr, peak, [])


def run_on(account: Account, command: Sequence[str | Path], limit: float, settings: Json) -> Outcome:
    with account.configured(**settings), account.organization.management.configured(**settings):
        start = time.time()
        try:
            outcome = run(command, account.organization.env, limit)
        except AssertionError as late:
            last = Counter(f"{call.name} {call.error}" for call in account.calls(since=time.time() - 30))
            raise AssertionError(f"{late}\nIts last calls: {last.most_common(10)}") from None
    outcome.calls = account.calls(since=start)
    return outcome


def nuke(
    account: Account,
    *options: str,
    execute: bool = True,
    regions: Sequence[str] | None = REGIONS[:1],
    services: Sequence[str] | None = SERVICES,
    limit: float = 300,
    **settings: Any,
) -> Outcome:
    """`sandlot nuke` under the given cloud settings. None for `regions` or `services` means all."""
    command = ["nuke", account.id, *options, *["--execute"] * execute]
    for option, names in (("--regions", regions), ("--services", services)):
        command += [option, ",".join(names)] if names else []
    return run_on(account, [SANDLOT, *command], limit, settings)


def assert_emptied(account: Account, outcome: Outcome) -> None:
    left, lost, said = account.left(), account.lost(), outcome.output[-4000:]
    assert not lost, f"deleted what must stay: {lost}\n{said}"
    assert not left, f"{len(left)} of {len(account.doomed)} left: {left[:20]}\n{said}"
    assert outcome.status == 0, f"everything went, but the exit status is {outcome.status}\n{said}"


def aws_nuke(account: Account, regions: Sequence[str], limit: float = 900, **settings: Any) -> Outcome:
    """Debian's aws-nuke, less its two forced pauses. With custom endpoints it calls only the services named."""

    def endpoints(region: str) -> Json:
        names = [name.lower() for name in PEER_TYPES if region == regions[0] or not name.startswith("IAM")]
        names += ["sts", "iam", ""] if region == regions[0] else []  # "" is its default session
        return {"region": region, "services": [{"service": name, "url": account.cloud.url} for name in names]}

    account("iam").create_account_alias(AccountAlias=account.name("sandbox"))  # it insists on one
    config = {
        "regions": regions,
        "endpoints": [endpoints(region) for region in regions],
        "account-blocklist": [account.organization.management.id],
        "resource-types": {"targets": PEER_TYPES},
        "accounts": {account.id: {"filters": {"IAMRole": [ADMIN_ROLE]}}},
    }
    keys = account.assume()
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
        json.dump(config, file)
        file.flush()
        command = ["aws-nuke", "--config", file.name, "--no-dry-run", "--force", "--force-sleep", str(PEER_PAUSE)]
        command += ["--max-wait-retries", "5", "--access-key-id", keys["AccessKeyId"]]
        command += ["--secret-access-key", keys["SecretAccessKey"], "--session-token", keys["SessionToken"]]
        outcome = run_on(account, command, limit, settings)
    outcome.seconds -= 2 * PEER_PAUSE
    return outcome
