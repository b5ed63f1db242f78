"""One of every catalog type that moto can make, for `e2e/test_catalog.py` to wipe.

A module here names the `SERVICES` whose `moto = true` claims it proves, and marks its messes with `@mess`. All the
messes of a module share one account and one wipe. A module whose name starts with `_` only holds parts for others.
"""

import importlib
import pkgutil
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from harness.aws import Account, Mess

MESSES: set[Mess] = set()
TYPES_MADE: WeakKeyDictionary[Account, set[str]] = WeakKeyDictionary()


def mess(function: Mess) -> Mess:
    MESSES.add(function)
    return function


def made(aws: Account, kind: str, value: str, operation: str, path: str, /, **arguments: Any) -> str:
    """`aws.must_go` for an item of a catalog type, such as "ec2.vpc", which thereby counts as exercised."""
    TYPES_MADE.setdefault(aws, set()).add(kind)
    return aws.must_go(value, kind.partition(".")[0], operation, path, **arguments)


def modules() -> dict[str, ModuleType]:
    names = [found.name for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_")]
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}


def messes_of(module: ModuleType) -> list[Mess]:
    return [value for value in vars(module).values() if callable(value) and value in MESSES]
