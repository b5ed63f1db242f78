"""`python -m bench [NAME...]` runs the named benchmarks, or all. It fails if one misses its target."""

import argparse
import importlib
import pkgutil
import sys
from pathlib import Path

from harness.aws import aws_cloud

NAMES = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name != "__main__"]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=", description="Runs benchmarks against the stand-in clouds."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"there is no benchmark {min(unknown)!r}; choose from {', '.join(NAMES)}")
    missed = []
    for name in names:
        benchmark = importlib.import_module(f"bench.{name}")
        print(f"{name}: {(benchmark.__doc__ or '').splitlines()[0]}", flush=True)
        try:
            with aws_cloud() as aws:
                for line in benchmark.run(aws):
                    print(f"  {line}", flush=True)
        except AssertionError as shortfall:
            print(f"  FAILED: {shortfall}", flush=True)
            missed.append(name)
    return 1 if missed else 0


sys.exit(main())
