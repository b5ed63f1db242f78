"""The spend watch's one-minute round over many open leases, each empty and in one region, at 100 ms a call."""

import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

from harness.aws import AwsCloud
from harness.cleaners import REAL_CLOUD
from harness.crowd import crowded
from harness.process import peak_megabytes

LEASES = int(os.environ.get("LEASES", "200"))
ROUND, ROUNDS, SLACK = 60, 3, 1.1


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def run(aws: AwsCloud) -> Iterator[str]:
    with crowded(aws, LEASES, 3600) as (server, leases):
        organization, start = server.organization, time.time()
        organization.configure(**REAL_CLOUD)
        assert server.process
        before = processor_seconds(server.process.pid)
        time.sleep(ROUNDS * ROUND)
        work = (processor_seconds(server.process.pid) - before) / ROUNDS
        end, calls = time.time(), organization.calls(since=start)
        memory = peak_megabytes(server.process.pid)
    readings: dict[str, list[float]] = {lease["sandbox_id"]: [] for lease in leases}
    for call in calls:
        if call.name == "ec2:DescribeInstances":
            readings[call.account].append(call.time)
    gap = max(b - a for times in readings.values() for a, b in itertools.pairwise([start, *times, end]))
    each = len(calls) / max(1, sum(map(len, readings.values())))
    yield f"{LEASES} leases: {each:.0f} calls a lease and round"
    yield f"{work:.1f} s of processor time a round, peak memory {memory:.0f} MB"
    yield f"the longest gap between two readings of a lease was {gap:.1f} s"
    assert gap <= ROUND * SLACK, f"the target is {ROUND * SLACK:.0f} s"
