"""The race's resources, then ten times as many, at 100 ms a call under rate limits."""

from collections import Counter
from collections.abc import Iterator

from harness.aws import REGIONS, AwsCloud
from harness.cleaners import REAL_CLOUD, assert_emptied, nuke
from harness.messes import ORDINARY

from . import described, require_little_memory
from .race import COPIES


def run(aws: AwsCloud) -> Iterator[str]:
    seconds = []
    for copies in (COPIES, 10 * COPIES):
        account = aws.organization().new_account().fill(ORDINARY, REGIONS, copies)
        outcome = nuke(account, regions=REGIONS, limit=1800, **REAL_CLOUD)
        assert_emptied(account, outcome)
        errors = Counter(call.error for call in outcome.calls if call.error)
        yield f"{len(account.doomed):,} resources: {described(outcome)}, {errors.total():,} calls refused or throttled"
        require_little_memory(outcome)
        seconds.append(outcome.seconds)
    yield f"ten times the work took {seconds[1] / seconds[0]:.1f} times as long"
    assert seconds[1] <= 10 * seconds[0], "time grew faster than the work"
