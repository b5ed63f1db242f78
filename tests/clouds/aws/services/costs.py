"""What accounts were charged, and Cost Explorer's view of it."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from ..call import Call, Refusal, command, handles
from ..directory import organizations
from ..models import Json
from .paging import page

METRICS = {"AmortizedCost", "BlendedCost", "NetAmortizedCost", "NetUnblendedCost", "UnblendedCost"}
GROUPS_A_PAGE = 5  # AWS publishes no figure; few, so that paging happens in tests


@dataclass
class Charge:
    day: date
    amount: Decimal
    dimensions: dict[str, str]


charges: dict[str, list[Charge]] = defaultdict(list)  # by organization


@command
def bill(account: str, amount: str, days_ago: int, service: str, record_type: str) -> None:
    dimensions = {"LINKED_ACCOUNT": account, "SERVICE": service, "RECORD_TYPE": record_type}
    charges[organizations[account].id].append(Charge(today() - timedelta(days_ago), Decimal(amount), dimensions))


def today() -> date:
    return datetime.now(UTC).date()


def invalid(message: str) -> Refusal:
    return Refusal("ValidationException", message)


def check_expression(expression: Json) -> None:
    if len(expression) != 1:
        raise invalid("Expression cannot have more than one root")
    [(kind, operand)] = expression.items()
    if kind in ("And", "Or") and len(operand) < 2:
        raise invalid(f"{kind} expression must have at least 2 operands")
    if kind == "Dimensions" and not operand.get("Values"):
        raise invalid("Values cannot be empty")
    for part in {"And": operand, "Or": operand, "Not": [operand]}.get(kind, []):
        check_expression(part)


def selects(expression: Json, charge: Charge) -> bool:
    match expression:
        case {"And": parts}:
            return all(selects(part, charge) for part in parts)
        case {"Or": parts}:
            return any(selects(part, charge) for part in parts)
        case {"Not": part}:
            return not selects(part, charge)
        case {"Dimensions": {"Key": key, "Values": values}}:
            return charge.dimensions.get(key) in values
    return not expression


def periods(start: date, end: date, granularity: str) -> list[tuple[date, date]]:
    days = (start + timedelta(n) for n in range(1, (end - start).days))
    return list(itertools.pairwise([start, *(day for day in days if granularity == "DAILY" or day.day == 1), end]))


def checked_period(params: Json) -> tuple[date, date]:
    if params["Granularity"] == "HOURLY":
        raise Refusal("AccessDeniedException", "Hourly data granularity is an opt-in only feature.")
    try:
        start, end = (date.fromisoformat(params["TimePeriod"][edge]) for edge in ("Start", "End"))
    except ValueError:
        raise invalid("Time period is invalid. Valid date format: yyyy-MM-dd.") from None
    if start >= end:
        raise invalid("Start date (and hour) should be before end date (and hour)")
    if start > today():
        raise invalid("Start date is in the future")
    if (today().year - start.year) * 12 + today().month - start.month > 13:
        raise invalid("You haven't enabled historical data beyond 14 months.")
    return start, end


@handles("ce:GetCostAndUsage")
def get_cost_and_usage(call: Call) -> Json:
    params, organization = call.params, organizations[call.account]
    start, end = checked_period(params)
    keys = [group["Key"] for group in params.get("GroupBy", [])]
    if len(keys) > 2:
        raise invalid("Only two values for GroupBy are allowed")
    if not params.get("Metrics") or not METRICS.issuperset(params["Metrics"]):
        raise invalid(f"Invalid or unsupported Metrics. Valid values: {sorted(METRICS)}")
    if "Filter" in params:
        check_expression(params["Filter"])
    visible = [
        charge
        for charge in charges[organization.id]
        if call.account in (organization.management, charge.dimensions["LINKED_ACCOUNT"])
        and selects(params.get("Filter", {}), charge)
    ]

    def metrics(amount: Decimal) -> Json:
        return {metric: {"Amount": f"{amount:f}", "Unit": "USD"} for metric in params["Metrics"]}

    # A period's groups may run over the end of a page, and then the period appears on both.
    pages: list[list[Json]] = [[]]
    filled = 0
    for first, last in periods(start, end, params["Granularity"]):
        totals: dict[tuple[str, ...], Decimal] = defaultdict(Decimal)
        for charge in visible:
            if first <= charge.day < last:
                totals[tuple(charge.dimensions.get(key, "") for key in keys)] += charge.amount
        result = {"TimePeriod": {"Start": str(first), "End": str(last)}, "Total": {} if keys else metrics(totals[()])}
        result |= {"Estimated": first >= today().replace(day=1)}  # type: ignore[dict-item]
        pages[-1].append(result | {"Groups": []})
        for group, amount in totals.items() if keys else ():
            if filled == GROUPS_A_PAGE:
                pages.append([result | {"Groups": []}])
                filled = 0
            pages[-1][-1]["Groups"].append({"Keys": group, "Metrics": metrics(amount)})
            filled += 1
    found = page(call, "ResultsByTime", pages, 1, "NextPageToken")
    return found | {"ResultsByTime": found["ResultsByTime"][0], "GroupDefinitions": params.get("GroupBy")}
