"""Evaluates IAM policy documents.

The stand-in knows the global condition keys, and resources only for some services. A statement that turns on
anything else is undecided: as an Allow it counts, as a Deny it does not. So a denial here is one that AWS would give.
"""

import functools
import json
import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from botocore.utils import parse_timestamp

from .models import Json

Context = dict[str, str | list[str] | None]  # by lower-case key; None: known to be absent


@dataclass
class Question:
    action: str
    resource: str | None  # None: unknown
    context: Context
    principals: tuple[str, ...] = ()  # each name by which a resource policy may mean the caller


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


@functools.lru_cache(maxsize=4096)
def statements(document: str) -> list[Json]:
    return listed(json.loads(document).get("Statement", []))


@functools.lru_cache(maxsize=65536)
def wildcard(pattern: str) -> re.Pattern[str]:
    return re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)


def like(value: str, pattern: str) -> bool:
    if "*" not in pattern and "?" not in pattern:
        return value == pattern
    return wildcard(pattern).fullmatch(value) is not None


def ordered(read: Callable[[str], Any], compare: Callable[[Any, Any], bool]) -> Callable[[str, str], bool]:
    return lambda value, bound: compare(read(value), read(bound))


ORDERS = {
    "Equals": operator.eq,
    "LessThan": operator.lt,
    "LessThanEquals": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanEquals": operator.ge,
}
TESTS: dict[str, Callable[[str, str], bool]] = {
    "StringEquals": operator.eq,
    "StringEqualsIgnoreCase": ordered(str.lower, operator.eq),
    "Bool": ordered(str.lower, operator.eq),
    "StringLike": like,
    "ArnLike": like,
    "ArnEquals": like,
    **{f"Numeric{name}": ordered(float, compare) for name, compare in ORDERS.items()},
    **{f"Date{name}": ordered(parse_timestamp, compare) for name, compare in ORDERS.items()},
}


def expand(text: Any, context: Context) -> str:
    return re.sub(r"\$\{([^}]+)}", lambda variable: str(context.get(variable[1].lower())), str(text))


def condition_holds(name: str, key: str, wanted: list[Any], context: Context) -> bool | None:
    key = key.lower()
    if key not in context and not key.startswith("aws:principaltag/"):
        return None
    actual = context.get(key)
    if name == "Null":
        return (actual is None) == (str(wanted[0]).lower() == "true")
    quantifier, _, name = name.rpartition(":")
    negated, test = "Not" in name, TESTS.get(name.removesuffix("IfExists").replace("Not", ""))
    if test is None:
        return None
    if actual is None:
        return name.endswith("IfExists") or quantifier == "ForAllValues" or (negated and not quantifier)
    results = (any(test(value, expand(bound, context)) for bound in wanted) != negated for value in listed(actual))
    return all(results) if quantifier == "ForAllValues" else any(results)


def element_matches(statement: Json, name: str, matches: Callable[[Any], bool | None]) -> bool | None:
    if name in statement:
        return matches(statement[name])
    if f"Not{name}" in statement:
        found = matches(statement[f"Not{name}"])
        return None if found is None else not found
    return True


def applies(statement: Json, question: Question) -> bool | None:
    def action(patterns: Any) -> bool:
        return any(like(question.action.lower(), pattern.lower()) for pattern in listed(patterns))

    def resource(patterns: Any) -> bool | None:
        if question.resource is None:
            return True if "*" in listed(patterns) else None
        return any(like(question.resource, expand(pattern, question.context)) for pattern in listed(patterns))

    def principal(named: Any) -> bool:
        names = ["*"] if named == "*" else [name for some in named.values() for name in listed(some)]
        return "*" in names or any(name in question.principals for name in names)

    if not element_matches(statement, "Action", action):
        return False
    found = [element_matches(statement, "Resource", resource), element_matches(statement, "Principal", principal)]
    for name, keys in statement.get("Condition", {}).items():
        found += [condition_holds(name, key, listed(wanted), question.context) for key, wanted in keys.items()]
    return False if False in found else None if None in found else True


def denies(documents: Iterable[str], question: Question) -> bool:
    return any(s["Effect"] == "Deny" and applies(s, question) for text in documents for s in statements(text))


def allows(documents: Iterable[str], question: Question) -> bool:
    return any(
        s["Effect"] == "Allow" and applies(s, question) is not False for text in documents for s in statements(text)
    )


def well_formed(text: str, *, principals: bool) -> bool:
    """Whether `text` has the grammar of a policy that does, or does not, name principals."""
    known = {"Sid", "Effect", "Action", "NotAction", "Resource", "NotResource", "Condition", "Principal"}

    def sound(statement: Json) -> bool:
        actions = listed(statement.get("Action", statement.get("NotAction", [])))
        operators = [name.rpartition(":")[2].removesuffix("IfExists") for name in statement.get("Condition", {})]
        return (
            statement.keys() <= known
            and statement.get("Effect") in ("Allow", "Deny")
            and ("Action" in statement) != ("NotAction" in statement)
            and ("Resource" in statement) != ("NotResource" in statement)
            and ("Principal" in statement) == principals
            and bool(actions)
            and all(re.fullmatch(r"\*|[\w-]+:[\w*?-]+", action) for action in actions)
            and all(name.replace("Not", "") in (*TESTS, "Null", "IpAddress", "BinaryEquals") for name in operators)
            and re.fullmatch(r"[A-Za-z0-9]*", statement.get("Sid", "")) is not None
        )

    try:
        sids = [statement["Sid"] for statement in statements(text) if statement.get("Sid")]
        return bool(statements(text)) and all(map(sound, statements(text))) and len(sids) == len(set(sids))
    except (ValueError, AttributeError, TypeError):
        return False
