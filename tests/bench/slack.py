"""Slack's acknowledgements with 16 people typing at once, while Slack's own API takes a second a call."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from clouds.slack import Person, Workspace
from clouds.slack.people import signed
from harness.aws import AwsCloud
from harness.server import serving

PEOPLE, EACH = 16, 60
COMMANDS = ["list", "new quick 2h $20 try a queue", "status", "help"]
TARGET = 0.02
CONFIG = "[aws]\npool_size = 0\n[templates.quick]\napproval = { always = true }\n"


def type_away(person: Person) -> list[float]:
    seconds = []
    for turn in range(EACH):
        delivery = signed("slash_commands", person.command(COMMANDS[turn % len(COMMANDS)]))
        start = time.monotonic()
        reply = person.post(*delivery)
        seconds.append(time.monotonic() - start)
        assert (reply.status_code, reply.content) == (200, b""), reply.text
        time.sleep(0.1)
    return seconds


def run(aws: AwsCloud) -> Iterator[str]:
    with Workspace() as slack, serving(aws.organization(), CONFIG + slack.config(), env=slack.env) as server:
        slack.app_url, slack.latency = server.url, 1.0
        with ThreadPoolExecutor(PEOPLE) as pool:
            people = [Person(slack, "ada@example.com") for _ in range(PEOPLE)]
            seconds = [one for some in pool.map(type_away, people) for one in some]
    slowest = statistics.quantiles(seconds, n=100)[-1]
    yield f"median {statistics.median(seconds) * 1e3:.1f} ms, 99th percentile {slowest * 1e3:.1f} ms, of {len(seconds)}"
    assert slowest <= TARGET, f"the target is {TARGET * 1e3:.0f} ms"
