"""A wipe of an empty account over the whole catalog, at 100 ms a call under rate limits."""

from collections.abc import Iterator

from harness.aws import AwsCloud
from harness.cleaners import REAL_CLOUD, assert_emptied, nuke

from . import described, require_little_memory

# Those that a new account has enabled.
DEFAULT_REGIONS = (
    "ap-northeast-1 ap-northeast-2 ap-northeast-3 ap-south-1 ap-southeast-1 ap-southeast-2 ca-central-1 eu-central-1 "
    "eu-north-1 eu-west-1 eu-west-2 eu-west-3 sa-east-1 us-east-1 us-east-2 us-west-1 us-west-2"
)


def run(aws: AwsCloud) -> Iterator[str]:
    for name, settings in (("four regions", {}), ("17 regions", {"regions": DEFAULT_REGIONS.split()})):
        account = aws.organization(**settings).new_account()
        nuke(account, execute=False, regions=None, services=None)  # has the stand-in load every service
        outcome = nuke(account, regions=None, services=None, **REAL_CLOUD)
        assert_emptied(account, outcome)
        yield f"{name}: {described(outcome)}"
        require_little_memory(outcome)
