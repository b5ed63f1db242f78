"""The time to start, and the memory at rest."""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.aws import AwsCloud
from harness.sandboxes import strict_organization
from harness.server import serving

START_SECONDS, IDLE_MEGABYTES = 1.0, 50


def median_seconds(action: Callable[[], object], rounds: int) -> float:
    def timed() -> float:
        start = time.monotonic()
        action()
        return time.monotonic() - start

    return statistics.median(timed() for _ in range(rounds))


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def run(aws: AwsCloud) -> Iterator[str]:
    with serving(strict_organization(aws), 'aws.regions = ["us-east-1"]') as server:
        ada = server.api()
        ada.lease()
        ada.wait_for_pool()
        time.sleep(10)
        assert server.process
        used = resident_megabytes(server.process.pid)
        start = median_seconds(server.restart, 5)
        time.sleep(10)
        idle = resident_megabytes(server.process.pid)
    yield f"answers within {start:.2f} s of starting"
    yield f"holds {idle:.0f} MB at rest, and {used:.0f} MB after filling its pool"
    assert start < START_SECONDS and max(idle, used) < IDLE_MEGABYTES, (
        f"the targets are {START_SECONDS} s and {IDLE_MEGABYTES} MB"
    )
