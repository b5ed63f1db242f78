"""A server with hundreds of open leases, on accounts that cost the stand-in little."""

import contextlib
from collections.abc import Iterator

from .aws import AwsCloud, Json
from .process import until
from .sandboxes import SMALL_POOL, sandboxes, strict_organization
from .server import Server, serving


@contextlib.contextmanager
def crowded(aws: AwsCloud, count: int, seconds: float, config: str = "") -> Iterator[tuple[Server, list[Json]]]:
    """Gives `count` active leases, which all expire `seconds` after they were booked."""
    organization = strict_organization(aws, max_accounts=count + 1, hollow=True, creation_seconds=0)
    with serving(organization, SMALL_POOL, start=False) as server:
        server.configure(f"{config}\n[aws]\npool_size = {count}\nmax_accounts = {count}\nmax_per_team = {count}")
        server.start()
        admin = server.api("root@example.com", admin=True)

        def full() -> bool:
            return sum(sandbox["state"] == "ready" for sandbox in sandboxes(admin)) == count

        until("the pool is full", 300 + 30 * count, full, every=2)
        people = "\n".join(f"person{number}@example.com" for number in range(count))
        terms = {"team": "payments", "template": "quick", "people": people, "duration": f"{seconds:.0f}s"}
        booked = admin.json("POST", "/api/v1/batches", terms)["leases"]
        yield server, [admin.wait(lease, "active", seconds=seconds, every=1) for lease in booked]
