"""From a request to working AWS credentials, with an account in the pool, at 100 ms a call under rate limits."""

import statistics
import time
from collections.abc import Iterator

from harness.aws import AwsCloud
from harness.cleaners import REAL_CLOUD
from harness.server import serving

ROUNDS = 3
TARGET = 1.5


def run(aws: AwsCloud) -> Iterator[str]:
    organization, seconds = aws.organization(enforce=True), []
    with serving(organization) as server:
        ada = server.api()
        for _ in range(ROUNDS):
            ada.wait_for_pool()
            organization.wait_until_quiet()
            with organization.configured(**REAL_CLOUD):
                start = time.monotonic()
                credentials = ada.act(ada.wait(ada.ask(), "active", every=0.02), "credentials")
                seconds.append(time.monotonic() - start)
            aws.client("sqs", credentials).list_queues()
    yield f"median {statistics.median(seconds):.2f} s, slowest of {ROUNDS} {max(seconds):.2f} s"
    assert max(seconds) <= TARGET, f"the target is {TARGET} s"
