"""Leases that end together, until all of their accounts are parked, at 100 ms a call under rate limits."""

import os
import time
from collections.abc import Iterator

from harness.aws import AwsCloud
from harness.cleaners import REAL_CLOUD
from harness.process import until
from harness.sandboxes import SMALL_POOL, strict_organization, units
from harness.server import serving

LEASES = int(os.environ.get("LEASES", "30"))
BURST, MOVES_A_SECOND = 3, 2
SLACK = 1.25


def run(aws: AwsCloud) -> Iterator[str]:
    organization = strict_organization(aws, max_accounts=LEASES + 1)
    with serving(organization, SMALL_POOL, start=False) as server:
        # Estimates and freezes would mostly time the stand-in.
        server.configure(f'aws.max_accounts = {LEASES}\naws.max_per_team = {LEASES}\nreconciler.round = "1h"')
        server.start()
        ada = server.api()
        leases = [ada.ask() for _ in range(LEASES)]
        for lease in leases:
            ada.wait(lease, "active", seconds=30 * LEASES, every=1)
        organization.wait_until_quiet()
        parked, start = units(organization)["parked"], time.time()

        def parkings() -> list[float]:
            moves = organization.calls("organizations:MoveAccount", since=start)
            done = [call for call in moves if call.params["DestinationParentId"] == parked and not call.error]
            return [call.time for call in done] if len(done) >= LEASES else []

        with organization.configured(**REAL_CLOUD):
            for lease in leases:
                ada.act(lease, "end")
            seconds = until("all are parked", 10 * LEASES, parkings, every=2)[LEASES - 1] - start
    floor = (LEASES - BURST) / MOVES_A_SECOND
    yield f"{LEASES} accounts parked in {seconds:.1f} s; AWS's limit on moves allows no less than {floor:.1f} s"
    assert seconds <= floor * SLACK + 2, f"the target is {SLACK} times that, plus 2 s"
