"""Slack's acknowledgements with 16 people typing at once, while Slack's own API takes a second a call."""

from collections.abc import Iterator

from clouds.slack import Workspace
from harness.aws import AwsCloud
from harness.server import serving

from .load import CLIENTS, P99_TARGET, type_in_slack

SECONDS = 6
COMMANDS = ["list", "new quick 2h $20 try a queue", "status", "help"]
CONFIG = "[aws]\npool_size = 0\n[templates.quick]\napproval = { always = true }\n"


def run(aws: AwsCloud) -> Iterator[str]:
    with Workspace() as slack, serving(aws.organization(), CONFIG + slack.config(), env=slack.env) as server:
        slack.app_url, slack.latency = server.url, 1.0
        rate, slowest = type_in_slack(server, slack, ["ada@example.com"] * CLIENTS, COMMANDS, SECONDS)
    yield f"{rate:.0f} a second, 99th percentile {slowest:.1f} ms"
    assert slowest <= P99_TARGET, f"the target is {P99_TARGET} ms"
