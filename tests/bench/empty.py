"""A wipe of an empty account over the whole catalog in four regions, at 100 ms a call under rate limits."""

from collections.abc import Iterator

from harness.aws import AwsCloud
from harness.cleaners import REAL_CLOUD, assert_emptied, nuke

from . import described, require_little_memory


def run(aws: AwsCloud) -> Iterator[str]:
    account = aws.organization().new_account()
    nuke(account, execute=False, regions=None, services=None)  # has the stand-in load every service
    outcome = nuke(account, regions=None, services=None, **REAL_CLOUD)
    assert_emptied(account, outcome)
    yield described(outcome)
    require_little_memory(outcome)
