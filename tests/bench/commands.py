"""What a command adds to its request: `sandlot show --json`, from start to exit, less the same call on its own."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.aws import AwsCloud
from harness.server import serving
from harness.terminal import Terminal

ROUNDS = 40
TARGET_MS = 50
NEVER_LENT = "[aws]\npool_size = 0\n[templates.quick]\napproval.always = true"


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def run(aws: AwsCloud) -> Iterator[str]:
    with serving(aws.organization(), NEVER_LENT) as server, tempfile.TemporaryDirectory() as home:
        ada = server.api()
        lease, sandlot = ada.ask(), Terminal(server, Path(home), ada.token)
        pairs = [
            (
                milliseconds(lambda: sandlot("show", lease["id"], "--json")),
                milliseconds(lambda: ada.show(lease, "detail")),
            )
            for _ in range(ROUNDS)
        ]
    command, request = (statistics.median(times) for times in zip(*pairs, strict=True))
    yield f"the command takes {command:.0f} ms and its request {request:.0f} ms (medians of {ROUNDS})"
    assert command - request < TARGET_MS, f"a command adds {command - request:.0f} ms, not under {TARGET_MS}"
