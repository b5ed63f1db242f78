"""Leases that expire together, until all of their accounts are parked, at 100 ms a call under rate limits."""

import os
import time
from collections.abc import Iterator
from datetime import datetime

from harness.aws import AwsCloud
from harness.cleaners import REAL_CLOUD
from harness.crowd import crowded
from harness.process import until
from harness.sandboxes import units

LEASES = int(os.environ.get("LEASES", "200"))
BURST, MOVES_A_SECOND = 3, 2
SLACK, FIRST_MOVE = 1.25, 2


def run(aws: AwsCloud) -> Iterator[str]:
    duration = 30 + LEASES  # lending takes a move for each, too
    with crowded(aws, LEASES, duration) as (server, leases):
        organization = server.organization
        organization.configure(**REAL_CLOUD)
        [expiry] = {datetime.fromisoformat(lease["expires_at"]).timestamp() for lease in leases}
        parked = units(organization)["parked"]
        assert time.time() < expiry, "the leases expired before all were active"

        def parkings() -> list[float]:
            first: dict[str, float] = {}  # an account is parked again after its wipe
            for call in organization.calls("organizations:MoveAccount", since=expiry):
                if call.params["DestinationParentId"] == parked and not call.error:
                    first.setdefault(call.params["AccountId"], call.time - expiry)
            return sorted(first.values()) if len(first) == LEASES else []

        seconds = until("all are parked", duration + 10 * LEASES, parkings, every=2)
    floor = max(0, LEASES - BURST) / MOVES_A_SECOND
    yield f"the first move started {seconds[0]:.1f} s after expiry"
    yield f"{LEASES} accounts parked in {seconds[-1]:.1f} s; AWS's limit on moves allows no less than {floor:.1f} s"
    assert seconds[0] <= FIRST_MOVE, f"the target for the first move is {FIRST_MOVE} s"
    assert seconds[-1] <= floor * SLACK + FIRST_MOVE, f"the target is {SLACK} times that, plus {FIRST_MOVE} s"
