"""From a request to a working GCP token, with a project in the pool, at 100 ms a call and with no delay in IAM."""

import statistics
import time
from collections.abc import Iterator

from harness.aws import AwsCloud
from harness.gcp import gcp_cloud
from harness.server import serving

from .handover import ROUNDS, TARGET

TEMPLATE = """
[templates.quick]
cloud = "gcp"
max_budget = 100
max_duration = "8h"
"""


def run(_: AwsCloud) -> Iterator[str]:
    seconds = []
    with gcp_cloud() as gcp, serving(None, gcp.toml + TEMPLATE, env=gcp.env) as server:
        ada = server.api()
        for _round in range(ROUNDS):
            ada.wait_for_pool()
            with gcp.configured(latency=0.1):
                start = time.monotonic()
                credentials = ada.act(ada.wait(ada.ask(), "active", every=0.02), "credentials")
                seconds.append(time.monotonic() - start)
            gcp.fill(credentials["project"], credentials["access_token"])
    yield f"median {statistics.median(seconds):.2f} s, slowest of {ROUNDS} {max(seconds):.2f} s"
    assert max(seconds) <= TARGET, f"the target is {TARGET} s"
