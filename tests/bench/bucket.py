"""A bucket of a million versions, at 100 ms a call."""

from collections.abc import Iterator

from harness.aws import AwsCloud
from harness.cleaners import REAL_CLOUD, assert_emptied, nuke
from harness.messes import huge_bucket

from . import described, require_little_memory

VERSIONS = 1_000_000


def run(aws: AwsCloud) -> Iterator[str]:
    account = aws.organization().new_account()
    huge_bucket(account, VERSIONS)
    outcome = nuke(account, services=["s3"], limit=1800, **REAL_CLOUD)
    assert_emptied(account, outcome)
    yield described(outcome)
    yield f"listing its pages one after another takes {VERSIONS / 1000 * REAL_CLOUD['latency']:.0f} s in latency alone"
    require_little_memory(outcome)
