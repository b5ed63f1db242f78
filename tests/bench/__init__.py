"""Benchmarks. Each module here is one: its docstring says what it measures, and its `run` yields lines of results.

They run against stand-ins with simulated latency and rate limits, so they compare programs and predict no real cloud.
"""

from harness.cleaners import Outcome

MEMORY_TARGET = 150  # megabytes


def described(outcome: Outcome) -> str:
    return f"{outcome.seconds:.1f} s, {len(outcome.calls):,} calls, peak memory {outcome.peak_megabytes:.0f} MB"


def require_little_memory(outcome: Outcome) -> None:
    assert outcome.peak_megabytes < MEMORY_TARGET, f"peak memory is over {MEMORY_TARGET} MB"
