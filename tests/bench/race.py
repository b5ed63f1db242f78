"""sandlot and aws-nuke wipe the same resources in three regions, at 100 ms a call under rate limits."""

import shutil
from collections.abc import Iterator

from harness.aws import REGIONS, AwsCloud
from harness.cleaners import REAL_CLOUD, assert_emptied, aws_nuke, nuke
from harness.messes import ORDINARY

from . import described, require_little_memory

COPIES = 3
TARGET = 10


def run(aws: AwsCloud) -> Iterator[str]:
    assert shutil.which("aws-nuke"), "aws-nuke is missing: apt-get install aws-nuke"
    ours, theirs = (aws.organization().new_account().fill(ORDINARY, REGIONS, COPIES) for _ in range(2))
    mine = nuke(ours, regions=REGIONS, **REAL_CLOUD)
    assert_emptied(ours, mine)
    yield f"sandlot, {len(ours.doomed)} resources: {described(mine)}"
    peer = aws_nuke(theirs, REGIONS, **REAL_CLOUD)
    assert_emptied(theirs, peer)
    yield f"aws-nuke, given only those types, less its two pauses: {described(peer)}"
    yield f"sandlot is {peer.seconds / mine.seconds:.1f} times as fast"
    assert peer.seconds >= TARGET * mine.seconds, f"the target is {TARGET} times"
    require_little_memory(mine)
